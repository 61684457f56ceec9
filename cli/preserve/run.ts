import { connect, type KubeClient } from '../../kube/client/client.ts';
import { loadKubeconfig } from '../../kube/client/kubeconfig.ts';
import { parseTenantKubeconfig } from '../../kube/client/tenant-kubeconfig.ts';
import { Machines, Secrets } from '../../kube/kinds/resources.ts';
import { targetSecret } from '../../kube/kinds/wire-keys.ts';
import { type KubectlValues, openControlCluster } from '../kubectl-flags.ts';
import { carryOut, type Order, type Target } from './annotate.ts';

export interface PreserveValues extends KubectlValues {
  readonly targetKubeconfig?: string;
}

export async function runOrder(name: string, order: Order, values: PreserveValues): Promise<void> {
  const { api: control, namespace } = await openControlCluster(values);
  const clients = new Set([control]);
  const openTarget = async (): Promise<Target | undefined> => {
    const api = await targetOf(control, namespace, values.targetKubeconfig);
    if (api) clients.add(api);
    return api && { api, isGuess: api === control };
  };
  try {
    const machine = await control.get(Machines, { namespace, name });
    if (!machine) throw new Error(`there is no Machine ${name} in namespace ${namespace}`);
    const { lines, warning } = await carryOut(order, machine, { control, openTarget }, Date.now());
    if (warning) console.error(`warning: ${warning}`);
    console.log(lines.join('\n'));
  } finally {
    await Promise.all([...clients].map((client) => client.close()));
  }
}

/** Without the flag, looks where a worker would. */
async function targetOf(control: KubeClient, namespace: string, flag?: string): Promise<KubeClient | undefined> {
  const secret = flag ? undefined : await control.get(Secrets, { namespace, name: targetSecret.name });
  if (secret) {
    const kubeconfig = Buffer.from(secret.data?.[targetSecret.key] ?? '', 'base64');
    return connect(parseTenantKubeconfig(kubeconfig, namespace, process.env.MILLWRIGHT_TOKEN_DIR));
  }
  const path = flag || process.env.MILLWRIGHT_TARGET_KUBECONFIG;
  if (path === 'none') return undefined;
  return path && path !== 'inClusterConfig' ? connect(loadKubeconfig(path)) : control;
}
