/** Follows a machine's Node, and enforces the deadline of its phase. The Node is judged first: it may have come right. */
import type { KubeApi } from '../../../kube/client/api.ts';
import type { Node } from '../../../kube/kinds/core.ts';
import { formatDuration } from '../../../kube/kinds/duration.ts';
import type { MachineClass } from '../../../kube/kinds/machine-class.ts';
import { formatTime } from '../../../kube/kinds/time.ts';
import { phaseOf } from '../../../kube/rules/machine-state.ts';
import { createdAt, isDeleting } from '../../../kube/rules/metadata.ts';
import { conditionsDiffer } from '../../../kube/rules/node-health.ts';
import { settled, waiting } from '../../../queue/outcome.ts';
import { releaseToken } from '../create/bootstrap-token.ts';
import { countFailedJoin, measureDuration } from '../metrics.ts';
import { type Move, nextMove, troubleOf } from '../phases.ts';
import type { Progress, Subject } from '../scope.ts';
import { report } from '../status.ts';
import {
  creationDeadline,
  describeCreationTimeout,
  healthDeadline,
  healthTimeout,
  inPlaceDeadline,
} from '../timeouts.ts';
import { nudgeGate, passGate } from './meltdown-gate.ts';

export interface Checkup {
  readonly subject: Subject;
  readonly target: KubeApi;
  readonly machineClass: MachineClass;
  readonly node: Node | undefined;
  readonly reachableSince: number;
}

export async function checkHealth(checkup: Checkup): Promise<Progress> {
  const { subject, node } = checkup;
  copyConditions(subject, node);
  const move = nextMove(subject.machine, node, subject.pass.settings);
  if (move) await makeMove(checkup, move);
  if (isDeleting(subject.machine)) return settled;
  if (move?.phase === 'InPlaceUpdateSuccessful') return checkHealth(checkup);

  const trouble = troubleOf(subject.machine, node, subject.pass.settings);
  const phase = phaseOf(subject.machine);
  if (phase === 'InPlaceUpdating') return awaitUpdate(checkup);
  if (trouble && phase === 'Pending') return awaitJoining(checkup, trouble);
  if (trouble && (phase === 'Unknown' || phase === 'InPlaceUpdateFailed')) return awaitRecovery(checkup, trouble);
  return settled;
}

export function copyConditions(subject: Subject, node: Node | undefined): void {
  const conditions = node?.status?.conditions;
  if (!node || !conditionsDiffer(conditions, subject.machine.status?.conditions)) return;
  subject.stage((draft) => {
    draft.status = { ...draft.status, conditions };
  });
}

async function makeMove({ subject, target, machineClass }: Checkup, { phase, operation }: Move): Promise<void> {
  const { pass, machine } = subject;
  const joins = phase === 'Running' && operation.type === 'Create';
  // Before the phase is written: after that, no pass would come back for the token.
  if (joins) await releaseToken(pass, target, machine);
  subject.stage(report(phase, operation, pass.clock.now()));
  await subject.save();
  if (isDeleting(subject.machine)) return;

  if (joins) measureDuration(subject, machineClass, 'join', createdAt(machine));
  if (phase === 'Running') await nudgeGate(subject);
  if (phase === 'Unknown') await pass.events.warn(machine, 'NodeUnhealthy', `${operation.description}.`);
  if (phase === 'InPlaceUpdateFailed') await pass.events.warn(machine, 'InPlaceUpdateFailed', operation.description);
}

async function awaitJoining({ subject, machineClass }: Checkup, trouble: string): Promise<Progress> {
  const { pass, machine } = subject;
  const deadline = creationDeadline(machine, pass.settings);
  if (pass.clock.now() < deadline) {
    const message = `${trouble}. The machine fails at ${formatTime(deadline)} unless it has joined by then.`;
    return waiting('creation-timeout', message, deadline, deadline);
  }
  const description = `The machine did not join within ${describeCreationTimeout(machine, pass.settings)}: ${trouble}.`;
  subject.stage(report('Failed', { type: 'Create', state: 'Failed', description }, pass.clock.now()));
  await subject.saveIfUnchanged();
  countFailedJoin(subject, machineClass);
  await pass.events.warn(machine, 'CreationTimedOut', description);
  return settled;
}

async function awaitUpdate(checkup: Checkup): Promise<Progress> {
  const { pass, machine } = checkup.subject;
  const deadline = inPlaceDeadline(machine, pass.settings);
  if (pass.clock.now() < deadline) {
    const message = `The Node is being updated in place. The update fails at ${formatTime(deadline)} unless the updater has reported by then.`;
    return waiting('in-place-timeout', message, deadline, deadline);
  }
  const description = `The updater had not reported by ${formatTime(deadline)}, when the in-place update timed out`;
  await makeMove(checkup, {
    phase: 'InPlaceUpdateFailed',
    operation: { type: 'InPlaceUpdate', state: 'Failed', description },
  });
  return checkHealth(checkup);
}

async function awaitRecovery({ subject, reachableSince }: Checkup, trouble: string): Promise<Progress> {
  const { pass, machine } = subject;
  const deadline = healthDeadline(machine, pass.settings, reachableSince);
  if (deadline === undefined) return settled;
  if (pass.clock.now() < deadline) {
    const message = `${trouble}. The machine fails at ${formatTime(deadline)} unless it recovers.`;
    return waiting('health-timeout', message, deadline, deadline);
  }

  const timeout = formatDuration(healthTimeout(machine, pass.settings));
  const description = `The machine was unhealthy for longer than its health timeout of ${timeout}: ${trouble}.`;
  const type = machine.status?.lastOperation?.type ?? 'HealthCheck';
  return passGate(subject, reachableSince, trouble, async () => {
    subject.stage(report('Failed', { type, state: 'Failed', description }, pass.clock.now()));
    await subject.saveIfUnchanged();
    await pass.events.warn(machine, 'HealthTimedOut', description);
  });
}
