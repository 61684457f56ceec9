/**
 * Giving back what a set has beyond its replicas once no machine needs replacing any more. Left to choose, the set would
 * take its oldest machine, or one that is only silent, and neither has a grant.
 */
import type { Machine } from '../../kube/kinds/machine.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { Annotation } from '../../kube/kinds/wire-keys.ts';
import { phaseOf } from '../../kube/rules/machine-state.ts';
import { isPreserved } from '../../kube/rules/preservation.ts';
import { addRemovals } from '../../kube/rules/removal-requests.ts';
import { integerAnnotation, isActive, oldestFirst, sizeOf } from '../../kube/rules/replication.ts';
import { isAvailable } from '../machine-set/plan.ts';
import { isPending, nameOfSlot, priorityOf, type Slot } from '../machine-set/scale-down-order.ts';
import { listMachines } from './owned-machines.ts';
import { resize } from './resize.ts';
import { remainingSlots } from './rollout-state.ts';
import { type DeploymentScope, newSetOf, oldSetsOf } from './scope.ts';

/** How much of a shrinking to this size is surge. The rest is a fall in replicas, for which the set chooses. */
function surgeGivenUp({ deployment }: DeploymentScope, set: MachineSet, size: number): number {
  const held = sizeOf(set) - (integerAnnotation(set, Annotation.desiredReplicas) ?? sizeOf(set));
  return Math.min(held - Math.max(0, size - sizeOf(deployment)), sizeOf(set) - size);
}

export function givesUpSurge(scope: DeploymentScope, name: string, size: number): boolean {
  const set = newSetOf(scope);
  return set?.metadata.name === name && !oldSetsOf(scope).some(isActive) && surgeGivenUp(scope, set, size) > 0;
}

/** Machines that do not serve come first, then the youngest. While one is unhealthy, all that had joined are needed. */
function inOrderOfReturn(slots: readonly Slot[], now: number): Slot[] {
  const isUnhealthy = (slot: Slot): boolean => !isPending(slot) && phaseOf(slot) === 'Unknown';
  const isKept = (slot: Slot): boolean => !isPending(slot) && isPreserved(slot, now);
  const idle = slots.filter((slot) => !isAvailable(slot) && !isUnhealthy(slot) && !isKept(slot));
  if (slots.some(isUnhealthy)) return idle;
  const worth = (machine: Machine): number => (isKept(machine) ? Number.MAX_SAFE_INTEGER : priorityOf(machine));
  const serving = slots.filter((slot): slot is Machine => isAvailable(slot));
  return [...idle, ...serving.sort((a, b) => worth(a) - worth(b) || oldestFirst(b, a))];
}

/** The set stays above the size by as many machines as cannot be spared yet. */
export async function takeBackSurge(scope: DeploymentScope, size: number): Promise<void> {
  const set = newSetOf(scope);
  if (!set) return;
  scope.machines ??= await listMachines(scope);
  const now = scope.pass.clock.now();
  const slots = remainingSlots(set, scope.machines, now);
  const wanted = Math.max(0, Math.min(surgeGivenUp(scope, set, size), slots.length - size));
  const names = inOrderOfReturn(slots, now).slice(0, wanted).map(nameOfSlot);
  await resize(scope, set.metadata.name, size + wanted - names.length, (draft) => {
    if (names.length > 0) addRemovals(draft, names, { cause: 'surge', at: now });
  });
}

/** As `resize`, for a set that may hold such surge. */
export function resizeSparingly(scope: DeploymentScope, name: string, size: number): Promise<void> {
  return givesUpSurge(scope, name, size) ? takeBackSurge(scope, size) : resize(scope, name, size);
}
