import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { Connections, Target } from '../functions/runtime/services.ts';
import { connect, type KubeClient } from '../kube/client/client.ts';
import { inClusterKubeconfig, type KubeConfig, loadKubeconfig } from '../kube/client/kubeconfig.ts';
import { controlLimits, targetLimits } from '../kube/client/limits.ts';
import type { ServerClock } from '../kube/client/server-clock.ts';
import { parseTenantKubeconfig } from '../kube/client/tenant-kubeconfig.ts';
import { hour } from '../kube/kinds/duration.ts';
import { defaultTargetId, secretTargetId } from '../kube/rules/key.ts';
import type { HostOptions } from './options.ts';

export interface ClientTarget extends Target {
  readonly api: KubeClient;
}

export interface ClientConnections extends Connections {
  readonly control: KubeClient;
  readonly defaultTarget: ClientTarget | 'none' | undefined;
  connect(kubeconfig: Buffer, namespace: string, version?: string): ClientTarget;
}

/** Kubeconfigs that come from somewhere other than a file, such as a secret store. They beat the flags. */
export interface Kubeconfigs {
  readonly control?: KubeConfig | undefined;
  readonly target?: KubeConfig | undefined;
}

type Needs = Pick<
  HostOptions,
  'controlKubeconfig' | 'targetKubeconfig' | 'tokenDir' | 'kubeApiQps' | 'kubeApiBurst' | 'settings'
>;

/** A namespace's own target, with what its Secret was like when it was last read. */
interface Opened {
  readonly digest: string;
  version: string | undefined;
  readonly target: ClientTarget;
}

const openTargets = 10_000;

export function openConnections(options: Needs, given: Kubeconfigs = {}, clock?: ServerClock): ClientConnections {
  const { kubeApiQps: qps, kubeApiBurst: burst, tokenDir } = options;
  const rateLimit = qps ? { qps, burst } : undefined;
  const configs = chooseKubeconfigs(options, given);
  const control = connect(configs.control, { rateLimit, clock });
  // A server that a flag names is the operator's own, and gets as long to answer as the control cluster.
  const ownLimits = { ...targetLimits, timeoutMs: controlLimits.timeoutMs, idleMs: controlLimits.idleMs, rateLimit };
  const targetApi =
    configs.target && (configs.target === configs.control ? control : connect(configs.target, ownLimits));

  const asTarget = (id: string, api: KubeClient): ClientTarget => ({ id, server: api.transport.server, api });
  const opened = new LRUCache<string, Opened>({
    max: openTargets,
    // A departed cluster's credentials must not stay in memory.
    ttl: hour,
    ttlAutopurge: true,
    updateAgeOnGet: true,
  });

  return {
    control,
    defaultTarget: options.targetKubeconfig === 'none' ? 'none' : targetApi && asTarget(defaultTargetId, targetApi),
    connect(kubeconfig, namespace, version) {
      const digest = hash('sha256', kubeconfig);
      const known = opened.get(namespace);
      if (known?.digest === digest) return Object.assign(known, { version }).target;
      const config = parseTenantKubeconfig(kubeconfig, namespace, tokenDir);
      const target = asTarget(secretTargetId(namespace), connect(config, { ...targetLimits, rateLimit }));
      opened.set(namespace, { digest, version, target });
      return target;
    },
    connected(namespace, version) {
      const known = opened.get(namespace);
      return known?.version === version ? known.target : undefined;
    },
  };
}

function chooseKubeconfigs(
  options: Needs,
  given: Kubeconfigs,
): { control: KubeConfig; target: KubeConfig | undefined } {
  const { controlKubeconfig: controlPath, targetKubeconfig: targetPath, settings } = options;
  const load = (path: string): KubeConfig =>
    path === 'inClusterConfig' ? inClusterKubeconfig() : loadKubeconfig(path);
  const target = given.target ?? (targetPath && targetPath !== 'none' ? load(targetPath) : undefined);
  const control =
    given.control ?? (controlPath && controlPath !== targetPath ? load(controlPath) : (target ?? loadKubeconfig()));
  if (target || targetPath === 'none' || settings.namespaces?.length !== 1) return { control, target };

  // Upstream would take the pod's own cluster here. A wrong guess finds every Node missing and replaces every machine.
  if (controlPath && controlPath !== 'inClusterConfig' && process.env.KUBERNETES_SERVICE_HOST) {
    throw new Error('say where the Nodes are: give --target-kubeconfig a file, inClusterConfig or none');
  }
  return { control, target: control };
}
