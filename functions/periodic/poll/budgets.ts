/** The poll's look at disruption budgets. Their CRD is optional, so no failure here stops the rest of the poll. */

import type { KubeApi } from '../../../kube/client/api.ts';
import { isUnserved } from '../../../kube/client/errors.ts';
import type { MachineDisruptionBudget } from '../../../kube/kinds/machine-disruption-budget.ts';
import { MachineDisruptionBudgets } from '../../../kube/kinds/resources.ts';
import { keyOf } from '../../../kube/rules/key.ts';
import type { Entry } from '../../../queue/ports.ts';
import { isOverdue } from './inventory.ts';

/** Of the namespaces that can be listed. Undefined is all of them. */
export async function listBudgets(
  control: KubeApi,
  namespaces: readonly string[] | undefined,
): Promise<MachineDisruptionBudget[]> {
  const list = (namespace?: string): Promise<MachineDisruptionBudget[] | undefined> =>
    control.list(MachineDisruptionBudgets, { namespace }).catch((error) => (isUnserved(error) ? [] : undefined));
  const all = namespaces?.length === 1 ? undefined : await list();
  if (all) return all.filter(({ metadata }) => namespaces?.includes(metadata.namespace) ?? true);
  const budgets: MachineDisruptionBudget[] = [];
  for (const namespace of namespaces ?? []) budgets.push(...((await list(namespace)) ?? []));
  return budgets;
}

/** `entries` are those of the budgets, in their order. */
export function staleBudgets(
  budgets: readonly MachineDisruptionBudget[],
  entries: readonly (Entry | undefined)[],
  now: number,
): string[] {
  const isStale = ({ metadata }: MachineDisruptionBudget, entry: Entry | undefined): boolean =>
    !entry || isOverdue(entry, now) || entry.digest !== metadata.resourceVersion;
  return budgets.filter((budget, index) => isStale(budget, entries[index])).map(keyOf);
}
