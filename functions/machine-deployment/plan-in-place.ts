/** The arithmetic of an in-place update, in which machines move between sets instead of being replaced. */
import { sum } from '../../kube/rules/replication.ts';
import { allReported, roomToShrink, shrinkOldSets, surgedSize } from './plan-rollout.ts';
import {
  dependable,
  newSetIn,
  oldSetsIn,
  type RolloutState,
  type SetState,
  type Sizes,
  standing,
} from './rollout-state.ts';

/** Believes no set to have more machines available than a look at the machines themselves has just found. */
export function checkedAgainst(state: RolloutState, found: (set: SetState) => number): RolloutState {
  const sets = state.sets.map((set) => ({ ...set, available: Math.min(set.available, found(set)) }));
  return { ...state, sets };
}

/** Resizing that needs no machine to move. While it is empty, machines are moved and selected. */
export function planInPlaceSizes(state: RolloutState): Sizes {
  const { replicas, minAvailable } = state;
  const newSet = newSetIn(state);
  if (!newSet) return new Map();
  // Surge has made the old machines that are left redundant, but only once their successors are available.
  if (newSet.size === replicas) return allReported(state) ? shrinkOldSets(state) : new Map();

  const oldSizes = sum(oldSetsIn(state), standing);
  const total = newSet.size + oldSizes;
  if (newSet.size > replicas) return new Map([[newSet.name, replicas]]);
  // A set that has been shrunk and has yet to report may still have all its machines.
  if (!allReported(state)) return new Map();
  if (total < replicas) return new Map([[newSet.name, replicas - oldSizes]]);
  // Only surge lets such a rollout begin. A set that is reused, or that has been scaled, may not have got any.
  const size = total <= minAvailable ? surgedSize(state) : newSet.size;
  return size === newSet.size ? new Map() : new Map([[newSet.name, size]]);
}

/** How many more Nodes may be handed to the updater, while `busy` already are. */
export function nodesToSelect(state: RolloutState, busy: number): number {
  if (!allReported(state) || roomToShrink(state) <= busy) return 0;
  const spare = sum(state.sets, dependable) - state.minAvailable;
  const needed = state.replicas - (newSetIn(state)?.size ?? 0);
  return Math.max(0, Math.min(Math.min(spare, needed) - busy, state.permit?.allowance ?? needed));
}
