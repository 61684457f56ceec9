/** Decides when a machine whose Node is unhealthy or missing is given up. */
import { formatDuration, minute, second } from '../../../kube/kinds/duration.ts';
import { formatTime } from '../../../kube/kinds/time.ts';
import { phaseSince } from '../../../kube/rules/machine-state.ts';
import { isSilent, type SharedFailure } from '../../../kube/rules/node-outages.ts';
import type { Waiting } from '../../../queue/ports.ts';
import { settled, waiting } from '../../runtime/outcome.ts';
import { suspectTarget, waitOut } from '../preconditions.ts';
import type { MachineScope, Progress } from '../scope.ts';
import { report } from '../status.ts';
import { healthTimeout } from '../timeouts.ts';
import { mayReplaceOnTrial, passGate } from './meltdown-gate.ts';
import { healthDeadlines } from './meltdown-line.ts';
import { failureHolding, maxAge, readOutages } from './outages.ts';
import { judgeVm, type VmVerdict } from './vm-state.ts';

export async function awaitRecovery(scope: MachineScope, trouble: string): Promise<Progress> {
  if (scope.machine.spec?.disableHealthTimeout) return settled;
  const vm = await judgeVm(scope);
  if (vm === 'gone') return fail(scope, 'VmGone', `The VM ${scope.machine.spec?.providerID} is gone, and ${trouble}.`);
  const delay = (maxAgeMs: number): Promise<Progress | undefined> => awaitTimeout(scope, trouble, vm, maxAgeMs);
  // Only the machine whose turn has come pays for a fresh look at the whole cluster.
  const failUnlessHeld = async (): Promise<Progress> => (await delay(maxAge.destroying)) ?? timeOut(scope, trouble);
  return (await delay(maxAge.waiting)) ?? passGate(scope, trouble, failUnlessHeld);
}

/** Gives nothing once the health timeout has run out, unless the machine's trouble is shared. */
async function awaitTimeout(
  scope: MachineScope,
  trouble: string,
  vm: VmVerdict,
  maxAgeMs: number,
): Promise<Progress | undefined> {
  const { pass, machine } = scope;
  const outages = await readOutages(scope, maxAgeMs);
  const deadline = (await healthDeadlines(pass, outages))(machine);
  const isOverdue = pass.clock.now() >= deadline;
  const failure = vm === 'stopped' ? undefined : failureHolding(outages, machine);
  if (outages.isTargetSuspect || failure) {
    // Either every VM is gone, or the credentials are wrong. Only a replacement that joins can tell.
    if (isOverdue && vm === 'unconfirmed' && (await mayReplaceOnTrial(scope))) return timeOut(scope, trouble);
    return failure && !outages.isTargetSuspect
      ? holdStill(scope, trouble, failure)
      : waitOut(scope, suspectTarget(scope));
  }
  if (isOverdue) return undefined;
  const message = `${trouble}. The machine fails at ${formatTime(deadline)} unless it recovers.`;
  return waiting(
    'health-timeout',
    message,
    isSilent(scope.node) ? Math.min(deadline, nextLook(scope)) : deadline,
    deadline,
  );
}

/** No event says that a VM has ended, or that other Nodes have fallen silent or come back. */
function nextLook({ pass, machine }: MachineScope): number {
  const now = pass.clock.now();
  return now + Math.min(Math.max((now - phaseSince(machine)) / 2, 10 * second), minute);
}

async function holdStill(
  scope: MachineScope,
  trouble: string,
  { group, size, silent }: SharedFailure,
): Promise<Waiting> {
  const { pass, machine } = scope;
  const message = `${trouble}. ${silent.length} of the ${size} machines of ${group} are silent, so none of them is replaced while its VM runs. To replace one regardless, delete its Machine.`;
  if (pass.previous?.reason !== 'shared-failure') await pass.events.warn(machine, 'SharedFailure', message);
  return waiting('shared-failure', message, nextLook(scope));
}

function timeOut(scope: MachineScope, trouble: string): Promise<Progress> {
  const timeout = formatDuration(healthTimeout(scope.machine, scope.pass.settings));
  return fail(
    scope,
    'HealthTimedOut',
    `The machine was unhealthy for longer than its health timeout of ${timeout}: ${trouble}.`,
  );
}

async function fail(scope: MachineScope, event: 'VmGone' | 'HealthTimedOut', description: string): Promise<Progress> {
  const { pass, machine } = scope;
  const type = machine.status?.lastOperation?.type ?? 'HealthCheck';
  scope.stage(report('Failed', { type, state: 'Failed', description }, pass.clock.now()));
  await scope.saveIfUnchanged();
  await pass.events.warn(machine, event, description);
  return settled;
}
