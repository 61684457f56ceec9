/** Follows a machine's Node, and enforces the deadline of its phase. The Node is judged first: it may have come right. */
import type { KubeApi } from '../../../kube/client/api.ts';
import type { Node } from '../../../kube/kinds/core.ts';
import { formatDuration } from '../../../kube/kinds/duration.ts';
import type { MachineClass } from '../../../kube/kinds/machine-class.ts';
import { formatTime } from '../../../kube/kinds/time.ts';
import { phaseOf } from '../../../kube/rules/machine-state.ts';
import { createdAt, isDeleting } from '../../../kube/rules/metadata.ts';
import { conditionsDiffer } from '../../../kube/rules/node-health.ts';
import { settled, waiting } from '../../runtime/outcome.ts';
import { releaseToken } from '../create/bootstrap-token.ts';
import { countFailedJoin, measureDuration } from '../metrics.ts';
import { type Move, nextMove, troubleOf } from '../phases.ts';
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

export interface Checkup {
  readonly scope: MachineScope;
  readonly target: KubeApi;
  readonly machineClass: MachineClass;
  readonly node: Node | undefined;
  readonly reachableSince: number;
}

export async function checkHealth(checkup: Checkup): Promise<Progress> {
  const { scope, node } = checkup;
  copyConditions(scope, node);
  const move = nextMove(scope.machine, node, scope.pass.settings);
  if (move) await makeMove(checkup, move);
  if (isDeleting(scope.machine)) return settled;
  if (move?.phase === 'InPlaceUpdateSuccessful') return checkHealth(checkup);

  const trouble = troubleOf(scope.machine, node, scope.pass.settings);
  const phase = phaseOf(scope.machine);
  if (phase === 'InPlaceUpdating') return awaitUpdate(checkup);
  if (trouble && phase === 'Pending') return awaitJoining(checkup, trouble);
  if (trouble && (phase === 'Unknown' || phase === 'InPlaceUpdateFailed')) return awaitRecovery(checkup, trouble);
  return settled;
}

export function copyConditions(scope: MachineScope, node: Node | undefined): void {
  const conditions = node?.status?.conditions;
  if (!node || !conditionsDiffer(conditions, scope.machine.status?.conditions)) return;
  scope.stage((draft) => {
    draft.status = { ...draft.status, conditions };
  });
}

async function makeMove({ scope, target, machineClass }: Checkup, { phase, operation }: Move): Promise<void> {
  const { pass, machine } = scope;
  const joins = phase === 'Running' && operation.type === 'Create';
  // Before the phase is written: after that, no pass would come back for the token.
  if (joins) await releaseToken(pass, target, machine);
  scope.stage(report(phase, operation, pass.clock.now()));
  await scope.save();
  if (isDeleting(scope.machine)) return;

  if (joins) measureDuration(scope, machineClass, 'join', createdAt(machine));
  if (phase === 'Running') await nudgeGate(scope);
  if (phase === 'Unknown') await pass.events.warn(machine, 'NodeUnhealthy', `${operation.description}.`);
  if (phase === 'InPlaceUpdateFailed') await pass.events.warn(machine, 'InPlaceUpdateFailed', operation.description);
}

async function awaitJoining({ scope, machineClass }: Checkup, trouble: string): Promise<Progress> {
  const { pass, machine } = scope;
  const deadline = creationDeadline(machine, pass.settings);
  if (pass.clock.now() < deadline) {
    const message = `${trouble}. The machine fails at ${formatTime(deadline)} unless it has joined by then.`;
    return waiting('creation-timeout', message, deadline, deadline);
  }
  const description = `The machine did not join within ${describeCreationTimeout(machine, pass.settings)}: ${trouble}.`;
  scope.stage(report('Failed', { type: 'Create', state: 'Failed', description }, pass.clock.now()));
  await scope.saveIfUnchanged();
  countFailedJoin(scope, machineClass);
  await pass.events.warn(machine, 'CreationTimedOut', description);
  return settled;
}

async function awaitUpdate(checkup: Checkup): Promise<Progress> {
  const { pass, machine } = checkup.scope;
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

async function awaitRecovery({ scope, reachableSince }: Checkup, trouble: string): Promise<Progress> {
  const { pass, machine } = scope;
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
