/** The arithmetic of an in-place update, in which machines move between sets instead of being replaced. */
import { sum } from '../../kube/rules/replication.ts';
import { allReported, roomToShrink, shrinkOldSets, surgedSize } from './plan-rollout.ts';
import { dependable, newShare, oldShares, type Share, type Sizes, type Standing } from './rollout-state.ts';

/** Believes no set to have more machines available than a look at the machines themselves has just found. */
export function checkedAgainst(standing: Standing, found: (set: Share) => number): Standing {
  const sets = standing.sets.map((set) => ({ ...set, available: Math.min(set.available, found(set)) }));
  return { ...standing, sets };
}

/** Resizing that needs no machine to move. While it is empty, machines are moved and selected. */
export function planInPlaceSizes(standing: Standing): Sizes {
  const { replicas, minAvailable } = standing;
  const newSet = newShare(standing);
  if (!newSet) return new Map();
  // Surge has made the old machines that are left redundant, but only once their successors are available.
  if (newSet.size === replicas) return allReported(standing) ? shrinkOldSets(standing) : new Map();

  const oldSizes = sum(oldShares(standing), ({ size, population, cannotShrink }) =>
    cannotShrink ? Math.max(size, population) : size,
  );
  const total = newSet.size + oldSizes;
  if (newSet.size > replicas) return new Map([[newSet.name, replicas]]);
  // A set that has been shrunk and has yet to report may still have all its machines.
  if (!allReported(standing)) return new Map();
  if (total < replicas) return new Map([[newSet.name, replicas - oldSizes]]);
  // Only surge lets such a rollout begin. A set that is reused, or that has been scaled, may not have got any.
  const size = total <= minAvailable ? surgedSize(standing) : newSet.size;
  return size === newSet.size ? new Map() : new Map([[newSet.name, size]]);
}

/** How many more Nodes may be handed to the updater, while `busy` already are. */
export function nodesToSelect(standing: Standing, busy: number): number {
  if (!allReported(standing) || roomToShrink(standing) <= busy) return 0;
  const spare = sum(standing.sets, dependable) - standing.minAvailable;
  const needed = standing.replicas - (newShare(standing)?.size ?? 0);
  return Math.max(0, Math.min(spare, needed) - busy);
}
