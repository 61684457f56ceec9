/** Replacing the machines that have reached the deployment's maximum age. A rollout comes first. */
import type { Machine } from '../../kube/kinds/machine.ts';
import { agesOutAt, maxAgeOf } from '../../kube/rules/max-age.ts';
import { oldestFirst } from '../../kube/rules/replication.ts';
import { showsRollout } from '../../kube/rules/rollout-status.ts';
import { dueIn, isAvailable } from '../machine-set/plan.ts';
import { settled, waiting } from '../runtime/outcome.ts';
import { retryDelay } from '../runtime/settings.ts';
import { isRollingOut } from './node-sweep.ts';
import { takeGrants } from './permit.ts';
import { planAgeStep } from './plan-max-age.ts';
import { newSetIn } from './rollout-state.ts';
import { type DeploymentScope, newSetOf, rolloutState } from './scope.ts';
import { resizeSparingly } from './surge.ts';
import { removeNamed } from './take-machines.ts';

export function appliesMaxAge(scope: DeploymentScope): boolean {
  const { deployment } = scope;
  if (maxAgeOf(deployment) === undefined || deployment.spec?.paused || !newSetOf(scope)) return false;
  return !isRollingOut(scope) && !showsRollout(deployment);
}

/** Oldest first. Machines that are not available are left to the health checks, which know when to hold still. */
function byExpiry(scope: DeploymentScope): { machine: Machine; at: number }[] {
  const maxAge = maxAgeOf(scope.deployment) ?? Number.POSITIVE_INFINITY;
  const newSet = newSetOf(scope);
  const isDue = newSet ? dueIn(newSet) : () => true;
  const serving = (scope.machines ?? []).filter((machine) => isAvailable(machine) && !isDue(machine));
  return serving.sort(oldestFirst).map((machine) => ({ machine, at: agesOutAt(machine, maxAge) }));
}

export function hasAgedMachines(scope: DeploymentScope): boolean {
  return byExpiry(scope).some(({ at }) => at <= scope.pass.clock.now());
}

export async function replaceAged(scope: DeploymentScope): Promise<void> {
  const now = scope.pass.clock.now();
  const state = rolloutState(scope);
  const set = newSetIn(state);
  if (!set) return;
  const expiries = byExpiry(scope);
  const cutoff = Math.min(now, scope.permit?.turnSince ?? now);
  const aged = expiries.filter(({ at }) => at <= cutoff).map(({ machine }) => machine.metadata.name);

  const { size, take } = planAgeStep(state, set, aged.length);
  const taken = aged.slice(0, take);
  await takeGrants(scope, taken);
  // One write names machines for one cause, so any surge that is left over goes in the next step.
  if (take > 0) await removeNamed(scope, set.name, Math.max(size, set.size - take), taken, 'max-age');
  else if (size !== set.size) await resizeSparingly(scope, set.name, size);

  const nextAt = Math.min(...expiries.map(({ at }) => at).filter((at) => at > now));
  if (Number.isFinite(nextAt)) scope.concerns.push({ ...settled, alarm: { name: 'max-age', at: nextAt } });
  if (aged.length === 0 || scope.permit?.hold) return;
  const next =
    set.available < set.size ? 'The next goes once a replacement has joined' : 'They are replaced oldest first';
  const message = `${aged.length} machines have reached the maximum age. ${next}.`;
  scope.concerns.push(waiting('max-age', message, now + retryDelay.long));
}
