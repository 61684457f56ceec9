import { secretData } from '../support/builders.ts';
import { startSandbox } from '../support/sandbox.ts';
import { watchMemory } from './containment.ts';

/** Gives the worker's peak in MiB, with all of these create calls under way at once and 1 MB of user data in each. */
export async function createWithLargeUserData(t, machines) {
  const sandbox = await startSandbox(t, { flags: [`--concurrent-syncs=${machines}`] });
  const userData = `token: <<BOOTSTRAP_TOKEN>>\nname: <<MACHINE_NAME>>\n${'# some more of it..\n'.repeat(50_000)}`;
  const ns = await sandbox.namespace({
    providerSpec: { createDelay: '10s' },
    secret: { data: secretData({ userData }) },
  });
  const peaks = watchMemory(t, { worker: sandbox.pidOf('worker-1') });
  await ns.createDeployment('large', { spec: { replicas: machines } });
  await ns.untilRunning(machines, { timeout: 180_000, every: 1000 });
  return peaks.worker;
}
