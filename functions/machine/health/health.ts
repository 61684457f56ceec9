/** Follows a machine's Node, and enforces the deadline of its phase. The Node is judged first: it may have come right. */

import { formatTime } from '../../../kube/kinds/time.ts';
import { isBeingCreated, isRestored, nodeNameOf, phaseOf } from '../../../kube/rules/machine-state.ts';
import { createdAt, isDeleting } from '../../../kube/rules/metadata.ts';
import { conditionsDiffer } from '../../../kube/rules/node-health.ts';
import { settled, waiting } from '../../runtime/outcome.ts';
import { releaseToken } from '../create/bootstrap-token.ts';
import { countFailedJoin, measureDuration } from '../metrics.ts';
import type { MachineScope, Progress } from '../scope.ts';
import { report } from '../status.ts';
import { checkedDeadline, creationDeadline, describeCreationTimeout, inPlaceDeadline } from '../timeouts.ts';
import { wakeGate } from './meltdown-gate.ts';
import { type Move, nextMove, troubleOf } from './phases.ts';
import { awaitRecovery } from './recovery.ts';

export async function checkHealth(scope: MachineScope): Promise<Progress> {
  const { pass, machine, node } = scope;
  if (!scope.target || isBeingCreated(machine)) return settled;
  // Without the name of its Node a machine cannot be judged, except that no Node has ever been seen.
  const awaitsNode = phaseOf(machine) === 'Pending' || (isRestored(machine) && !machine.status?.conditions);
  if (!nodeNameOf(machine) && !awaitsNode) return settled;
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

  if (joins && !isRestored(machine)) measureDuration(scope, 'join', createdAt(machine));
  if (phase === 'Running') await wakeGate(scope);
  if (phase === 'Unknown') await pass.events.warn(machine, 'NodeUnhealthy', `${operation.description}.`);
  if (phase === 'InPlaceUpdateFailed') await pass.events.warn(machine, 'InPlaceUpdateFailed', operation.description);
}

async function awaitJoining(scope: MachineScope, trouble: string): Promise<Progress> {
  const { pass, machine } = scope;
  const deadline = await checkedDeadline(scope, creationDeadline);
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
  const { pass } = scope;
  const deadline = await checkedDeadline(scope, inPlaceDeadline);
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
