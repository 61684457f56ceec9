/** One pass over a MachineDeployment. It sizes its sets, and they create and delete the machines. */

import { modifyStatus } from '../../kube/client/modify.ts';
import type { MachineDeployment } from '../../kube/kinds/machine-deployment.ts';
import { MachineDeployments, MachineSets } from '../../kube/kinds/resources.ts';
import { isDeleting } from '../../kube/rules/metadata.ts';
import { isActive, isManualInPlace, oldestFirst, sizeOf } from '../../kube/rules/replication.ts';
import { isEmptySelector } from '../../kube/rules/selector.ts';
import { describeProblems } from '../../kube/rules/validation.ts';
import { policyProblems } from '../../kube/rules/validation-at-admission.ts';
import type { Outcome } from '../../queue/ports.ts';
import { wakeBudgets } from '../machine-disruption-budget/read.ts';
import { allInBatch, requeue } from '../machine-set/batch.ts';
import { cascades, ensureFinalizer, refuseInvalid, releaseFinalizer, skipInvalid } from '../machine-set/lifecycle.ts';
import { claim } from '../machine-set/ownership.ts';
import { gone, soonest, waiting } from '../runtime/outcome.ts';
import type { Pass, Reconcile } from '../runtime/pass.ts';
import { retryDelay } from '../runtime/settings.ts';
import { honourRemovalRequests } from './autoscaler.ts';
import { explainWait } from './explain.ts';
import { mirrorFreeze } from './freeze.ts';
import { haltIfHopeless, noteCompleteSet } from './halt.ts';
import { addHashLabels } from './hash-label.ts';
import { handDownHooks } from './hooks.ts';
import { appliesMaxAge, hasAgedMachines, replaceAged } from './max-age.ts';
import { updateNewSet } from './new-set.ts';
import { clearNodes } from './node-sweep.ts';
import { listMachines } from './owned-machines.ts';
import { askBudgets } from './permit.ts';
import { fallFor } from './plan-requests.ts';
import { planScaling } from './plan-scaling.ts';
import { isComplete, judgeProgress, notePause } from './progress.ts';
import { rollBack } from './rollback.ts';
import { rollOut, trimHistory } from './rollout.ts';
import { type DeploymentScope, oldSetsOf, recheckIn, rolloutState } from './scope.ts';
import { countsOf, writeStatus } from './status.ts';
import { resizeSparingly } from './surge.ts';

export const reconcileMachineDeployment: Reconcile = async (pass) => {
  const outcome = await reconcile(pass);
  await wakeBudgets(pass);
  return outcome;
};

async function reconcile(pass: Pass): Promise<Outcome> {
  const found = await pass.cluster.control.get(MachineDeployments, { namespace: pass.key.scope, name: pass.key.name });
  if (!found) return gone;
  if (isDeleting(found)) return tearDown(pass, found);
  const refusal = (await refuseInvalid(pass, found)) ?? (await refuseSelectingAll(pass, found));
  if (refusal) return refusal;

  const scope = await openScope(pass, await ensureFinalizer(pass, MachineDeployments, found));
  if (!scope) return startOver(pass);
  await warnOfIgnoredPolicy(scope);
  notePause(scope);
  await honourRemovalRequests(scope);
  await mirrorFreeze(scope);
  await addHashLabels(scope);
  await handDownHooks(scope);
  await noteCompleteSet(scope);
  await updateNewSet(scope);
  await advance(scope);
  await writeStatus(scope);
  return soonest(pass.clock.now(), [...scope.concerns, explainWait(scope)]);
}

async function advance(scope: DeploymentScope): Promise<void> {
  const { paused = false, rollbackTo } = scope.deployment.spec ?? {};
  if (rollbackTo && !paused) return rollBack(scope);

  await readWhatStepsNeed(scope);
  const scaling = planScaling(rolloutState(scope), paused);
  if (scaling) {
    const before = scope.sets;
    for (const [name, size] of scaling) await resizeSparingly(scope, name, size);
    // If only the record of the replicas changed, no set will wake the deployment for its next step.
    if (scope.sets.some((set, index) => set !== before[index])) recheckIn(scope, 0);
  } else if (!paused && !(await haltIfHopeless(scope))) {
    await (appliesMaxAge(scope) ? replaceAged(scope) : rollOut(scope));
    if (isComplete(scope)) await clearNodes(scope);
    await judgeProgress(scope, countsOf(scope));
  }
  if (paused ? !rollbackTo : !scaling && isComplete(scope)) await trimHistory(scope);
}

/** A deployment at rest, and a rollout of healthy machines without a budget, need no more than the sets' counts. */
async function readWhatStepsNeed(scope: DeploymentScope): Promise<void> {
  const { deployment } = scope;
  const outdated = oldSetsOf(scope).filter(isActive);
  if (appliesMaxAge(scope)) {
    scope.machines = await listMachines(scope);
    if (hasAgedMachines(scope)) await askBudgets(scope);
  } else if (outdated.length > 0 && !isManualInPlace(deployment)) await askBudgets(scope);

  // Which machines a set gives up first matters only if some are unavailable, or some that it chose are still there.
  const isScalingDown = outdated.some((set) => fallFor(set, sizeOf(deployment)) > 0);
  const shrinking = rolloutState(scope).sets.filter(({ isNew, size }) => size > 0 && (!isNew || isScalingDown));
  if (shrinking.some(({ available, size, cannotShrink }) => available < size || cannotShrink)) {
    scope.machines = await listMachines(scope);
  }
}

/** Admission refuses such an annotation, but it may be off. */
async function warnOfIgnoredPolicy({ pass, deployment }: DeploymentScope): Promise<void> {
  const problems = describeProblems([...policyProblems(deployment)]);
  if (problems) await pass.events.warn(deployment, 'ValidationFailed', `Ignoring ${problems}`);
}

async function refuseSelectingAll(pass: Pass, deployment: MachineDeployment): Promise<Outcome | undefined> {
  if (!isEmptySelector(deployment.spec?.selector ?? {})) return undefined;
  await modifyStatus(pass.cluster.control, MachineDeployments, deployment, (draft) => {
    draft.status = { ...draft.status, observedGeneration: deployment.metadata.generation };
  });
  const fault = 'This deployment is selecting all machines. A non-empty selector is required.';
  return skipInvalid(pass, deployment, 'SelectingAll', fault);
}

async function tearDown(pass: Pass, deployment: MachineDeployment): Promise<Outcome> {
  if (!cascades(deployment)) return releaseFinalizer(pass, MachineDeployments, deployment);
  const scope = await openScope(pass, deployment);
  if (!scope) return startOver(pass);
  if (scope.sets.length === 0) return releaseFinalizer(pass, MachineDeployments, deployment);

  const live = scope.sets.filter((set) => !isDeleting(set));
  await allInBatch(pass, live, async (set) => {
    await pass.cluster.control.delete(MachineSets, set);
    await pass.remember(
      set,
      `Deleted because MachineDeployment ${deployment.metadata.name} is being deleted.`,
      'deletion',
    );
  });
  await writeStatus(scope);
  const message = 'The deployment is being deleted, and goes once its sets and their machines are gone.';
  return waiting('sets-terminating', message, pass.clock.now() + (live.length > 0 ? 0 : retryDelay.long));
}

async function openScope(pass: Pass, deployment: MachineDeployment): Promise<DeploymentScope | undefined> {
  const all = await pass.cluster.control.list(MachineSets, { namespace: deployment.metadata.namespace });
  const sets = await claim(pass, [MachineDeployments, deployment], [MachineSets, all]);
  if (!sets) return undefined;
  return {
    pass,
    deployment,
    sets: sets.sort(oldestFirst),
    setNames: new Set(all.map(({ metadata }) => metadata.name)),
    conditions: deployment.status?.conditions ?? [],
    collisionCount: deployment.status?.collisionCount,
    concerns: [],
    recheckAt: Number.POSITIVE_INFINITY,
    tidyAt: Number.POSITIVE_INFINITY,
  };
}

function startOver(pass: Pass): Outcome {
  return requeue(pass, 'deployment-changed', 'The deployment changed during the pass, so its sets are read again.');
}
