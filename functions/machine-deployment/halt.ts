/** A rollout whose machines never join takes no more old ones, and goes back if that was asked for. */
import { modifyAsRead } from '../../kube/client/modify.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { MachineDeployments } from '../../kube/kinds/resources.ts';
import { OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { failedJoinCount, failedJoinsOf, haltsRollout } from '../../kube/rules/failed-joins.ts';
import { annotationOf, isDeleting, setAnnotation } from '../../kube/rules/metadata.ts';
import { isActive, sizeOf } from '../../kube/rules/replication.ts';
import { waiting } from '../runtime/outcome.ts';
import { retryDelay } from '../runtime/settings.ts';
import { isRollout, progressingIs, setProgressing } from './progress.ts';
import { revisionOf } from './revisions.ts';
import { returnTo } from './rollback.ts';
import { type DeploymentScope, newSetOf, oldSetsOf } from './scope.ts';

/** Says whether the rollout is halted. */
export async function haltIfHopeless(scope: DeploymentScope): Promise<boolean> {
  const { pass, deployment } = scope;
  const newSet = newSetOf(scope);
  if (!newSet || !isActive(newSet) || newSet.status?.availableReplicas) return false;
  const count = failedJoinCount(newSet, newSet.status?.preservedFailedReplicas ?? 0);
  if (!haltsRollout(count) || !isRollout(scope)) return false;

  const cause = failedJoinsOf(newSet)?.lastCause;
  const message = `MachineSet "${newSet.metadata.name}" is halted: ${count} machines in a row failed to join, and none has joined.${cause ? ` The last: ${cause}` : ''}`;
  if (!progressingIs(scope, 'RolloutHalted')) await pass.events.warn(deployment, 'RolloutHalted', message);
  setProgressing(scope, 'RolloutHalted', message);

  // Under Gardener the template is gardenlet's, which would write it back.
  const asked = annotationOf(deployment, OwnAnnotation.onFailedRollout) === 'rollback' && !pass.settings.gardener;
  const earlier = asked ? lastCompleteSet(scope) : undefined;
  if (earlier) await returnTo(scope, earlier, revisionOf(newSet));
  else scope.concerns.push(waiting('rollout-halted', message, pass.clock.now() + retryDelay.long));
  return true;
}

/** Without a record, as when the first set never filled up, the newest revision that has a working machine. */
function lastCompleteSet(scope: DeploymentScope): MachineSet | undefined {
  const recorded = annotationOf(scope.deployment, OwnAnnotation.lastCompleteSet);
  const old = oldSetsOf(scope)
    .filter((set) => !isDeleting(set))
    .sort((a, b) => revisionOf(b) - revisionOf(a));
  return old.find(({ metadata }) => metadata.name === recorded) ?? old.find(({ status }) => status?.availableReplicas);
}

/** Noted as a rollout leaves the set, so that a deployment at rest is never written to. */
export async function noteCompleteSet(scope: DeploymentScope): Promise<void> {
  const { pass, deployment } = scope;
  const [only, another] = scope.sets.filter(isActive);
  if (!only || another || only === newSetOf(scope)) return;
  const isFull = (only.status?.availableReplicas ?? 0) >= sizeOf(deployment);
  if (!isFull && !progressingIs(scope, 'NewMachineSetAvailable')) return;
  scope.deployment = await modifyAsRead(pass.cluster.control, MachineDeployments, deployment, (draft) =>
    setAnnotation(draft, OwnAnnotation.lastCompleteSet, only.metadata.name),
  );
}
