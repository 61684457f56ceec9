/** Carrying out a rollout step, which may take machines of old sets out of service. */
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { addRemovals, type RemovalDetail } from '../../kube/rules/removal-requests.ts';
import { sizeOf } from '../../kube/rules/replication.ts';
import { isAvailable } from '../machine-set/plan.ts';
import { isPending, type Slot } from '../machine-set/scale-down-order.ts';
import { takeGrants } from './permit.ts';
import { setInTheWay } from './plan-rollout.ts';
import { resize } from './resize.ts';
import { remainingSlots, type Sizes } from './rollout-state.ts';
import { type DeploymentScope, oldSetsOf, rolloutState } from './scope.ts';

const nameOf = (slot: Slot): string => (isPending(slot) ? slot.machine : slot.metadata.name);

/** Under a budget, the set is told the very machines that were granted. Otherwise it chooses for itself. */
export async function applyStep(scope: DeploymentScope, sizes: Sizes): Promise<void> {
  if (sizes.size === 0) return removeObstruction(scope);
  for (const [name, size] of sizes) {
    const set = scope.permit && oldSetsOf(scope).find(({ metadata }) => metadata.name === name);
    const slots = set ? slotsIn(scope, set) : [];
    const taken = slots
      .slice(0, Math.max(0, slots.length - size))
      .filter(isAvailable)
      .map(nameOf);
    await takeGrants(scope, taken);
    await removeNamed(scope, name, size, taken, 'rollout');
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
  if (set && slot) await removeNamed(scope, set.metadata.name, sizeOf(set) - 1, [nameOf(slot)], 'rollout');
}

function slotsIn({ pass, machines = [] }: DeploymentScope, set: MachineSet): Slot[] {
  return remainingSlots(set, machines, pass.clock.now());
}
