import type { BudgetRow } from '../fleet/budgets.ts';
import { type Row, rowsOfKind } from '../fleet/rows.ts';
import { type Family, gauge } from './series.ts';

/** A number, or the deployments that each get a sample of 1. */
type Reading = (budget: BudgetRow) => number | readonly string[];

export function budgetGauges(rows: readonly Row[]): Family[] {
  const family = (suffix: string, help: string, read: Reading): Family =>
    gauge(
      `millwright_disruption_budget_${suffix}`,
      help,
      rowsOfKind(rows, 'MachineDisruptionBudget').flatMap((budget) => {
        const labels = { name: budget.name, namespace: budget.namespace };
        const value = read(budget);
        if (typeof value === 'number') return [{ labels, value }];
        return value.map((deployment) => ({ labels: { ...labels, deployment }, value: 1 }));
      }),
    );
  return [
    family('allowed', 'Machines that may still be taken out of service.', ({ allowed }) => allowed),
    family('disrupted', 'Machines that are granted, draining or missing.', ({ disrupted }) => disrupted),
    family('turn', '1 for the deployment that has the turn.', ({ turn }) => (turn ? [turn] : [])),
    family('waiting', '1 for each deployment that waits for the turn.', ({ waiting }) => waiting),
    family('next_window_timestamp_seconds', 'When the next window opens, while none is open.', ({ nextWindowAt }) =>
      nextWindowAt === undefined ? [] : nextWindowAt / 1000,
    ),
  ];
}
