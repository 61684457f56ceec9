/**
 * One step of a rollout. No step takes the number of machines above replicas + surge, or the available ones below the
 * minimum. Both promises rest on the sets' counts, so no step is taken while a set has yet to report.
 */
import { sum } from '../../kube/rules/replication.ts';
import {
  dependable,
  expendable,
  isEmpty,
  newSetIn,
  oldSetsIn,
  type RolloutState,
  type SetState,
  type Sizes,
} from './rollout-state.ts';

export function allReported({ sets }: RolloutState): boolean {
  return sets.every(({ reported }) => reported);
}

/** The most that the new set may have now. Machines being deleted use up surge until they are gone. */
export function surgedSize(state: RolloutState): number {
  const { replicas, surge, sets } = state;
  const room = replicas + surge - sum(sets, ({ size, population }) => Math.max(size, population));
  const present = newSetIn(state)?.size ?? 0;
  const unfilled = replicas - sum(oldSetsIn(state), (set) => set.size - replaceable(state, set));
  const allowed = state.permit?.maySurge === false ? Math.max(present, unfilled) : replicas;
  return Math.min(replicas, allowed, present + Math.max(0, room));
}

/** The unavailable machines that a rollout may take. One that waits for a budget leaves alone those that are starting. */
function replaceable({ permit }: RolloutState, set: SetState): number {
  return expendable(set) - (permit?.maySurge === false ? (set.starting ?? 0) : 0);
}

/** How far the old sets may shrink in all, if every machine of the new set that is not available were lost. */
export function roomToShrink(state: RolloutState): number {
  const newSet = newSetIn(state);
  const credit = newSet ? Math.min(dependable(newSet), state.replicas) : 0;
  return sum(oldSetsIn(state), ({ size }) => size) + credit - state.minAvailable;
}

/** Oldest set first: the machines that are not available anyway, then as many available ones as can be spared. */
export function shrinkOldSets(state: RolloutState): Map<string, number> {
  const old = oldSetsIn(state);
  const sizes = new Map<string, number>();
  const spend = (budget: number, offerOf: (set: SetState) => number): void => {
    let left = budget;
    for (const set of old) {
      const amount = Math.min(left, offerOf(set));
      if (amount <= 0) continue;
      sizes.set(set.name, (sizes.get(set.name) ?? set.size) - amount);
      left -= amount;
    }
  };
  const room = roomToShrink(state);
  const spare = room - sum(old, (set) => set.size - dependable(set));
  spend(room, (set) => replaceable(state, set));
  spend(Math.min(spare, state.permit?.allowance ?? spare), dependable);
  return sizes;
}

/** The old set with an unavailable machine that it would not give up by itself, once nothing else can move the rollout on. */
export function setInTheWay(state: RolloutState): SetState | undefined {
  const newSet = newSetIn(state);
  if (!newSet || !isAtRest(state) || state.permit?.maySurge === false || roomToShrink(state) <= 0) return undefined;
  const canGrow = state.strategy === 'InPlaceUpdate' ? newSet.size < state.replicas : surgedSize(state) > newSet.size;
  if (canGrow || shrinkOldSets({ ...state, permit: undefined }).size > 0) return undefined;
  return oldSetsIn(state).find((set) => dependable(set) < set.size);
}

/** No new machine is on its way, and none is being deleted. */
export function isAtRest(state: RolloutState): boolean {
  const isSteady = (set: SetState): boolean => set.population <= set.size && (!set.isNew || set.available >= set.size);
  return allReported(state) && state.sets.every(isSteady);
}

export function planRollingStep(state: RolloutState): Sizes {
  const newSet = newSetIn(state);
  if (!newSet || !allReported(state)) return new Map();
  // Growing adds nothing that is available, so it does not change how far the old sets may shrink in the same step.
  const sizes = shrinkOldSets(state);
  const size = surgedSize(state);
  return size === newSet.size ? sizes : new Map([[newSet.name, size], ...sizes]);
}

export function planRecreateStep(state: RolloutState): Sizes {
  const old = oldSetsIn(state);
  const sizes = new Map(old.filter(({ size }) => size > 0).map(({ name }) => [name, 0]));
  const newSet = newSetIn(state);
  const mayResize = newSet && newSet.size !== state.replicas && (newSet.size > state.replicas || old.every(isEmpty));
  return mayResize ? sizes.set(newSet.name, state.replicas) : sizes;
}
