/** What a deployment is waiting for, in the words that `millwright why` shows. */

import { second } from '../../kube/kinds/duration.ts';
import type { Reason } from '../../kube/reasons/table.ts';
import { sizeOf, sum } from '../../kube/rules/replication.ts';
import { describeProblems, problemsOf } from '../../kube/rules/validation.ts';
import type { Concern } from '../machine-set/scope.ts';
import { settled, waiting } from '../runtime/outcome.ts';
import { retryDelay } from '../runtime/settings.ts';
import { isAtRest } from './plan-rollout.ts';
import { hasBegun, isComplete, progressDeadline, progressingIs } from './progress.ts';
import { isEmpty, newSetIn, oldSetsIn, type RolloutState } from './rollout-state.ts';
import { type DeploymentScope, rolloutState } from './scope.ts';

/** The sets wake the deployment when they change, so the timer is only for the deadline and for rechecks. */
export function explainWait(scope: DeploymentScope): Concern {
  const state = rolloutState(scope);
  const now = scope.pass.clock.now();
  const soonAt = Math.min(scope.recheckAt, scope.tidyAt);
  const hold = scope.permit?.hold;
  if (hold?.kind === 'failed') return hold;
  if (hold?.kind === 'waiting' && (!hasBegun(scope) || isAtRest(state)))
    return { ...hold, wakeAt: Math.min(hold.wakeAt, soonAt) };
  if (isComplete(scope) && !Number.isFinite(scope.recheckAt)) {
    const message =
      'The names of replaced machines are kept for two minutes, in case the autoscaler asks for them too.';
    return Number.isFinite(soonAt) ? waiting('autoscaler-request', message, soonAt) : settled;
  }

  const deadline = progressDeadline(scope);
  const wakeAt = Math.min(soonAt, now + retryDelay.long, (deadline ?? Number.POSITIVE_INFINITY) + second);
  // The cause of a halt, or of replacing machines by age, says more than that machines are awaited.
  const cause = scope.concerns.find(
    (each) => each.kind === 'waiting' && ['rollout-halted', 'max-age'].includes(each.reason),
  );
  if (cause?.kind === 'waiting') return { ...cause, wakeAt };
  const overdue = progressingIs(scope, 'ProgressDeadlineExceeded') ? 'The progress deadline has passed. ' : '';
  const [reason, message] = blameInvalidSet(scope) ?? describe(state, scope.deployment.spec?.paused ?? false);
  return waiting(reason, overdue + message, wakeAt, deadline);
}

type Wait = [reason: Reason, message: string];

/** Such a set acts on no new size, so waiting for its machines would be in vain. */
function blameInvalidSet({ sets }: DeploymentScope): Wait | undefined {
  const invalid = sets.find((set) => (set.status?.replicas ?? 0) !== sizeOf(set) && problemsOf(set).length > 0);
  if (!invalid) return undefined;
  const fault = describeProblems(problemsOf(invalid));
  return ['invalid', `MachineSet ${invalid.metadata.name} is left alone until this is corrected: ${fault}`];
}

function describe(state: RolloutState, paused: boolean): Wait {
  const { replicas, strategy, sets } = state;
  const newSet = newSetIn(state);
  const old = oldSetsIn(state).filter((set) => !isEmpty(set));
  if (paused && (!newSet || old.length > 0))
    return ['paused', 'The rollout is paused, and goes on when spec.paused is unset.'];

  if (old.length === 0) {
    if (!newSet) return ['set-pending', 'The MachineSet for the template has yet to be created.'];
    if (newSet.population > replicas)
      return ['machines-terminating', 'Machines beyond the replica count are being drained and deleted.'];
    return ['machines-pending', `Not all ${replicas} machines of MachineSet ${newSet.name} are available yet.`];
  }

  const names = old.map(({ name }) => name).join(', ');
  if (strategy === 'Recreate') {
    return ['rollout', `New machines are created once those of MachineSet ${names} have been drained and deleted.`];
  }
  if (!newSet) return ['set-pending', `The rollout begins once MachineSet ${names} has acted on its latest change.`];
  const draining = sum(old, ({ population, size }) => Math.max(0, population - size));
  const joining = Math.max(0, newSet.size - newSet.available);
  const waits = [joining > 0 && 'new machines become available', draining > 0 && 'old ones are drained and deleted'];
  const silent = sets.find(({ reported }) => !reported);
  const otherwise = silent ? `${silent.name} has acted on its latest change` : 'more machines become available';
  const next = waits.filter(Boolean).join(' or ') || otherwise;
  return ['rollout', `Rolling out from MachineSet ${names} to ${newSet.name}. It goes on when ${next}.`];
}
