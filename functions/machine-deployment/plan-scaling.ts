/** Following a change of `spec.replicas`, at rest or in mid-rollout. */
import { sum } from '../../kube/rules/replication.ts';
import { isEmpty, newSetIn, type RolloutState, type SetState, type Sizes } from './rollout-state.ts';

/**
 * Undefined unless the sets were sized for another number of replicas. Otherwise it names every active set, even one
 * that keeps its size, so that all of them record the new number.
 */
export function planScaling(state: RolloutState, paused: boolean): Sizes | undefined {
  const { sets, replicas } = state;
  const newSet = newSetIn(state);
  if (!newSet && !paused) return undefined;
  const active = sets.filter(({ size }) => size > 0);
  const rescaled = active.some(({ sizedFor }) => sizedFor !== undefined && sizedFor !== replicas);

  if (active.length > 1) return rescaled ? rescaleSeveral(state, active) : undefined;
  const only = active[0] ?? newSet ?? sets.at(-1);
  if (!only) return undefined;
  // A rollout may leave no set active for a while. Filling the new one then would ignore the machines still draining.
  const alone = sets.every((set) => set === only || isEmpty(set));
  const offSize = only.size !== replicas && alone && (paused || only.size === 0);
  return rescaled || offSize ? new Map([[only.name, replicas]]) : undefined;
}

function rescaleSeveral(state: RolloutState, active: readonly SetState[]): Sizes {
  const { replicas, surge, strategy } = state;
  const newSet = newSetIn(state);
  const sizes = new Map(active.map(({ name, size }) => [name, size]));
  if (newSet?.size === replicas && newSet.sizedFor === replicas && newSet.available === replicas && replicas > 0) {
    return new Map(active.map(({ name, isNew }) => [name, isNew ? replicas : 0]));
  }
  if (strategy !== 'RollingUpdate') return sizes;

  const allowed = replicas === 0 ? 0 : replicas + surge;
  const delta = allowed - sum(active, ({ size }) => size);
  if (delta < 0) return shrinkInProportion(state, active, allowed);
  if (newSet?.size) sizes.set(newSet.name, Math.min(replicas, newSet.size + delta));
  return sizes;
}

function shrinkInProportion({ sets }: RolloutState, active: readonly SetState[], allowed: number): Sizes {
  const largestFirst = active.toSorted((a, b) => b.size - a.size);
  const population = sum(sets, (set) => set.population);
  let excess = sum(active, ({ size }) => size) - allowed;
  const sizes = new Map<string, number>();
  const cut = ({ name, size }: SetState, wanted: number): void => {
    const before = sizes.get(name) ?? size;
    const amount = Math.max(0, Math.min(wanted, excess, before));
    sizes.set(name, before - amount);
    excess -= amount;
  };
  for (const set of largestFirst) {
    const allowedBefore = set.sizedForWithSurge || population || 1;
    cut(set, set.size - Math.round((set.size * allowed) / allowedBefore));
  }
  for (const set of largestFirst) cut(set, excess);
  return sizes;
}
