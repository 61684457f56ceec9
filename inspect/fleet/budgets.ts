/** Disruption budgets: who has the turn, what waits, and until when. */
import type { MachineDisruptionBudget } from '../../kube/kinds/machine-disruption-budget.ts';
import { formatTime, parseTime } from '../../kube/kinds/time.ts';
import { createdAt } from '../../kube/rules/metadata.ts';
import { figure } from './wording.ts';

export interface BudgetState {
  readonly allowed: number;
  readonly disrupted: number;
  /** The deployment that may disrupt machines. */
  readonly turn?: string | undefined;
  /** The deployments that want to, longest first. */
  readonly waiting: readonly string[];
  /** Only while no window is open. */
  readonly nextWindowAt?: number | undefined;
}

export interface BudgetRow extends BudgetState {
  readonly kind: 'MachineDisruptionBudget';
  readonly namespace: string;
  readonly name: string;
  readonly createdAt: number;
  readonly deletingSince?: undefined;
  readonly owner?: undefined;
  /** Why it allows nothing until somebody acts. */
  readonly fault?: string | undefined;
}

export function budgetRow(budget: MachineDisruptionBudget): BudgetRow {
  const { namespace, name } = budget.metadata;
  const {
    disruptionsAllowed = 0,
    disrupted = 0,
    turn,
    waiting = [],
    nextWindow,
    conditions = [],
  } = budget.status ?? {};
  const fault = conditions.find(({ reason }) => reason === 'Invalid' || reason === 'RolloutHalted');
  return {
    ...{ kind: 'MachineDisruptionBudget', namespace, name, createdAt: createdAt(budget) },
    allowed: disruptionsAllowed,
    disrupted,
    turn: turn || undefined,
    waiting: waiting.map(({ deployment }) => deployment),
    nextWindowAt: parseTime(nextWindow),
    fault: fault?.message?.slice(0, 1000),
  };
}

export function budgetText({ allowed, disrupted, turn, waiting, nextWindowAt }: BudgetState): string {
  const parts = [
    `${figure(disrupted)} disrupted, ${figure(allowed)} more allowed`,
    turn && `${turn} has the turn`,
    waiting.length > 0 && `${waiting.join(', ')} ${waiting.length === 1 ? 'waits' : 'wait'}`,
    nextWindowAt !== undefined && `the next window opens at ${formatTime(nextWindowAt)}`,
  ];
  return parts.filter(Boolean).join('; ');
}
