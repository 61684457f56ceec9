/** One budget as it stands: its window, its grants and its count. */
import { minute } from '../../kube/kinds/duration.ts';
import { resolveIntOrString } from '../../kube/kinds/int-or-string.ts';
import type { Grant, MachineDisruptionBudget } from '../../kube/kinds/machine-disruption-budget.ts';
import { parseTime } from '../../kube/kinds/time.ts';
import { disruptionBudgetProblems, governs } from '../../kube/rules/disruption-budgets.ts';
import { type WindowState, windowStateAt } from '../../kube/rules/disruption-windows.ts';
import { isDeleting } from '../../kube/rules/metadata.ts';
import { sizeOf, sum } from '../../kube/rules/replication.ts';
import { describeProblems } from '../../kube/rules/validation.ts';
import { type DeploymentState, hasMachinesToTake } from './deployment-state.ts';

/** Much longer than a lock's lease, so that the pass which got a grant cannot still be about to use it. */
const grantLifetime = 2 * minute;

export interface BudgetState {
  readonly budget: MachineDisruptionBudget;
  readonly name: string;
  /** Why the budget is invalid. Its window is then shut for good. */
  readonly fault: string | undefined;
  readonly window: WindowState;
  readonly members: readonly DeploymentState[];
  readonly grants: readonly Grant[];
  /** When the first grant that has not been used lapses. */
  readonly lapsesAt: number;
  readonly max: number;
  readonly disrupted: number;
}

/** `asking` is the deployment whose pass this is. It holds its own lock, so what it has not used it never will. */
export function budgetStateOf(
  budget: MachineDisruptionBudget,
  deployments: readonly DeploymentState[],
  now: number,
  asking?: string,
): BudgetState {
  const fault = describeProblems(disruptionBudgetProblems(budget)) || undefined;
  const members = deployments.filter(({ deployment }) => governs(budget, deployment) && !isDeleting(deployment));
  const endOf = (grant: Grant): number => {
    const member = members.find(({ name }) => name === grant.deployment);
    const machine = member?.machines.get(grant.machine ?? '');
    if (machine?.isTaken) return Number.POSITIVE_INFINITY;
    const isGone = grant.machine !== undefined && !machine;
    const mayBeUsed = member && !isGone && hasMachinesToTake(member, now) && grant.deployment !== asking;
    return mayBeUsed ? (parseTime(grant.grantedAt) ?? 0) + grantLifetime : 0;
  };
  const grants = (budget.status?.grants ?? []).filter((grant) => endOf(grant) > now);
  const replicas = sum(members, ({ deployment }) => sizeOf(deployment));
  return {
    budget,
    name: budget.metadata.name,
    fault,
    window: fault ? { isOpen: false, until: Number.POSITIVE_INFINITY } : windowStateAt(budget.spec.windows, now),
    members,
    grants,
    lapsesAt: Math.min(...grants.map(endOf)),
    max: (!fault && resolveIntOrString(budget.spec.maxDisrupted, replicas, 'up')) || 0,
    disrupted: sum(members, (member) => disruptedIn(member, grants)),
  };
}

/** A granted machine that has left service counts until it is gone, but not twice if it also leaves a gap. */
export function disruptedIn({ name, machines, shortfall }: DeploymentState, grants: readonly Grant[]): number {
  const own = grants.filter(({ deployment }) => deployment === name);
  const inService = own.filter(({ machine }) => machines.get(machine ?? '')?.isInService ?? true).length;
  return inService + Math.max(shortfall, own.length - inService);
}
