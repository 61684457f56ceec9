/** Follows a machine's Node, and enforces the deadline of its phase. The Node is judged first: it may have come right. */

import { formatDuration } from '../../../kube/kinds/duration.ts';
import { formatTime } from '../../../kube/kinds/time.ts';
import { isBeingCreated, nodeNameOf, phaseOf } from '../../../kube/rules/machine-state.ts';
import { createdAt, isDeleting } from '../../../kube/rules/metadata.ts';
import { conditionsDiffer } from '../../../kube/rules/node-health.ts';
import { readApiHealth } from '../../runtime/api-health.ts';
import { settled, waiting } from '../../runtime/outcome.ts';
import { releaseToken } from '../create/bootstrap-token.ts';
import { countFailedJoin, measureDuration } from '../metrics.ts';
import type { MachineScope, Progress } from '../scope.ts';
import { report } from '../status.ts';
import {
  creationDeadline,
  describeCreationTimeout,
  healthDeadline,
  healthTimeout,
  inPlaceDeadline,
} from '../timeouts.ts';
import { nudgeGate, passGate } from './meltdown-gate.ts';
import { type Move, nextMove, troubleOf } from './phases.ts';

export async function checkHealth(scope: MachineScope): Promise<Progress> {
  const { pass, machine, node } = scope;
  // Without the name of its Node a machine cannot be judged, except that it has not joined.
  if (!pass.cluster.target || isBeingCreated(machine) || (!nodeNameOf(machine) && phaseOf(machine) !== 'Pending'))
    return settled;
  copyConditions(scope);
  const move = nextMove(scope.machine, node, pass.settings);
  if (move) await makeMove(scope, move);
  if (isDeleting(scope.machine)) return settled;
  if (move?.phase === 'InPlaceUpdateSuccessful') return checkHealth(scope);

  const trouble = troubleOf(scope.machine, node, pass.settings);
  const phase = phaseOf(scope.machine);
  if (phase === 'InPlaceUpdating') return awaitUpdate(scope);
  if (trouble && phase === 'Pending') return awaitJoining(scope, trouble);
  if (trouble && (phase === 'Unknown' || phase === 'InPlaceUpdateFailed')) return awaitRecovery(scope, trouble);
  return settled;
}

export function copyConditions(scope: MachineScope): void {
  const conditions = scope.node?.status?.conditions;
  if (!scope.node || !conditionsDiffer(conditions, scope.machine.status?.conditions)) return;
  scope.stage((draft) => {
    draft.status = { ...draft.status, conditions };
  });
}

async function makeMove(scope: MachineScope, { phase, operation }: Move): Promise<void> {
  const { pass, machine } = scope;
  const joins = phase === 'Running' && operation.type === 'Create';
  // Before the phase is written: after that, no pass would come back for the token.
  if (joins) await releaseToken(scope);
  scope.stage(report(phase, operation, pass.clock.now()));
  await scope.save();
  if (isDeleting(scope.machine)) return;

  if (joins) measureDuration(scope, 'join', createdAt(machine));
  if (phase === 'Running') await nudgeGate(scope);
  if (phase === 'Unknown') await pass.events.warn(machine, 'NodeUnhealthy', `${operation.description}.`);
  if (phase === 'InPlaceUpdateFailed') await pass.events.warn(machine, 'InPlaceUpdateFailed', operation.description);
}

async function awaitJoining(scope: MachineScope, trouble: string): Promise<Progress> {
  const { pass, machine } = scope;
  const deadline = creationDeadline(machine, pass.settings);
  if (pass.clock.now() < deadline) {
    const message = `${trouble}. The machine fails at ${formatTime(deadline)} unless it has joined by then.`;
    return waiting('creation-timeout', message, deadline, deadline);
  }
  const description = `The machine did not join within ${describeCreationTimeout(machine, pass.settings)}: ${trouble}.`;
  scope.stage(report('Failed', { type: 'Create', state: 'Failed', description }, pass.clock.now()));
  await scope.saveIfUnchanged();
  countFailedJoin(scope);
  await pass.events.warn(machine, 'CreationTimedOut', description);
  return settled;
}

async function awaitUpdate(scope: MachineScope): Promise<Progress> {
  const { pass, machine } = scope;
  const deadline = inPlaceDeadline(machine, pass.settings);
  if (pass.clock.now() < deadline) {
    const message = `The Node is being updated in place. The update fails at ${formatTime(deadline)} unless the updater has reported by then.`;
    return waiting('in-place-timeout', message, deadline, deadline);
  }
  const description = `The updater had not reported by ${formatTime(deadline)}, when the in-place update timed out`;
  await makeMove(scope, {
    phase: 'InPlaceUpdateFailed',
    operation: { type: 'InPlaceUpdate', state: 'Failed', description },
  });
  return checkHealth(scope);
}

async function awaitRecovery(scope: MachineScope, trouble: string): Promise<Progress> {
  const { pass, machine } = scope;
  const { reachableSince } = await readApiHealth(pass);
  const deadline = healthDeadline(machine, pass.settings, reachableSince);
  if (deadline === undefined) return settled;
  if (pass.clock.now() < deadline) {
    const message = `${trouble}. The machine fails at ${formatTime(deadline)} unless it recovers.`;
    return waiting('health-timeout', message, deadline, deadline);
  }

  const timeout = formatDuration(healthTimeout(machine, pass.settings));
  const description = `The machine was unhealthy for longer than its health timeout of ${timeout}: ${trouble}.`;
  const type = machine.status?.lastOperation?.type ?? 'HealthCheck';
  return passGate(scope, reachableSince, trouble, async () => {
    scope.stage(report('Failed', { type, state: 'Failed', description }, pass.clock.now()));
    await scope.saveIfUnchanged();
    await pass.events.warn(machine, 'HealthTimedOut', description);
  });
}
