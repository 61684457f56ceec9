import type { KubeApi } from '../../kube/client/api.ts';
import { connect } from '../../kube/client/client.ts';
import { inClusterKubeconfig, loadKubeconfig } from '../../kube/client/kubeconfig.ts';
import { parseTenantKubeconfig } from '../../kube/client/tenant-kubeconfig.ts';
import { Secrets } from '../../kube/kinds/resources.ts';
import { targetSecret } from '../../kube/kinds/wire-keys.ts';
import { type ControlCluster, findControlCluster, type KubectlValues } from '../kubectl-flags.ts';

/** The workers may not change their own switch, so where $KUBECONFIG names the same cluster, its user is taken. */
export async function openAsOperator(values: KubectlValues): Promise<ControlCluster> {
  const { config, namespace } = await findControlCluster(values);
  const own = !values.kubeconfig && process.env.KUBECONFIG ? loadKubeconfig() : config;
  const isSameCluster = own.getCurrentCluster()?.server === config.getCurrentCluster()?.server;
  return { api: connect(isSameCluster ? own : config), namespace };
}

/**
 * Where a worker would look for the namespace's Nodes. A flag that differs from the workers' variable beats the Secret,
 * whose server may not be reachable from here.
 */
export async function openTarget(
  control: KubeApi,
  namespace: string,
  { targetKubeconfig: path, tokenDir }: { targetKubeconfig?: string; tokenDir?: string },
): Promise<KubeApi | undefined> {
  const isOverruled = path && path !== process.env.MILLWRIGHT_TARGET_KUBECONFIG;
  const secret = isOverruled ? undefined : await control.get(Secrets, { namespace, name: targetSecret.name });
  if (secret) {
    const kubeconfig = Buffer.from(secret.data?.[targetSecret.key] ?? '', 'base64');
    return connect(parseTenantKubeconfig(kubeconfig, namespace, tokenDir));
  }
  if (path === 'none') return undefined;
  return path ? connect(path === 'inClusterConfig' ? inClusterKubeconfig() : loadKubeconfig(path)) : control;
}
