/**
 * One step of a rollout. No step takes the number of machines above replicas + surge, or the available ones below the
 * minimum. Both promises rest on the sets' counts, so no step is taken while a set has yet to report.
 */
import { sum } from '../../kube/rules/replication.ts';
import { dependable, isEmpty, newShare, oldShares, type Share, type Sizes, type Standing } from './rollout-state.ts';

export function allReported({ sets }: Standing): boolean {
  return sets.every(({ reported }) => reported);
}

/** The most that the new set may have now. Machines being deleted use up surge until they are gone. */
export function surgedSize(standing: Standing): number {
  const { replicas, surge, sets } = standing;
  const room = replicas + surge - sum(sets, ({ size, population }) => Math.max(size, population));
  return Math.min(replicas, (newShare(standing)?.size ?? 0) + Math.max(0, room));
}

/** How far the old sets may shrink in all, if every machine of the new set that is not available were lost. */
export function roomToShrink(standing: Standing): number {
  const newSet = newShare(standing);
  const credit = newSet ? Math.min(dependable(newSet), standing.replicas) : 0;
  return sum(oldShares(standing), ({ size }) => size) + credit - standing.minAvailable;
}

/** Oldest set first: the machines that are not available anyway, then as many available ones as can be spared. */
export function shrinkOldSets(standing: Standing): Map<string, number> {
  const old = oldShares(standing);
  const sizes = new Map<string, number>();
  const spend = (budget: number, offerOf: (set: Share) => number): void => {
    let left = budget;
    for (const set of old) {
      const amount = Math.min(left, offerOf(set));
      if (amount <= 0) continue;
      sizes.set(set.name, (sizes.get(set.name) ?? set.size) - amount);
      left -= amount;
    }
  };
  const room = roomToShrink(standing);
  const unavailable = (set: Share): number => set.size - dependable(set);
  spend(room, unavailable);
  spend(room - sum(old, unavailable), dependable);
  return sizes;
}

export function planRollingStep(standing: Standing): Sizes {
  const newSet = newShare(standing);
  if (!newSet || !allReported(standing)) return new Map();
  // Growing adds nothing that is available, so it does not change how far the old sets may shrink in the same step.
  const sizes = shrinkOldSets(standing);
  const size = surgedSize(standing);
  return size === newSet.size ? sizes : new Map([[newSet.name, size], ...sizes]);
}

export function planRecreateStep(standing: Standing): Sizes {
  const old = oldShares(standing);
  const sizes = new Map(old.filter(({ size }) => size > 0).map(({ name }) => [name, 0]));
  const newSet = newShare(standing);
  const mayResize =
    newSet && newSet.size !== standing.replicas && (newSet.size > standing.replicas || old.every(isEmpty));
  return mayResize ? sizes.set(newSet.name, standing.replicas) : sizes;
}
