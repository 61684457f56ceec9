/** Single servers, for tests that need no controller. */
import { readFileSync } from 'node:fs';
import { connect } from '../../kube/client/client.ts';
import { loadKubeconfig } from '../../kube/client/kubeconfig.ts';
import { startControlPlane } from '../../sandbox/control-plane.ts';
import { installKinds } from '../../sandbox/kinds.ts';
import { findPrograms, sandboxPackages } from '../../sandbox/programs.ts';
import { startRedis } from '../../sandbox/redis.ts';
import { workspace } from './processes.ts';

// etcd reads this. No test survives a power cut, and waiting for the disk is most of the cost of a write.
process.env.ETCD_UNSAFE_NO_FSYNC ??= 'true';

export function clientFor(t, kubeconfig) {
  const kube = connect(loadKubeconfig(kubeconfig));
  t.teardown(() => kube.close());
  return kube;
}

/**
 * etcd and kube-apiserver alone. `crds` is a directory, or `false` for none; the default is our own.
 * Gives an administrator's `kube` and `kubeconfig`, besides the fields of `ControlPlane`.
 */
export async function startBareControlPlane(t, { crds } = {}) {
  const { dir, children } = workspace(t);
  const programs = await findPrograms(sandboxPackages);
  const plane = await startControlPlane({ dir, children, programs });
  if (crds !== false) await installKinds(plane, children, crds);
  const kubeconfig = plane.kubeconfigs.admin;
  const kube = clientFor(t, kubeconfig);
  return { ...plane, dir, children, kube, kubeconfig, kubeconfigText: readFileSync(kubeconfig, 'utf8') };
}

/** Gives `{url, pid, kill}`. */
export async function startBareRedis(t) {
  const { dir, children } = workspace(t);
  const programs = await findPrograms({ 'redis-server': sandboxPackages['redis-server'] });
  return startRedis(children, programs['redis-server'], dir);
}
