/** Carrying out a rollout step, which may take machines of old sets out of service. */
import type { Machine } from '../../kube/kinds/machine.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { isPreserved } from '../../kube/rules/preservation.ts';
import { addRemovals, type RemovalDetail } from '../../kube/rules/removal-requests.ts';
import { isActive, oldestFirst, sizeOf } from '../../kube/rules/replication.ts';
import { isAvailable } from '../machine-set/plan.ts';
import { isPending, priorityOf, type Slot } from '../machine-set/scale-down-order.ts';
import { listMachines } from './owned-machines.ts';
import { takeGrants } from './permit.ts';
import { setInTheWay } from './plan-rollout.ts';
import { resize } from './resize.ts';
import { remainingSlots, type Sizes } from './rollout-state.ts';
import { type DeploymentScope, newSetOf, oldSetsOf, rolloutState } from './scope.ts';

const nameOf = (slot: Slot): string => (isPending(slot) ? slot.machine : slot.metadata.name);

/** Under a budget, the set is told the very machines that were granted. Otherwise it chooses for itself. */
export async function applyStep(scope: DeploymentScope, sizes: Sizes): Promise<void> {
  if (sizes.size === 0) return removeObstruction(scope);
  for (const [name, size] of sizes) {
    if (await takeBackSurge(scope, name, size)) continue;
    const set = scope.permit && oldSetsOf(scope).find(({ metadata }) => metadata.name === name);
    const slots = set ? slotsIn(scope, set) : [];
    const taken = slots.slice(0, Math.max(0, slots.length - size));
    await takeGrants(scope, taken.filter(isAvailable).map(nameOf));
    // An unavailable one is named too: were it to recover first, the set would take another, which has no grant.
    await removeNamed(scope, name, size, taken.map(nameOf), 'rollout');
  }
}

/** Surge that is no longer wanted goes youngest first. The set would take its oldest machine, which has no grant. */
async function takeBackSurge(scope: DeploymentScope, name: string, size: number): Promise<boolean> {
  const set = newSetOf(scope);
  if (set?.metadata.name !== name || size >= sizeOf(set) || oldSetsOf(scope).some(isActive)) return false;
  scope.machines ??= await listMachines(scope);
  const slots = slotsIn(scope, set);
  const now = scope.pass.clock.now();
  const keptFor = (machine: Machine): number =>
    isPreserved(machine, now) ? Number.MAX_SAFE_INTEGER : priorityOf(machine);
  const serving = slots.filter((slot): slot is Machine => isAvailable(slot));
  const idle = slots.filter((slot) => !isAvailable(slot) && (isPending(slot) || !isPreserved(slot, now)));
  const order = [...idle, ...serving.sort((a, b) => keptFor(a) - keptFor(b) || oldestFirst(b, a))];
  await removeNamed(scope, name, size, order.slice(0, Math.max(0, slots.length - size)).map(nameOf), 'max-age');
  return true;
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
