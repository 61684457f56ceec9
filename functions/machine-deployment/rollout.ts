/** One step towards the deployment's template, by its strategy. */

import { isConflict } from '../../kube/client/errors.ts';
import { MachineSets } from '../../kube/kinds/resources.ts';
import { isControlledBy, isDeleting } from '../../kube/rules/metadata.ts';
import { isActive, isManualInPlace, isObserved, sizeOf } from '../../kube/rules/replication.ts';
import { inBatch } from '../machine-set/batch.ts';
import { isBarredFromGrowing } from '../machine-set/plan.ts';
import { failed } from '../runtime/outcome.ts';
import { retryDelay } from '../runtime/settings.ts';
import { updateInPlace } from './in-place.ts';
import { createNewSet } from './new-set.ts';
import { isRollingOut, markNodes } from './node-sweep.ts';
import { listMachines } from './owned-machines.ts';
import { takeGrants } from './permit.ts';
import { allReported, planRecreateStep, planRollingStep, surgedSize } from './plan-rollout.ts';
import { hasBegun } from './progress.ts';
import { type DeploymentScope, newSetOf, oldSetsOf, recheckIn, rolloutState } from './scope.ts';
import { resizeSparingly } from './surge.ts';
import { applyStep } from './take-machines.ts';

export async function rollOut(scope: DeploymentScope): Promise<void> {
  const state = rolloutState(scope);
  if (state.strategy === 'Recreate') return recreate(scope);
  if (state.strategy === 'InPlaceUpdate' && !scope.pass.cluster.target) {
    const message = 'in-place updates are not supported if running without a target cluster';
    scope.concerns.push(failed('no-target', message, retryDelay.medium));
    return;
  }
  if (!newSetOf(scope)) {
    const size = isManualInPlace(scope.deployment) || !hasBegun(scope) ? 0 : surgedSize(state);
    if (!allReported(state) || !(await createNewSet(scope, size))) return;
    // If the replicas changed along with the template, the next pass gives them to the old set.
    if (!hasBegun(scope)) return recheckIn(scope, 0);
  }
  if (state.strategy === 'InPlaceUpdate') {
    // Until it begins, the old set must stay free to replace its own machines. Once barred, it needs the new set for that.
    const active = scope.sets.filter(isActive);
    return hasBegun(scope) || active.length > 1 || active.some(isBarredFromGrowing) ? updateInPlace(scope) : undefined;
  }
  if (hasBegun(scope)) await markNodes(scope);
  await applyStep(scope, planRollingStep(rolloutState(scope)));
}

async function recreate(scope: DeploymentScope): Promise<void> {
  if (scope.permit?.isHeld) {
    // Scaling goes by the new set, and Gardener waits for it to exist.
    if (!newSetOf(scope)) await createNewSet(scope, 0);
    return;
  }
  if (scope.permit?.allowance && oldSetsOf(scope).some(isActive)) await takeGrants(scope, [undefined]);
  await markNodes(scope);
  const newSet = newSetOf(scope);
  const replicas = sizeOf(scope.deployment);
  const aboutToCreate = !isRollingOut(scope) && (!newSet || sizeOf(newSet) < replicas);
  if (aboutToCreate && (await oldMachinesRemain(scope))) return recheckIn(scope, retryDelay.short);
  if (aboutToCreate && !newSet) await createNewSet(scope, replicas);
  else for (const [name, size] of planRecreateStep(rolloutState(scope))) await resizeSparingly(scope, name, size);
}

/** Recreate promises that two templates never run together, so it does not rely on the sets' word alone. */
async function oldMachinesRemain(scope: DeploymentScope): Promise<boolean> {
  const oldSets = oldSetsOf(scope);
  const machines = oldSets.length > 0 ? await listMachines(scope) : [];
  return machines.some((machine) => oldSets.some((set) => isControlledBy(machine, set)));
}

/** A set past the limit that still has machines is skipped, and no younger one goes in its place. */
export async function trimHistory(scope: DeploymentScope): Promise<void> {
  const { pass, deployment } = scope;
  const limit = deployment.spec?.revisionHistoryLimit;
  if (limit === undefined || limit < 0) return;
  const history = oldSetsOf(scope).filter((set) => !isDeleting(set));
  const spent = history
    .slice(0, Math.max(0, history.length - limit))
    .filter((set) => sizeOf(set) === 0 && !set.status?.replicas && isObserved(set));
  const { errors } = await inBatch(pass, spent, async (set) => {
    await pass.cluster.control.delete(MachineSets, set, { ifUnchanged: true });
    const text = `Deleted by MachineDeployment ${deployment.metadata.name}, which keeps ${limit} old sets.`;
    await pass.remember(set, text, 'deletion');
  });
  // A set that changed wakes the deployment anyway.
  const error = errors.find((each) => !isConflict(each));
  if (error)
    scope.concerns.push(failed('delete-refused', `Cannot delete an old set: ${error.message}`, retryDelay.short));
}
