/** A set's part in halting a rollout: it counts the machines that never join, and then tries one at a time. */
import type { Machine } from '../../kube/kinds/machine.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { MachineDeployments } from '../../kube/kinds/resources.ts';
import { formatTime, parseTime } from '../../kube/kinds/time.ts';
import { OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import {
  failedJoinCount,
  failedJoinsOf,
  haltsRollout,
  isProven,
  retryIntervalAfter,
  setFailedJoins,
} from '../../kube/rules/failed-joins.ts';
import { hadJoined, phaseSince } from '../../kube/rules/machine-state.ts';
import { controllerOf, setAnnotation } from '../../kube/rules/metadata.ts';
import { conditionOf } from '../../kube/rules/node-conditions.ts';
import { pendingReplacementsOf } from '../../kube/rules/pending-replacements.ts';
import { isFailed, isPreservedFailed } from '../../kube/rules/preservation.ts';
import { hasOutdatedMachines, showsRollout } from '../../kube/rules/rollout-status.ts';
import { waiting } from '../runtime/outcome.ts';
import { retryDelay } from '../runtime/settings.ts';
import { deploymentOf } from './deployment-of.ts';
import { isCounted, type Removal } from './plan.ts';
import { machinesOf, type SetScope } from './scope.ts';

const longestCause = 300;

/** A machine that is being deleted may have the conditions of a Node that registered and never became ready. */
function provesTemplate(machine: Machine): boolean {
  return isCounted(machine) ? hadJoined(machine) : conditionOf(machine, 'Ready')?.status === 'True';
}

/** Goes into the write that precedes the deletions. A set in which nothing fails or goes is not written to. */
export function recordJoins(draft: MachineSet, scope: SetScope, removals: readonly Removal[]): void {
  const { pass, set } = scope;
  if (isProven(set) || controllerOf(set)?.kind !== MachineDeployments.kind) return;
  const machines = machinesOf(scope);
  const before = failedJoinsOf(set);
  if (machines.some(provesTemplate)) {
    if (before || removals.length > 0 || machines.some(isFailed)) setAnnotation(draft, OwnAnnotation.joined, 'true');
    setFailedJoins(draft, undefined);
    return;
  }
  // A machine whose deletion is tried again has its pending replacement already, and has been counted.
  const counted = new Set(pendingReplacementsOf(set).map(({ machine }) => machine));
  const failures = removals.filter(({ machine, cause }) => cause === 'failed' && !counted.has(machine.metadata.name));
  if (failures.length === 0) return;
  setFailedJoins(draft, {
    count: (before?.count ?? 0) + failures.length,
    lastAt: formatTime(pass.clock.now()),
    lastCause: failures[0]?.machine.status?.lastOperation?.description?.slice(0, longestCause) ?? '',
  });
}

/** How many machines the set may create now: any number, unless its rollout has halted. */
export async function allowedByHalt(scope: SetScope): Promise<number> {
  const { pass, set, concerns } = scope;
  const live = machinesOf(scope).filter(isCounted);
  const preserved = live.filter(isPreservedFailed);
  const count = failedJoinCount(set, preserved.length);
  if (!haltsRollout(count) || live.some(provesTemplate)) return Number.POSITIVE_INFINITY;
  const deployment = await deploymentOf(pass, set);
  if (!deployment || !(showsRollout(deployment) || hasOutdatedMachines(deployment))) return Number.POSITIVE_INFINITY;

  const now = pass.clock.now();
  const halted = `The rollout has halted, since ${count} machines in a row failed to join.`;
  if (!live.every(isFailed)) {
    concerns.push(
      waiting('rollout-halted', `${halted} It goes on if the one being tried joins.`, now + retryDelay.long),
    );
    return 0;
  }
  const failedAt = Math.max(parseTime(failedJoinsOf(set)?.lastAt) ?? 0, ...preserved.map(phaseSince));
  const retryAt = failedAt + pass.settings.failedJoinReplacementHold + retryIntervalAfter(count);
  if (now >= retryAt) return 1;
  concerns.push(waiting('rollout-halted', `${halted} The next is tried at ${formatTime(retryAt)}.`, retryAt, retryAt));
  return 0;
}
