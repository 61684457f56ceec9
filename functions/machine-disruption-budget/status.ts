/** A budget's status is the record of its turn and grants, so every write of it is conditional. */

import { sameJson } from '../../kube/kinds/json.ts';
import type { Condition } from '../../kube/kinds/machine.ts';
import type { DisruptionBudgetStatus, MachineDisruptionBudget } from '../../kube/kinds/machine-disruption-budget.ts';
import { MachineDisruptionBudgets } from '../../kube/kinds/resources.ts';
import { formatTime } from '../../kube/kinds/time.ts';
import { keyFor } from '../../kube/rules/key.ts';
import { findCondition, withCondition, withoutBlanks } from '../machine-set/conditions.ts';
import type { Pass } from '../runtime/pass.ts';
import type { BudgetState } from './budget-state.ts';
import type { Turns } from './plan-turns.ts';

const type = 'DisruptionAllowed';

export function statusOf(state: BudgetState, { holders, waiting }: Turns, now: number): DisruptionBudgetStatus {
  const { budget, members, window, disrupted, grants } = state;
  const [holder, since] = [...holders].find(([deployment]) => members.includes(deployment)) ?? [];
  const condition = conditionOf(state, holder?.name);
  const renew = findCondition(budget.status?.conditions, type)?.message !== condition.message;
  return {
    disruptionsAllowed: condition.status === 'True' ? state.max - disrupted : 0,
    disrupted,
    ...withoutBlanks({
      observedGeneration: budget.metadata.generation,
      turn: holder?.name,
      turnSince: since === undefined ? undefined : formatTime(since),
      waiting: [...waiting]
        .filter(([deployment]) => members.includes(deployment))
        .map(([{ name }, entry]) => ({ deployment: name, since: formatTime(entry.since) })),
      grants: [...grants],
      nextWindow: window.isOpen || !Number.isFinite(window.until) ? undefined : formatTime(window.until),
      conditions: withCondition(budget.status?.conditions, condition, now, { renew }),
    }),
  };
}

function conditionOf({ fault, window, members, max, disrupted }: BudgetState, holder: string | undefined): Condition {
  const refusal = (reason: string, message: string): Condition => ({ type, status: 'False', reason, message });
  if (fault) return refusal('Invalid', `The budget allows nothing until this is corrected: ${fault}`);
  if (!window.isOpen) return refusal('WindowClosed', `The next window opens at ${formatTime(window.until)}.`);
  const failing = members.find(({ name, hasFailed }) => hasFailed && name === (holder ?? name));
  if (failing)
    return refusal('RolloutHalted', `The rollout of MachineDeployment ${failing.name} has failed, so no other begins.`);
  const message = `${disrupted} machines are disrupted, and ${max} may be.`;
  return disrupted < max ? { type, status: 'True', reason: 'Allowed', message } : refusal('Exhausted', message);
}

/** Throws a conflict if the budget has changed since it was read. Wakes the deployments that the change concerns. */
export async function writeStatus(
  pass: Pass,
  budget: MachineDisruptionBudget,
  status: DisruptionBudgetStatus,
): Promise<MachineDisruptionBudget> {
  if (sameJson(budget.status, status)) return budget;
  const written = await pass.cluster.control.updateStatus(MachineDisruptionBudgets, { ...budget, status });
  // Those in the queue are not woken for each step of the one that has the turn.
  const outlook = ({ turn, observedGeneration, conditions }: DisruptionBudgetStatus = {}): unknown[] => {
    const reason = findCondition(conditions, type)?.reason;
    return [turn, observedGeneration, turn && (reason === 'Allowed' || reason === 'Exhausted') ? '' : reason];
  };
  const queued = [...(budget.status?.waiting ?? []), ...(status.waiting ?? [])].map(({ deployment }) => deployment);
  const names = [
    budget.status?.turn,
    status.turn,
    ...(sameJson(outlook(budget.status), outlook(status)) ? [] : queued),
  ];
  for (const name of new Set(names)) {
    const isSelf = pass.key.kind === 'MachineDeployment' && pass.key.name === name;
    if (name && !isSelf) await pass.wake(keyFor('MachineDeployment', pass.key.scope, name));
  }
  return written;
}
