/** The labelled lines of an explanation, and those among them that only state facts. */
import { formatTime } from '../../kube/kinds/time.ts';
import { keyFor } from '../../kube/rules/key.ts';
import { budgetText } from './budgets.ts';
import { keyOfRow, type Row, rowsOfKind } from './rows.ts';
import { relative, span } from './wording.ts';

export interface Line {
  readonly label: string;
  readonly text: string;
  /** The object that the text names. */
  readonly key?: string;
}

export function lines(label: string, text: string | undefined, key?: string): Line[] {
  return text ? [{ label, text, key }] : [];
}

export function moment(at: number | undefined, now: number): string | undefined {
  return at === undefined ? undefined : `${relative(at, now)} (${formatTime(at)})`;
}

export function classNameOf(row: Row): string | undefined {
  if (row.kind === 'Machine') return row.class?.name;
  return 'desired' in row ? row.className : undefined;
}

export function factsOf(row: Row, now: number): Line[] {
  const { namespace, owner } = row;
  const ownerKind = row.kind === 'Machine' ? 'MachineSet' : 'MachineDeployment';
  const className = classNameOf(row);
  return [
    ...(owner ? lines('Owner', `${ownerKind} ${owner}`, keyFor(ownerKind, namespace, owner)) : []),
    ...(className ? lines('Class', className, keyFor('MachineClass', namespace, className)) : []),
    ...(row.kind === 'Machine' ? [...lines('Node', row.node), ...lines('VM', row.providerID)] : []),
    ...('revision' in row ? lines('Revision', row.revision) : []),
    ...('strategy' in row ? lines('Strategy', row.strategy) : []),
    ...('provider' in row ? lines('Provider', row.provider) : []),
    ...lines('Created', moment(row.createdAt, now)),
  ];
}

/** The budgets that a deployment has to do with, and the hooks and the maximum age of machines. */
export function disruptionFacts(row: Row, rows: readonly Row[], now: number): Line[] {
  if (row.kind === 'MachineDeployment') {
    const budgets = rowsOfKind(rows, 'MachineDisruptionBudget').filter(({ turn, waiting }) =>
      [turn, ...waiting].includes(row.name),
    );
    return [
      ...budgets.flatMap((budget) => lines('Budget', `${budget.name}: ${budgetText(budget)}`, keyOfRow(budget))),
      ...lines('Max age', row.maxAge ? span(row.maxAge) : undefined),
    ];
  }
  if (row.kind !== 'Machine') return [];
  const set = rowsOfKind(rows, 'MachineSet').find(({ name }) => name === row.owner);
  const maxAge = rowsOfKind(rows, 'MachineDeployment').find(({ name }) => name === set?.owner)?.maxAge;
  const dueAt =
    maxAge && row.deletingSince === undefined ? Math.max(row.createdAt + maxAge, row.preservedUntil ?? 0) : undefined;
  return [...(row.hooks ?? []).flatMap((hook) => lines('Hook', hook)), ...lines('Ages out', moment(dueAt, now))];
}
