/** kube-controller-manager and kube-scheduler, which make the sandbox behave like a cluster. */
import type { BootContext } from './boot.ts';
import type { ControlPlane } from './control-plane.ts';
import { controllerPackages, findPrograms } from './programs.ts';

/** The virtual cloud attaches volumes itself, and the rest need a network or certificates. */
const controllers = [
  'daemonset',
  'deployment',
  'disruption',
  'garbage-collector',
  'namespace',
  'node-lifecycle',
  'pod-garbage-collector',
  'replicaset',
  'serviceaccount',
  'statefulset',
  'taint-eviction',
];

/** Call it once the CRDs are served, or the garbage collector is slow to find them. Gives the process ids. */
export async function startControllers(
  { kubeconfigs, kubectl }: ControlPlane,
  { children, signal, report }: BootContext,
): Promise<{ 'controller-manager': number; scheduler: number }> {
  const programs = await findPrograms(controllerPackages, { signal, report });
  report('Starting kube-controller-manager and kube-scheduler');
  const common = [`--kubeconfig=${kubeconfigs['kube-controllers']}`, '--leader-elect=false', '--secure-port=0'];
  const scheduler = children.start('scheduler', { program: programs['kube-scheduler'], args: common });
  const manager = children.start('controller-manager', {
    program: programs['kube-controller-manager'],
    args: [
      ...common,
      `--controllers=${controllers.map((name) => `${name}-controller`).join(',')}`,
      '--node-monitor-period=2s',
      '--node-monitor-grace-period=20s',
    ],
  });
  await children.ready(manager, () => kubectl(['get', 'serviceaccount', 'default']).then(() => true));
  await children.ready(scheduler, async () => scheduler.isRunning());
  return { 'controller-manager': manager.pid, scheduler: scheduler.pid };
}
