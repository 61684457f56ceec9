/** Following a change of `spec.replicas`, at rest or in mid-rollout. */
import { sum } from '../../kube/rules/replication.ts';
import {
  dependable,
  expendable,
  isEmpty,
  newSetIn,
  type RolloutState,
  type SetState,
  type Sizes,
  standing,
} from './rollout-state.ts';

/**
 * Undefined unless the sets were sized for another number of replicas. Otherwise it names every active set, even one
 * that keeps its size, so that all of them record the new number. While growth has to wait, the others are left out.
 */
export function planScaling(state: RolloutState, paused: boolean): Sizes | undefined {
  const sizes = rescale(state, paused);
  return sizes && withinSurge(state, sizes);
}

/** Machines that another set has yet to delete still serve, so growth that waits for them withholds no capacity. */
function withinSurge({ sets, replicas, surge }: RolloutState, sizes: Sizes): Sizes {
  const grown = sets.find(({ name, size }) => (sizes.get(name) ?? 0) > size);
  if (!grown) return sizes;
  const others = sets.filter((set) => set !== grown);
  if (others.some(({ reported }) => !reported)) return new Map();
  const most = replicas + surge - sum(others, standing);
  if (!others.some(({ cannotShrink }) => cannotShrink) || (sizes.get(grown.name) ?? 0) <= most) return sizes;
  return new Map(most > grown.size ? [[grown.name, most]] : []);
}

function rescale(state: RolloutState, paused: boolean): Sizes | undefined {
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
  // So may the maximum age, which takes a machine before it makes the next if there is no surge.
  const isReplacing = only.population > 0 && only.sizedFor === replicas;
  const offSize = only.size !== replicas && alone && (paused || (only.size === 0 && !isReplacing));
  return rescaled || offSize ? new Map([[only.name, replicas + (only.ageSurge ?? 0)]]) : undefined;
}

function rescaleSeveral(state: RolloutState, active: readonly SetState[]): Sizes {
  const { replicas, surge, strategy } = state;
  const newSet = newSetIn(state);
  const sizes = new Map(active.map(({ name, size }) => [name, size]));
  const isSaturated = newSet?.size === replicas && newSet.sizedFor === replicas && newSet.available === replicas;
  // Under a budget, old machines that have become redundant still need their grants.
  if (isSaturated && replicas > 0 && !state.permit) {
    return new Map(active.map(({ name, isNew }) => [name, isNew ? replicas : 0]));
  }
  if (strategy !== 'RollingUpdate' && !state.permit) return sizes;

  const total = sum(active, ({ size }) => size);
  // Under a budget the next step may be a long time coming, so surge must not swallow a change of replicas.
  const fall = Math.min(...active.map(({ sizedFor = replicas }) => sizedFor - replicas));
  const wanted = state.permit ? Math.min(Math.max(replicas, total - fall), replicas + surge) : replicas + surge;
  const allowed = replicas === 0 ? 0 : wanted;
  const delta = allowed - total;
  if (delta < 0) return shrinkInProportion(state, active, allowed);
  // A halted set tries one machine at a time, so it would give no capacity.
  const working = newSet?.isHalted ? active.findLast((set) => !set.isNew && set.available > 0) : undefined;
  const grown = working ?? newSet;
  // Machines being deleted use up surge, but never hold back capacity that was asked for.
  const room = replicas + surge - sum(state.sets, ({ size, population }) => Math.max(size, population));
  const growth = Math.min(delta, Math.max(0, room, replicas - total));
  if (grown?.size) sizes.set(grown.name, Math.min(replicas, grown.size + growth));
  return sizes;
}

/** In proportion, as far as that takes no available machine that is needed while an unavailable one could go instead. */
function shrinkInProportion(state: RolloutState, active: readonly SetState[], allowed: number): Sizes {
  const largestFirst = active.toSorted((a, b) => b.size - a.size);
  const population = sum(state.sets, (set) => set.population);
  const sizes = new Map(active.map(({ name, size }) => [name, size]));
  let excess = sum(active, ({ size }) => size) - allowed;
  let spare = Math.max(0, sum(active, dependable) - state.minAvailable);

  const cut = (set: SetState, wanted: number, { atAnyCost = false } = {}): void => {
    const before = sizes.get(set.name) ?? 0;
    const free = Math.max(0, expendable(set) - (set.size - before));
    const amount = Math.max(0, Math.min(wanted, excess, before, atAnyCost ? before : free + spare));
    sizes.set(set.name, before - amount);
    excess -= amount;
    spare -= Math.max(0, amount - free);
  };
  for (const set of largestFirst) {
    const allowedBefore = set.sizedForWithSurge || population || 1;
    cut(set, set.size - Math.round((set.size * allowed) / allowedBefore));
  }
  for (const set of largestFirst) cut(set, excess);
  for (const set of largestFirst) cut(set, excess, { atAnyCost: true });
  return sizes;
}
