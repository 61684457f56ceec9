/** One step of an in-place update. Something outside updates each selected Node, and reports through a label. */

import { minute, second } from '../../kube/kinds/duration.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { Label } from '../../kube/kinds/wire-keys.ts';
import type { Reason } from '../../kube/reasons/table.ts';
import { isRestored, phaseOf } from '../../kube/rules/machine-state.ts';
import { createdAt, labelOf, setLabel } from '../../kube/rules/metadata.ts';
import { conditionOf } from '../../kube/rules/node-conditions.ts';
import { isFailed } from '../../kube/rules/preservation.ts';
import { isActive, isManualInPlace, isObserved, sizeOf } from '../../kube/rules/replication.ts';
import { allInBatch, writesPerPass } from '../machine-set/batch.ts';
import { conditionOfSet } from '../machine-set/conditions.ts';
import { dueIn, isInTransit } from '../machine-set/plan.ts';
import { waiting } from '../runtime/outcome.ts';
import { isSelected } from './node-marks.ts';
import { isCleared, markNodes } from './node-sweep.ts';
import { editNode, type OwnedMachine, readOwnedMachines, setNameOf } from './owned-machines.ts';
import { finishTransfers, isUpdated, moveMachine } from './ownership-transfer.ts';
import { takeGrants } from './permit.ts';
import { checkedAgainst, nodesToSelect, planInPlaceSizes } from './plan-in-place.ts';
import { resize } from './resize.ts';
import type { RolloutState } from './rollout-state.ts';
import { type DeploymentScope, editSet, newSetOf, oldSetsOf, recheckIn, rolloutState } from './scope.ts';
import { applyStep } from './take-machines.ts';

const recheck = { updating: 5 * second, idle: minute };
const restoreWindow = 5 * minute;

export async function updateInPlace(scope: DeploymentScope): Promise<void> {
  if (await isCleared(scope)) return applyStep(scope, planInPlaceSizes(rolloutState(scope)));

  // An old set would otherwise replace each machine that moves out of it.
  for (const { metadata } of oldSetsOf(scope).filter(isActive)) {
    await editSet(scope, metadata.name, (draft) => setLabel(draft, Label.scaleUpDisabled, 'true'));
  }
  const owned = await readOwnedMachines(scope);
  await settle(scope, owned);
  await markNodes(scope, owned);

  const sizes = planInPlaceSizes(stateAmong(scope, owned));
  await applyStep(scope, sizes);
  if (sizes.size > 0) return;
  if (await moveUpdated(scope, owned)) return settle(scope, owned);
  if (!isManualInPlace(scope.deployment)) await selectNodes(scope, owned);
  reportWait(scope, owned);
}

/** A halted rollout selects no more Nodes, but those that it has selected must not stay cordoned. */
export async function finishSelected(scope: DeploymentScope): Promise<void> {
  const owned = await readOwnedMachines(scope);
  await moveUpdated(scope, owned);
  await settle(scope, owned);
  if (owned.some(({ node }) => isSelected(node))) recheckIn(scope, recheck.idle);
}

async function settle(scope: DeploymentScope, owned: readonly OwnedMachine[]): Promise<void> {
  await finishTransfers(scope, owned);
  for (const set of oldSetsOf(scope).filter((each) => !mayBeCreating(each))) {
    const remaining = owned.filter((member) => setNameOf(member) === set.metadata.name).length;
    if (remaining >= sizeOf(set)) continue;
    const waitMs = mayBeRestoring(scope, owned) ? createdAt(set) + restoreWindow - scope.pass.clock.now() : 0;
    if (waitMs > 0) recheckIn(scope, waitMs);
    else await resize(scope, set.metadata.name, remaining);
  }
}

/** A failed create is tried again until the set sees that it is barred, and then the failure leaves its status. */
function mayBeCreating(set: MachineSet): boolean {
  return !isObserved(set) || conditionOfSet(set, 'ReplicaFailure')?.reason === 'FailedCreate';
}

/** Unless some machine has been in an old set here, those that are missing may be on their way from a backup. */
function mayBeRestoring(scope: DeploymentScope, owned: readonly OwnedMachine[]): boolean {
  const moved = owned.filter(({ machine }) => conditionOf(machine, 'InPlaceUpdate'));
  return [...inOldSets(scope, owned), ...moved].every(({ machine }) => isRestored(machine));
}

/**
 * A selected machine says `Running` until its Node is drained. Those of old sets are counted apart, as busy, but a set
 * that has become new again may have some too.
 */
function stateAmong(scope: DeploymentScope, owned: readonly OwnedMachine[]): RolloutState {
  const running = owned.filter(({ machine }) => phaseOf(machine) === 'Running');
  return checkedAgainst(
    rolloutState(scope),
    ({ name, isNew }) => running.filter((each) => setNameOf(each) === name && !(isNew && isSelected(each.node))).length,
  );
}

/** Oldest set first, then by name. */
function inOldSets(scope: DeploymentScope, owned: readonly OwnedMachine[]): OwnedMachine[] {
  return oldSetsOf(scope).flatMap(({ metadata }) => owned.filter((member) => setNameOf(member) === metadata.name));
}

/** Says whether there was any machine to move. */
async function moveUpdated(scope: DeploymentScope, owned: readonly OwnedMachine[]): Promise<boolean> {
  const newSet = newSetOf(scope);
  if (!newSet || sizeOf(newSet) >= sizeOf(scope.deployment)) return false;
  const moves = oldSetsOf(scope).flatMap((from) =>
    owned
      .filter((member) => setNameOf(member) === from.metadata.name && isUpdated(member) && !isInTransit(member.machine))
      // Only its present set has been told that the autoscaler wants a machine gone.
      .filter(({ machine }) => !dueIn(from)(machine))
      .map((member) => ({ member, from })),
  );
  await allInBatch(scope.pass, moves, ({ member, from }) => moveMachine(scope, member, from, newSet));
  if (moves.length > 0) recheckIn(scope, recheck.updating);
  return moves.length > 0;
}

async function selectNodes(scope: DeploymentScope, owned: readonly OwnedMachine[]): Promise<void> {
  const old = inOldSets(scope, owned);
  const candidates = old.filter(
    ({ machine, node }) => node && labelOf(node, Label.candidateForUpdate) && !isSelected(node) && !isFailed(machine),
  );
  const count = nodesToSelect(stateAmong(scope, owned), old.filter(({ node }) => isSelected(node)).length);
  const chosen = candidates.slice(0, Math.min(count, writesPerPass));
  await takeGrants(
    scope,
    chosen.map(({ machine }) => machine.metadata.name),
  );
  await allInBatch(scope.pass, chosen, async (member) => {
    await editNode(scope.pass, member, (draft) => setLabel(draft, Label.selectedForUpdate, 'true'));
    await scope.pass.remember(member.machine, 'Its Node was selected for an in-place update.');
  });
}

function reportWait(scope: DeploymentScope, owned: readonly OwnedMachine[]): void {
  const old = inOldSets(scope, owned);
  const busy = old.filter(({ node }) => isSelected(node));
  const stuck = busy.filter(({ machine }) => phaseOf(machine) === 'InPlaceUpdateFailed');
  const wait = (reason: Reason, message: string, ms: number): void => {
    scope.concerns.push(waiting(reason, message, scope.pass.clock.now() + ms));
  };
  const nodes = (stuck.length > 0 ? stuck : busy).map(({ node }) => node?.metadata.name);
  const names = nodes.slice(0, 3).join(', ') + (nodes.length > 3 ? ' and others' : '');

  if (stuck.length > 0) {
    const message = `The in-place update of Node ${names} failed. It holds up the rollout until the updater reports success or the machine is deleted.`;
    wait('in-place-failed', message, stuck.length < busy.length ? recheck.updating : recheck.idle);
  } else if (busy.length > 0) {
    const message = `Node ${names} is selected for an in-place update. Its machine moves to the new set once the updater reports success.`;
    wait('in-place-update', message, recheck.updating);
  } else if (old.length > 0 && isManualInPlace(scope.deployment)) {
    const message = `${old.length} machines await an in-place update. Start one by labelling its Node ${Label.selectedForUpdate}.`;
    wait('awaiting-selection', message, recheck.idle);
  }
}
