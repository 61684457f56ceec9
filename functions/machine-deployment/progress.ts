/** The `Progressing` condition. The autoscaler scales down only while it says that no rollout is running. */

import { second } from '../../kube/kinds/duration.ts';
import type { DeploymentCondition, MachineDeploymentStatus } from '../../kube/kinds/machine-deployment.ts';
import { formatTime, parseTime } from '../../kube/kinds/time.ts';
import { isActive, sizeOf } from '../../kube/rules/replication.ts';
import { type ProgressReason, progressReasons, showsRollout } from '../../kube/rules/rollout-status.ts';
import { findCondition, withCondition, withoutCondition } from '../machine-set/conditions.ts';
import { isRollingOut } from './node-sweep.ts';
import { isAtRest } from './plan-rollout.ts';
import { hasProgressed } from './progress-marks.ts';
import { revisionOf } from './revisions.ts';
import { type DeploymentScope, newSetOf, rolloutState } from './scope.ts';

export function putCondition(scope: DeploymentScope, condition: DeploymentCondition, renew = false): void {
  const now = scope.pass.clock.now();
  scope.conditions = withCondition(scope.conditions, { ...condition, lastUpdateTime: formatTime(now) }, now, { renew });
}

export function setProgressing(scope: DeploymentScope, reason: ProgressReason, message: string): void {
  const condition = { type: 'Progressing', status: progressReasons[reason], reason, message };
  // Each of these is news even when it repeats, and starts the deadline again.
  putCondition(scope, condition, reason === 'MachineSetUpdated' || reason === 'NewMachineSetCreated');
}

export function progressingIs(scope: DeploymentScope, reason: ProgressReason): boolean {
  return findCondition(scope.conditions, 'Progressing')?.reason === reason;
}

export function notePause(scope: DeploymentScope): void {
  if (progressingIs(scope, 'ProgressDeadlineExceeded') || progressingIs(scope, 'RolloutHalted')) return;
  if (scope.deployment.spec?.paused) setProgressing(scope, 'DeploymentPaused', 'Deployment is paused');
  else if (progressingIs(scope, 'DeploymentPaused'))
    setProgressing(scope, 'DeploymentResumed', 'Deployment is resumed');
}

/** Preserved failed machines count as available here, or one of them would keep a finished rollout open for days. */
export function isComplete(scope: DeploymentScope): boolean {
  const newSet = newSetOf(scope);
  const wanted = sizeOf(scope.deployment);
  const { replicas = 0, availableReplicas = 0, preservedFailedReplicas = 0 } = newSet?.status ?? {};
  const othersEmpty = scope.sets.every((set) => set === newSet || (sizeOf(set) === 0 && !set.status?.replicas));
  return !!newSet && othersEmpty && replicas === wanted && availableReplicas + preservedFailedReplicas === wanted;
}

/** Whether the condition shows a rollout that has not ended. */
export function isUnderWay({ deployment, conditions }: DeploymentScope): boolean {
  return showsRollout({ ...deployment, status: { conditions: [...conditions] } });
}

/** A deployment that waits for a budget leaves its Nodes and its condition alone until it first gets the turn. */
export function hasBegun(scope: DeploymentScope): boolean {
  const { permit } = scope;
  if (permit?.isHeld && scope.deployment.spec?.strategy?.type === 'Recreate') return false;
  if (!permit || permit.maySurge || permit.turnSince !== undefined) return true;
  const active = scope.sets.filter(isActive);
  return isUnderWay(scope) && (active.length > 1 || active[0] === newSetOf(scope));
}

/** Filling a first set is no rollout, nor is filling one that was found with no older machines beside it. */
export function isRollout(scope: DeploymentScope): boolean {
  const isFirst = scope.sets.every((set) => set === newSetOf(scope) && revisionOf(set) <= 1);
  return !isFirst && (isUnderWay(scope) || isRollingOut(scope));
}

const withoutDeadline: readonly ProgressReason[] = [
  'NewMachineSetAvailable',
  'WaitingForDisruptionBudget',
  'ProgressDeadlineExceeded',
  'RolloutHalted',
];

/** When the rollout will be reported as stuck, if it can be and has not been yet. */
export function progressDeadline(scope: DeploymentScope): number | undefined {
  const { progressDeadlineSeconds: seconds = -1, paused } = scope.deployment.spec ?? {};
  const since = parseTime(findCondition(scope.conditions, 'Progressing')?.lastUpdateTime);
  const moot = paused || withoutDeadline.some((reason) => progressingIs(scope, reason));
  return seconds < 0 || since === undefined || moot ? undefined : since + seconds * second;
}

/** After these, a rollout that is under way gets a whole new deadline. */
const interruptions: readonly ProgressReason[] = [
  'WaitingForDisruptionBudget',
  'RolloutHalted',
  'MachineSetCreateError',
];

export async function judgeProgress(scope: DeploymentScope, counts: MachineDeploymentStatus): Promise<void> {
  const { pass, deployment } = scope;
  const newSet = newSetOf(scope);
  const wasComplete = progressingIs(scope, 'NewMachineSetAvailable');
  // Scaling, or a machine that fails, must not look like a rollout.
  if (wasComplete && counts.replicas === counts.updatedReplicas) return;
  if (!newSet && progressingIs(scope, 'MachineSetCreateError')) return;

  const which = newSet ? `MachineSet "${newSet.metadata.name}"` : `Machine Deployment "${deployment.metadata.name}"`;
  if (isComplete(scope)) setProgressing(scope, 'NewMachineSetAvailable', `${which} has successfully progressed.`);
  else if (!isRollout(scope) || !hasBegun(scope)) {
    if (!wasComplete) scope.conditions = withoutCondition(scope.conditions, 'Progressing');
  } else if (scope.permit?.hold && isAtRest(rolloutState(scope))) {
    setProgressing(scope, 'WaitingForDisruptionBudget', `${which} is waiting for a disruption budget.`);
  } else if (newSet && !findCondition(scope.conditions, 'Progressing')) {
    setProgressing(scope, 'FoundNewMachineSet', `Found new machine set "${newSet.metadata.name}"`);
  } else if (
    (await hasProgressed(scope, counts)) ||
    !isUnderWay(scope) ||
    interruptions.some((reason) => progressingIs(scope, reason))
  ) {
    setProgressing(scope, 'MachineSetUpdated', `${which} is progressing.`);
  } else if (pass.clock.now() > (progressDeadline(scope) ?? Number.POSITIVE_INFINITY)) {
    setProgressing(scope, 'ProgressDeadlineExceeded', `${which} has timed out progressing.`);
  }
}
