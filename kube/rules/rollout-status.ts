/** How a deployment's rollout stands, from the deployment alone. */
import type { DeploymentCondition, MachineDeployment } from '../kinds/machine-deployment.ts';
import { OwnAnnotation } from '../kinds/wire-keys.ts';
import { integerAnnotation, isObserved, sizeOf } from './replication.ts';

/** The status that goes with each reason of the `Progressing` condition. */
export const progressReasons = {
  NewMachineSetCreated: 'True',
  FoundNewMachineSet: 'True',
  MachineSetUpdated: 'True',
  NewMachineSetAvailable: 'True',
  WaitingForDisruptionBudget: 'True',
  MachineSetCreateError: 'False',
  ProgressDeadlineExceeded: 'False',
  RolloutHalted: 'False',
  DeploymentPaused: 'Unknown',
  DeploymentResumed: 'Unknown',
} as const;

export type ProgressReason = keyof typeof progressReasons;

export function progressingOf({ status }: MachineDeployment): DeploymentCondition | undefined {
  return status?.conditions?.find(({ type }) => type === 'Progressing');
}

/** Whether `Progressing` shows a rollout that has begun and is not complete. */
export function showsRollout(deployment: MachineDeployment): boolean {
  const reason = progressingOf(deployment)?.reason;
  return reason !== undefined && reason !== 'NewMachineSetAvailable' && reason !== 'DeploymentPaused';
}

export function hasOutdatedMachines({ status }: MachineDeployment): boolean {
  return (status?.replicas ?? 0) > (status?.updatedReplicas ?? 0);
}

export type RolloutStatus = 'complete' | 'progressing' | 'paused' | 'halted' | 'deadline-exceeded' | 'rolled-back';

/**
 * A rollout that halts may be undone at once, and the way back then completes. To be told of that, give the revision
 * that the deployment had when you began to watch it.
 */
export function rolloutStatusOf(deployment: MachineDeployment, watchedRevision?: number): RolloutStatus {
  const undone = integerAnnotation(deployment, OwnAnnotation.rolledBackFrom);
  if (undone !== undefined && watchedRevision !== undefined && undone >= watchedRevision) return 'rolled-back';
  const { paused, rollbackTo } = deployment.spec ?? {};
  if (!isObserved(deployment) || (rollbackTo && !paused)) return 'progressing';

  const reason = progressingOf(deployment)?.reason;
  if (reason === 'RolloutHalted') return 'halted';
  if (reason === 'ProgressDeadlineExceeded') return 'deadline-exceeded';
  const {
    replicas = 0,
    updatedReplicas = 0,
    availableReplicas = 0,
    preservedFailedReplicas = 0,
  } = deployment.status ?? {};
  const counts = [replicas, updatedReplicas, availableReplicas + preservedFailedReplicas];
  if (!rollbackTo && counts.every((count) => count === sizeOf(deployment))) return 'complete';
  return paused ? 'paused' : 'progressing';
}
