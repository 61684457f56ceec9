/** The `Progressing` condition. The autoscaler scales down only while it says that no rollout is running. */
import { second } from '../../kube/kinds/duration.ts';
import type { DeploymentCondition, MachineDeploymentStatus } from '../../kube/kinds/machine-deployment.ts';
import { formatTime, parseTime } from '../../kube/kinds/time.ts';
import { sizeOf } from '../../kube/rules/replication.ts';
import { findCondition, withCondition } from '../machine-set/conditions.ts';
import { type DeploymentScope, newSetOf } from './scope.ts';

const statusByReason = {
  NewMachineSetCreated: 'True',
  FoundNewMachineSet: 'True',
  MachineSetUpdated: 'True',
  NewMachineSetAvailable: 'True',
  MachineSetCreateError: 'False',
  ProgressDeadlineExceeded: 'False',
  DeploymentPaused: 'Unknown',
  DeploymentResumed: 'Unknown',
} as const;

type Reason = keyof typeof statusByReason;

export function putCondition(scope: DeploymentScope, condition: DeploymentCondition, renew = false): void {
  const now = scope.pass.clock.now();
  scope.conditions = withCondition(scope.conditions, { ...condition, lastUpdateTime: formatTime(now) }, now, { renew });
}

export function setProgressing(scope: DeploymentScope, reason: Reason, message: string): void {
  const condition = { type: 'Progressing', status: statusByReason[reason], reason, message };
  // Each of these is news even when it repeats, and starts the deadline again.
  putCondition(scope, condition, reason === 'MachineSetUpdated' || reason === 'NewMachineSetCreated');
}

export function progressingIs(scope: DeploymentScope, reason: Reason): boolean {
  return findCondition(scope.conditions, 'Progressing')?.reason === reason;
}

export function notePause(scope: DeploymentScope): void {
  if (progressingIs(scope, 'ProgressDeadlineExceeded')) return;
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

function hasProgressed(before: MachineDeploymentStatus, after: MachineDeploymentStatus): boolean {
  const outdated = ({ replicas = 0, updatedReplicas = 0 }: MachineDeploymentStatus): number =>
    replicas - updatedReplicas;
  const rising = ['updatedReplicas', 'readyReplicas', 'availableReplicas'] as const;
  return rising.some((field) => (after[field] ?? 0) > (before[field] ?? 0)) || outdated(after) < outdated(before);
}

/** When the rollout will be reported as stuck, if it can be and has not been yet. */
export function progressDeadline(scope: DeploymentScope): number | undefined {
  const { progressDeadlineSeconds: seconds, paused } = scope.deployment.spec ?? {};
  const since = parseTime(findCondition(scope.conditions, 'Progressing')?.lastUpdateTime);
  const moot =
    paused || progressingIs(scope, 'NewMachineSetAvailable') || progressingIs(scope, 'ProgressDeadlineExceeded');
  return seconds === undefined || since === undefined || moot ? undefined : since + seconds * second;
}

export function judgeProgress(scope: DeploymentScope, counts: MachineDeploymentStatus): void {
  const { pass, deployment } = scope;
  // Scaling, or a machine that fails, must not look like a rollout.
  if (progressingIs(scope, 'NewMachineSetAvailable') && counts.replicas === counts.updatedReplicas) return;
  const newSet = newSetOf(scope);
  if (!newSet && progressingIs(scope, 'MachineSetCreateError')) return;

  const which = newSet ? `MachineSet "${newSet.metadata.name}"` : `Machine Deployment "${deployment.metadata.name}"`;
  if (isComplete(scope)) setProgressing(scope, 'NewMachineSetAvailable', `${which} has successfully progressed.`);
  else if (hasProgressed(deployment.status ?? {}, counts)) {
    setProgressing(scope, 'MachineSetUpdated', `${which} is progressing.`);
  } else if (pass.clock.now() > (progressDeadline(scope) ?? Number.POSITIVE_INFINITY)) {
    setProgressing(scope, 'ProgressDeadlineExceeded', `${which} has timed out progressing.`);
  }
}
