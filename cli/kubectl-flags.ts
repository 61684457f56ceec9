/** The flags that an operator knows from kubectl, for commands that talk to the control cluster. */
import { Option } from 'commander';
import { namespaceName } from '../hosts/flags/setting-flags.ts';
import type { KubeClient } from '../kube/client/client.ts';
import type { KubeConfig } from '../kube/client/kubeconfig.ts';

export type Format = 'text' | 'json';

export interface KubectlValues {
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly namespace?: string;
}

export interface ControlCluster {
  readonly api: KubeClient;
  /** From the flag, else the one namespace that the environment's pool serves, else the kubeconfig's context. */
  readonly namespace: string;
}

export function kubeconfigFlag(): Option {
  return new Option('--kubeconfig <file>', "the control cluster (default: the pool's own variables, then as kubectl)");
}

export function contextFlag(): Option {
  return new Option('--context <name>', "a context of kubectl's kubeconfig, or of --kubeconfig");
}

export function namespaceFlag(description = "the namespace (default: the context's)"): Option {
  return new Option('-n, --namespace <name>', description).argParser(namespaceName);
}

export function allNamespacesFlag(description = 'look in every namespace'): Option {
  return new Option('-A, --all-namespaces', description).conflicts('namespace');
}

export function outputFlag(): Option {
  return new Option('-o, --output <format>', 'how to print').choices(['text', 'json']).default('text');
}

export async function openControlCluster(values: KubectlValues): Promise<ControlCluster> {
  const [{ connect }, { config, namespace }] = await Promise.all([
    import('../kube/client/client.ts'),
    findControlCluster(values),
  ]);
  return { api: connect(config), namespace };
}

export async function findControlCluster({
  kubeconfig,
  context,
  namespace,
}: KubectlValues): Promise<{ config: KubeConfig; namespace: string }> {
  const { inClusterKubeconfig, loadKubeconfig } = await import('../kube/client/kubeconfig.ts');
  // Somebody who names a context means that cluster, and not the one of the pool's variables.
  const variables: NodeJS.ProcessEnv = context ? {} : process.env;
  const { MILLWRIGHT_CONTROL_KUBECONFIG, MILLWRIGHT_TARGET_KUBECONFIG, MILLWRIGHT_NAMESPACE } = variables;
  const path = kubeconfig || MILLWRIGHT_CONTROL_KUBECONFIG || MILLWRIGHT_TARGET_KUBECONFIG || undefined;
  const config = path === 'inClusterConfig' ? inClusterKubeconfig() : loadKubeconfig(path, context);
  const served = MILLWRIGHT_NAMESPACE?.includes(',') ? undefined : MILLWRIGHT_NAMESPACE;
  const inContext = config.getContextObject(config.getCurrentContext())?.namespace;
  return { config, namespace: namespace || served || inContext || 'default' };
}
