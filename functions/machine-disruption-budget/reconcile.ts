/**
 * One pass over a MachineDisruptionBudget. Deployments take their grants themselves; this keeps the status current,
 * passes the turn on, and sets the timer for the next window.
 */
import { MachineDeployments, MachineDisruptionBudgets } from '../../kube/kinds/resources.ts';
import { formatTime } from '../../kube/kinds/time.ts';
import { keyFor } from '../../kube/rules/key.ts';
import type { Outcome } from '../../queue/ports.ts';
import type { Concern } from '../machine-set/scope.ts';
import { gone, settled, soonest, waiting } from '../runtime/outcome.ts';
import type { Pass, Reconcile } from '../runtime/pass.ts';
import { type BudgetState, budgetStateOf } from './budget-state.ts';
import { deploymentStateOf } from './deployment-state.ts';
import { planTurns } from './plan-turns.ts';
import { listBudgets, noteBudgets, readSnapshot } from './read.ts';
import { statusOf, writeStatus } from './status.ts';

export const reconcileMachineDisruptionBudget: Reconcile = async (pass) => {
  const { control } = pass.cluster;
  const own = await control.get(MachineDisruptionBudgets, { namespace: pass.key.scope, name: pass.key.name });
  const budgets = await listBudgets(pass);
  await noteBudgets(pass, budgets);
  // A budget that has gone, or selects others now, may have been all that a deployment was waiting for.
  if (!own || own.status?.observedGeneration !== own.metadata.generation) {
    const all = await control.list(MachineDeployments, { namespace: pass.key.scope, metadataOnly: true });
    for (const { metadata } of all) await pass.wake(keyFor('MachineDeployment', pass.key.scope, metadata.name));
  }
  if (!own) {
    // The first pass of a budget that takes this one's place may have been overwritten just now.
    await noteBudgets(pass, await listBudgets(pass));
    return gone;
  }

  const { deployments, sets, machines } = await readSnapshot(pass);
  const now = pass.clock.now();
  const members = deployments.map((deployment) => deploymentStateOf(deployment, sets, machines));
  const states = budgets.map((budget) => budgetStateOf(budget, members, now));
  const state = states.find(({ name }) => name === pass.key.name);
  if (!state) return gone;
  await writeStatus(pass, state.budget, statusOf(state, planTurns(states, now), now));
  return outcomeOf(pass, state);
};

async function outcomeOf(pass: Pass, { budget, fault, window, lapsesAt }: BudgetState): Promise<Outcome> {
  const review = (message: string, at: number): Concern =>
    Number.isFinite(at) ? waiting('budget-review', message, at) : settled;
  const concerns = [review('A grant that has not been used is about to lapse.', lapsesAt)];
  if (fault) {
    const message = `The budget allows nothing until this is corrected: ${fault}`;
    if (pass.previous?.message !== message) await pass.events.warn(budget, 'ValidationFailed', fault);
    concerns.push(waiting('invalid', message, pass.clock.now() + pass.settings.minResyncPeriod));
  } else if (window.isOpen) concerns.push(review('A window is open.', window.until));
  else {
    const message = `The next window opens at ${formatTime(window.until)}.`;
    concerns.push(waiting('disruption-window', message, window.until, window.until));
  }
  return soonest(pass.clock.now(), concerns);
}
