/**
 * A budget lets one deployment at a time take machines out of service: that deployment has the turn. Each machine
 * that it takes is first recorded in the budget's status, as a grant.
 *
 * Every pass that touches a budget works out the turns of the whole namespace, from the same facts and in the same
 * order, so budgets that overlap agree without a lock between them.
 */
import { second } from '../../kube/kinds/duration.ts';
import { parseTime } from '../../kube/kinds/time.ts';
import { type BudgetState, disruptedIn } from './budget-state.ts';
import { type DeploymentState, needsTurnForAge, wantsTurn } from './deployment-state.ts';

/** What keeps a deployment from disrupting a machine. */
export type Blocker = { readonly budget: BudgetState } & (
  | { readonly kind: 'invalid' | 'window' | 'exhausted' }
  | { readonly kind: 'failed-rollout' | 'turn'; readonly other: string }
);

export interface Turns {
  /** The deployments that have the turn of all their budgets, and since when. */
  readonly holders: ReadonlyMap<DeploymentState, number>;
  /** Longest first. */
  readonly waiting: ReadonlyMap<DeploymentState, { readonly since: number; readonly blocker: Blocker }>;
}

export function budgetsOver(deployment: DeploymentState, budgets: readonly BudgetState[]): BudgetState[] {
  return budgets.filter(({ members }) => members.includes(deployment));
}

export function planTurns(budgets: readonly BudgetState[], now: number): Turns {
  const holders = new Map<DeploymentState, number>();
  const waiting = new Map<DeploymentState, { since: number; blocker: Blocker }>();
  /** Who has a budget's turn, or is first in line for it while waiting for another's. */
  const claims = new Map<BudgetState, string>();
  const claim = ({ name }: DeploymentState, own: readonly BudgetState[]): void => {
    for (const budget of own) if (!claims.has(budget)) claims.set(budget, name);
  };
  const governed = [...new Set(budgets.flatMap(({ members }) => members))];
  const entries = governed.map((deployment) => entryFor(deployment, budgetsOver(deployment, budgets), now));

  for (const { deployment, own, heldSince } of entries) {
    if (heldSince === undefined) continue;
    holders.set(deployment, heldSince);
    claim(deployment, own);
  }
  const queue = entries.filter(({ deployment }) => !holders.has(deployment) && wantsTurn(deployment, now));
  queue.sort((a, b) => a.place - b.place || (a.deployment.name < b.deployment.name ? -1 : 1));
  for (const { deployment, own, waitingSince } of queue) {
    const lasting = closedWindow(own) ?? failedRollout(deployment, own) ?? usedUp(deployment, own, claims);
    const taken = own.find((budget) => claims.has(budget));
    const blocker = lasting ?? (taken && { kind: 'turn' as const, budget: taken, other: claims.get(taken) ?? '' });
    // A deployment under two budgets reserves the free one while it waits for the other. Otherwise deployments that
    // came later could take them alternately, and it would never find both free.
    if (!lasting) claim(deployment, own);
    if (blocker) waiting.set(deployment, { since: waitingSince, blocker });
    else holders.set(deployment, Math.ceil(now / second) * second);
  }
  return { holders, waiting };
}

interface Entry {
  readonly deployment: DeploymentState;
  readonly own: readonly BudgetState[];
  readonly heldSince: number | undefined;
  readonly waitingSince: number;
  readonly place: number;
}

function entryFor(deployment: DeploymentState, own: readonly BudgetState[], now: number): Entry {
  const { name } = deployment;
  const statuses = own.map(({ budget }) => budget.status ?? {});
  const turns = statuses.filter(({ turn }) => turn === name).map(({ turnSince }) => parseTime(turnSince) ?? now);
  const since = Math.min(...turns);
  const hasGrant = own.some(({ grants }) => grants.some((grant) => grant.deployment === name));
  // A turn covers only the machines that were too old when it began. With a short maximum age some machine is always
  // too old, and the deployment would keep the turn for ever.
  const hasWork = hasGrant || deployment.isRollingOut || needsTurnForAge(deployment, since);
  const keeps = turns.length > 0 && !deployment.isIdle && hasWork && (hasGrant || !closedWindow(own));

  const queued = statuses.flatMap((status) => status.waiting ?? []).filter((each) => each.deployment === name);
  const queuedAt = Math.min(...queued.map((each) => parseTime(each.since) ?? now));
  return {
    deployment,
    own,
    heldSince: keeps && turns.length === own.length ? since : undefined,
    waitingSince: Math.min(queuedAt, now),
    // A deployment that has the turn of only some of its budgets goes first: a pass died between two writes, or a
    // budget was added during its rollout.
    place: keeps ? 0 : Math.min(queuedAt, Number.MAX_SAFE_INTEGER),
  };
}

/** Of several shut windows, the one that opens last. */
export function closedWindow(own: readonly BudgetState[]): Blocker | undefined {
  const [budget] = own
    .filter(({ window }) => !window.isOpen)
    .sort((a, b) => (a.window.until > b.window.until ? -1 : 1));
  return budget && { kind: budget.fault ? 'invalid' : 'window', budget };
}

function failedRollout(deployment: DeploymentState, own: readonly BudgetState[]): Blocker | undefined {
  for (const budget of own) {
    const other = budget.members.find((member) => member.hasFailed && member !== deployment);
    if (other) return { kind: 'failed-rollout', budget, other: other.name };
  }
  return undefined;
}

/** A deployment's own shortfall does not keep it from beginning, since the rollout may be what cures it. */
function usedUp(
  deployment: DeploymentState,
  own: readonly BudgetState[],
  claims: ReadonlyMap<BudgetState, string>,
): Blocker | undefined {
  const isFull = (budget: BudgetState): boolean =>
    budget.disrupted - disruptedIn(deployment, budget.grants) >= budget.max;
  const budget = own.find((each) => each.max === 0 || (!claims.has(each) && isFull(each)));
  return budget && { kind: 'exhausted', budget };
}
