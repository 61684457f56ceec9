/** One step of an in-place update. Something outside updates each selected Node, and reports through a label. */

import { minute, second } from '../../kube/kinds/duration.ts';
import { Label } from '../../kube/kinds/wire-keys.ts';
import { phaseOf } from '../../kube/rules/machine-state.ts';
import { labelOf, setLabel } from '../../kube/rules/metadata.ts';
import { isFailed } from '../../kube/rules/preservation.ts';
import { isActive, isManualInPlace, isObserved, sizeOf } from '../../kube/rules/replication.ts';
import { inBatch } from '../machine-set/batch.ts';
import { dueIn, isInTransit } from '../machine-set/plan.ts';
import { waiting } from '../runtime/outcome.ts';
import { isSelected } from './node-marks.ts';
import { isCleared, markNodes } from './node-sweep.ts';
import { editNode, type Member, readFleet, setNameOf } from './owned-machines.ts';
import { isUpdated, moveMachine, settleArrivals } from './ownership-transfer.ts';
import { checkedAgainst, nodesToSelect, planInPlaceSizes } from './plan-in-place.ts';
import { resize, resizeAll } from './resize.ts';
import type { Standing } from './rollout-state.ts';
import { type DeploymentScope, editSet, newSetOf, oldSetsOf, recheckIn, standingIn } from './scope.ts';

const recheck = { updating: 5 * second, idle: minute };

export async function updateInPlace(scope: DeploymentScope): Promise<void> {
  if (await isCleared(scope)) return resizeAll(scope, planInPlaceSizes(standingIn(scope)));

  // An old set would otherwise replace each machine that moves out of it.
  for (const { metadata } of oldSetsOf(scope).filter(isActive)) {
    await editSet(scope, metadata.name, (draft) => setLabel(draft, Label.scaleUpDisabled, 'true'));
  }
  const fleet = await readFleet(scope);
  await settle(scope, fleet);
  await markNodes(scope, fleet);

  const sizes = planInPlaceSizes(standingAmong(scope, fleet));
  if (sizes.size > 0) return resizeAll(scope, sizes);
  if (await moveUpdated(scope, fleet)) return settle(scope, fleet);
  if (!isManualInPlace(scope.deployment)) await selectNodes(scope, fleet);
  reportWait(scope, fleet);
}

async function settle(scope: DeploymentScope, fleet: readonly Member[]): Promise<void> {
  await settleArrivals(scope, fleet);
  // A set that has yet to report may be in the middle of making its machines.
  for (const set of oldSetsOf(scope).filter(isObserved)) {
    const remaining = fleet.filter((member) => setNameOf(member) === set.metadata.name).length;
    if (remaining < sizeOf(set)) await resize(scope, set.metadata.name, remaining);
  }
}

/**
 * A selected machine says `Running` until its Node is drained. Those of old sets are counted apart, as busy, but a set
 * that has become new again may have some too.
 */
function standingAmong(scope: DeploymentScope, fleet: readonly Member[]): Standing {
  const running = fleet.filter(({ machine }) => phaseOf(machine) === 'Running');
  return checkedAgainst(
    standingIn(scope),
    ({ name, isNew }) => running.filter((each) => setNameOf(each) === name && !(isNew && isSelected(each.node))).length,
  );
}

/** Oldest set first, then by name. */
function oldMembers(scope: DeploymentScope, fleet: readonly Member[]): Member[] {
  return oldSetsOf(scope).flatMap(({ metadata }) => fleet.filter((member) => setNameOf(member) === metadata.name));
}

/** Says whether there was any machine to move. */
async function moveUpdated(scope: DeploymentScope, fleet: readonly Member[]): Promise<boolean> {
  const newSet = newSetOf(scope);
  if (!newSet || sizeOf(newSet) >= sizeOf(scope.deployment)) return false;
  const moves = oldSetsOf(scope).flatMap((from) =>
    fleet
      .filter((member) => setNameOf(member) === from.metadata.name && isUpdated(member) && !isInTransit(member.machine))
      // Only its present set has been told that the autoscaler wants a machine gone.
      .filter(({ machine }) => !dueIn(from)(machine))
      .map((member) => ({ member, from })),
  );
  const { errors } = await inBatch(scope.pass, moves, ({ member, from }) => moveMachine(scope, member, from, newSet));
  if (errors[0]) throw errors[0];
  if (moves.length > 0) recheckIn(scope, recheck.updating);
  return moves.length > 0;
}

async function selectNodes(scope: DeploymentScope, fleet: readonly Member[]): Promise<void> {
  const old = oldMembers(scope, fleet);
  const candidates = old.filter(
    ({ machine, node }) => node && labelOf(node, Label.candidateForUpdate) && !isSelected(node) && !isFailed(machine),
  );
  const count = nodesToSelect(standingAmong(scope, fleet), old.filter(({ node }) => isSelected(node)).length);
  const { errors } = await inBatch(scope.pass, candidates.slice(0, count), async (member) => {
    await editNode(scope.pass, member, (draft) => setLabel(draft, Label.selectedForUpdate, 'true'));
    await scope.pass.remember(member.machine, 'Its Node was selected for an in-place update.');
  });
  if (errors[0]) throw errors[0];
}

function reportWait(scope: DeploymentScope, fleet: readonly Member[]): void {
  const old = oldMembers(scope, fleet);
  const busy = old.filter(({ node }) => isSelected(node));
  const stuck = busy.filter(({ machine }) => phaseOf(machine) === 'InPlaceUpdateFailed');
  const wait = (reason: string, message: string, ms: number): void => {
    scope.concerns.push(waiting(reason, message, scope.pass.clock.now() + ms));
  };
  const names = (members: readonly Member[]): string =>
    members
      .slice(0, 3)
      .map(({ node }) => node?.metadata.name)
      .join(', ') + (members.length > 3 ? ' and others' : '');

  if (stuck.length > 0) {
    const message = `The in-place update of Node ${names(stuck)} failed. It holds up the rollout until the updater reports success or the machine is deleted.`;
    wait('in-place-failed', message, stuck.length < busy.length ? recheck.updating : recheck.idle);
  } else if (busy.length > 0) {
    const message = `Node ${names(busy)} is selected for an in-place update. Its machine moves to the new set once the updater reports success.`;
    wait('in-place-update', message, recheck.updating);
  } else if (old.length > 0 && isManualInPlace(scope.deployment)) {
    const message = `${old.length} machines await an in-place update. Start one by labelling its Node ${Label.selectedForUpdate}.`;
    wait('awaiting-selection', message, recheck.idle);
  }
}
