/** One step of replacing machines that are too old. It keeps the bounds of a rollout, within a single set. */
import { dependable, type RolloutState, type SetState } from './rollout-state.ts';

export interface AgeStep {
  readonly size: number;
  /** How many of the oldest machines go with that size. */
  readonly take: number;
}

/** `aged` counts the available machines that are too old. */
export function planAgeStep(state: RolloutState, set: SetState, aged: number): AgeStep {
  if (!set.reported) return { size: set.size, take: 0 };
  const { replicas, surge, strategy, permit } = state;
  // Recreate has neither surge nor unavailability, so it goes one machine at a time.
  const minAvailable = strategy === 'Recreate' ? replicas - 1 : state.minAvailable;
  const take = Math.max(0, Math.min(aged, dependable(set) - minAvailable, permit?.allowance ?? aged));
  const kept = set.size - take;

  const wanted = replicas + Math.min(surge, aged - take);
  const allowed = permit?.maySurge === false ? Math.max(kept, replicas) : wanted;
  const room = Math.max(0, replicas + surge - Math.max(set.size, set.population));
  return { size: Math.min(wanted, allowed, kept + room), take };
}
