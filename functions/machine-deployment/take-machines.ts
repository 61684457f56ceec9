/** Carrying out a rollout step, which may take machines of old sets out of service. */
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { addRemovals, type RemovalDetail } from '../../kube/rules/removal-requests.ts';
import { sizeOf } from '../../kube/rules/replication.ts';
import { isAvailable } from '../machine-set/plan.ts';
import { nameOfSlot, type Slot } from '../machine-set/scale-down-order.ts';
import { takeGrants } from './permit.ts';
import { setInTheWay } from './plan-rollout.ts';
import { resize } from './resize.ts';
import { remainingSlots, type Sizes } from './rollout-state.ts';
import { type DeploymentScope, oldSetsOf, rolloutState } from './scope.ts';
import { givesUpSurge, takeBackSurge } from './surge.ts';

/** The set chooses among its available machines, except under a budget, where it is told those that were granted. */
export async function applyStep(scope: DeploymentScope, sizes: Sizes): Promise<void> {
  if (sizes.size === 0) return removeObstruction(scope);
  for (const [name, size] of sizes) {
    if (givesUpSurge(scope, name, size)) {
      await takeBackSurge(scope, size);
      continue;
    }
    const set = scope.machines && oldSetsOf(scope).find(({ metadata }) => metadata.name === name);
    const slots = set ? slotsIn(scope, set) : [];
    const taken = slots.slice(0, Math.max(0, slots.length - size));
    await takeGrants(scope, taken.filter(isAvailable).map(nameOfSlot));
    // An unavailable one is always named. Were it to recover or be preserved first, the set would take another.
    const named = scope.permit ? taken : taken.filter((slot) => !isAvailable(slot));
    await removeNamed(scope, name, size, named.map(nameOfSlot), 'rollout');
  }
}

/** The names and the size go into one write, or the set would replace a machine or choose another. */
export function removeNamed(
  scope: DeploymentScope,
  setName: string,
  size: number,
  names: readonly string[],
  cause: RemovalDetail['cause'],
): Promise<void> {
  return resize(scope, setName, size, (draft) => {
    if (names.length > 0) addRemovals(draft, names, { cause, at: scope.pass.clock.now() });
  });
}

/**
 * An unavailable machine that is preserved, or has a high priority, would outlast the available ones of its set. It is
 * kept for as long as the rollout can do without its slot, and then goes by name.
 */
async function removeObstruction(scope: DeploymentScope): Promise<void> {
  const name = setInTheWay(rolloutState(scope))?.name;
  const set = scope.sets.find(({ metadata }) => metadata.name === name);
  const slot = set && slotsIn(scope, set).find((each) => !isAvailable(each));
  if (set && slot) await removeNamed(scope, set.metadata.name, sizeOf(set) - 1, [nameOfSlot(slot)], 'rollout');
}

function slotsIn({ pass, machines = [] }: DeploymentScope, set: MachineSet): Slot[] {
  return remainingSlots(set, machines, pass.clock.now());
}
