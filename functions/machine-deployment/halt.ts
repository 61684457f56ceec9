/** A rollout whose machines never join takes no more old ones, and goes back if that was asked for. */

import { modifyAsRead } from '../../kube/client/modify.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { MachineDeployments } from '../../kube/kinds/resources.ts';
import { OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { failedJoinCount, failedJoinsOf, isHopeless, isProven } from '../../kube/rules/failed-joins.ts';
import { annotationOf, isDeleting, setAnnotation } from '../../kube/rules/metadata.ts';
import { isActive, sizeOf } from '../../kube/rules/replication.ts';
import { waiting } from '../runtime/outcome.ts';
import { retryDelay } from '../runtime/settings.ts';
import { finishSelected } from './in-place.ts';
import { isRollout, progressingIs, setProgressing } from './progress.ts';
import { revisionOf } from './revisions.ts';
import { returnTo } from './rollback.ts';
import { type DeploymentScope, newSetOf, oldSetsOf } from './scope.ts';

/** Says whether the rollout is halted. */
export async function haltIfHopeless(scope: DeploymentScope): Promise<boolean> {
  const { pass, deployment } = scope;
  const newSet = newSetOf(scope);
  if (!newSet || !isActive(newSet) || !isHopeless(newSet) || !isRollout(scope)) return false;

  const count = failedJoinCount(newSet, newSet.status?.preservedFailedReplicas ?? 0);
  const cause = failedJoinsOf(newSet)?.lastCause;
  const message = `MachineSet "${newSet.metadata.name}" is halted: ${count} machines in a row failed to join, and none has joined.${cause ? ` The last: ${cause}` : ''}`;
  if (!progressingIs(scope, 'RolloutHalted')) await pass.events.warn(deployment, 'RolloutHalted', message);
  setProgressing(scope, 'RolloutHalted', message);

  if (deployment.spec?.strategy?.type === 'InPlaceUpdate') await finishSelected(scope);
  const earlier = asksForRollback(scope) ? lastCompleteSet(scope) : undefined;
  if (earlier) await returnTo(scope, earlier, revisionOf(newSet));
  else scope.concerns.push(waiting('rollout-halted', message, pass.clock.now() + retryDelay.long));
  return true;
}

function asksForRollback({ pass, deployment }: DeploymentScope): boolean {
  // Under Gardener the template is gardenlet's, which would write it back.
  return annotationOf(deployment, OwnAnnotation.onFailedRollout) === 'rollback' && !pass.settings.gardener;
}

/**
 * There is no record if rollback was asked for in mid-rollout. A complete rollout leaves one set with machines, so it is
 * then the oldest revision that still has working ones, or else the newest that ever had.
 */
function lastCompleteSet(scope: DeploymentScope): MachineSet | undefined {
  const recorded = annotationOf(scope.deployment, OwnAnnotation.lastCompleteSet);
  const old = oldSetsOf(scope)
    .filter((set) => !isDeleting(set))
    .sort((a, b) => revisionOf(a) - revisionOf(b));
  return (
    old.find(({ metadata }) => metadata.name === recorded) ??
    old.find(({ status }) => status?.availableReplicas) ??
    old.findLast(isProven)
  );
}

/** Noted as a rollout leaves the set, so that a deployment at rest is never written to. */
export async function noteCompleteSet(scope: DeploymentScope): Promise<void> {
  const { pass, deployment } = scope;
  const [only, another] = scope.sets.filter(isActive);
  if (!only || another || only === newSetOf(scope)) return;
  const isFull = (only.status?.availableReplicas ?? 0) >= sizeOf(deployment);
  if (!isFull && !progressingIs(scope, 'NewMachineSetAvailable')) return;
  scope.deployment = await modifyAsRead(pass.cluster.control, MachineDeployments, deployment, (draft) =>
    setAnnotation(draft, OwnAnnotation.lastCompleteSet, asksForRollback(scope) ? only.metadata.name : undefined),
  );
}
