import type { KubeApi } from '../../kube/client/api.ts';
import { connect } from '../../kube/client/client.ts';
import type { KubeConfig } from '../../kube/client/kubeconfig.ts';
import { parseTenantKubeconfig } from '../../kube/client/tenant-kubeconfig.ts';
import { watch } from '../../kube/client/watch.ts';
import { Pods } from '../../kube/kinds/resources.ts';
import type { Log } from '../../queue/ports.ts';
import { DriverError } from '../errors.ts';
import { realTime } from '../shared/time.ts';
import { VirtualCloud } from './cloud.ts';
import { Heartbeats } from './heartbeats.ts';
import { Kubelets } from './kubelets.ts';
import { PodRunner } from './pods.ts';
import { createVirtualServer } from './server.ts';

/** Runs the virtual cloud on loopback for as long as the process lives, and gives its URL. */
export async function startVirtualCloud(
  kubeconfig: KubeConfig,
  port: number,
  log: Log,
  withHeartbeats = false,
): Promise<string> {
  const heartbeats = withHeartbeats ? new Heartbeats(realTime, log) : undefined;
  const home = tendCluster(kubeconfig, log, heartbeats);
  const others = new Map<string, KubeApi>();
  const clusterOf = (bytes?: Buffer): KubeApi => {
    if (!bytes) return home;
    const key = bytes.toString('base64');
    const api = others.get(key) ?? tendCluster(parseGuestKubeconfig(bytes), log, heartbeats);
    others.set(key, api);
    return api;
  };
  const kubelets = new Kubelets(clusterOf, realTime, log, heartbeats);
  return createVirtualServer(new VirtualCloud(realTime, kubelets), kubelets).listen({ host: '127.0.0.1', port });
}

/** It comes with a request, so it may name no command or file. */
function parseGuestKubeconfig(bytes: Buffer): KubeConfig {
  try {
    return parseTenantKubeconfig(bytes, '', undefined);
  } catch (error) {
    throw new DriverError('InvalidArgument', `the Secret's key kubeconfig: ${(error as Error).message}`);
  }
}

function tendCluster(kubeconfig: KubeConfig, log: Log, heartbeats: Heartbeats | undefined): KubeApi {
  const client = connect(kubeconfig);
  const pods = new PodRunner(client, realTime, log, heartbeats);
  void watch(
    client,
    Pods,
    {},
    {
      listed: (pod) => pods.seen(pod),
      changed: (type, pod) => (type === 'DELETED' ? pods.gone(pod) : pods.seen(pod)),
      failed: (error) => log.warn({ error: error.message }, 'could not watch pods; trying again'),
    },
    new AbortController().signal,
  );
  return client;
}
