/** A deployment's side of its disruption budgets: asking for the turn, and for a grant before it takes a machine. */
import { isConflict, KubeError } from '../../kube/client/errors.ts';
import { hour } from '../../kube/kinds/duration.ts';
import type { MachineDisruptionBudget } from '../../kube/kinds/machine-disruption-budget.ts';
import { formatTime } from '../../kube/kinds/time.ts';
import { governs } from '../../kube/rules/disruption-budgets.ts';
import { isControlledBy } from '../../kube/rules/metadata.ts';
import { type BudgetState, budgetStateOf } from '../machine-disruption-budget/budget-state.ts';
import { deploymentStateOf, hasMachinesToTake } from '../machine-disruption-budget/deployment-state.ts';
import { type Blocker, budgetsOver, closedWindow, planTurns } from '../machine-disruption-budget/plan-turns.ts';
import { knownBudgets, listBudgets, readSnapshot } from '../machine-disruption-budget/read.ts';
import { statusOf, writeStatus } from '../machine-disruption-budget/status.ts';
import { asKubeError } from '../machine-set/batch.ts';
import type { Concern } from '../machine-set/scope.ts';
import { failed, waiting } from '../runtime/outcome.ts';
import { retryDelay } from '../runtime/settings.ts';
import { isSelected } from './node-marks.ts';
import { listMachines, readOwnedMachines } from './owned-machines.ts';
import type { DeploymentScope } from './scope.ts';

/** Leaves `scope.permit` unset if no budget governs the deployment. */
export async function askBudgets(scope: DeploymentScope): Promise<void> {
  try {
    const budgets = await findBudgets(scope);
    if (budgets) await takeTurn(scope, budgets);
  } catch (error) {
    if (isConflict(error)) throw error;
    const message = `The disruption budgets cannot be read or written, so planned disruption waits: ${asKubeError(error).message}`;
    scope.machines ??= await listMachines(scope);
    const needsTurn = hasMachinesToTake(
      deploymentStateOf(scope.deployment, scope.sets, scope.machines),
      scope.pass.clock.now(),
    );
    const hold = needsTurn ? failed('disruption-blocked', message, retryDelay.short) : undefined;
    scope.permit = { budgets: [], allowance: 0, maySurge: !needsTurn, validUntil: 0, isHeld: needsTurn, hold };
  }
}

/**
 * All of the namespace's budgets, if one of them governs the deployment. That none does is remembered until the
 * deployment or any budget changes, so that a rollout without budgets asks once and not for each machine.
 */
async function findBudgets({ pass, deployment }: DeploymentScope): Promise<MachineDisruptionBudget[] | undefined> {
  const note = `no-budget/${deployment.metadata.uid}`;
  const version = `${deployment.metadata.generation}:${await knownBudgets(pass)}`;
  if ((await pass.notes.get(note)) === version) return undefined;
  const budgets = await listBudgets(pass);
  if (budgets.some((budget) => governs(budget, deployment))) return budgets;
  await pass.notes.set(note, version, hour);
  return undefined;
}

async function takeTurn(scope: DeploymentScope, budgets: readonly MachineDisruptionBudget[]): Promise<void> {
  const { pass, deployment } = scope;
  const { deployments, sets, machines } = await readSnapshot(pass);
  scope.machines = machines.filter((machine) => scope.sets.some((set) => isControlledBy(machine, set)));
  const self = deploymentStateOf(deployment, scope.sets, scope.machines, await selectedMachines(scope));
  const others = deployments.filter(({ metadata }) => metadata.name !== self.name);
  const members = [self, ...others.map((other) => deploymentStateOf(other, sets, machines))];

  const now = pass.clock.now();
  const states = budgets.map((budget) => budgetStateOf(budget, members, now, self.name));
  const turns = planTurns(states, now);
  const own = budgetsOver(self, states);
  const written: MachineDisruptionBudget[] = [];
  for (const state of own) written.push(await writeStatus(pass, state.budget, statusOf(state, turns, now)));

  const turnSince = turns.holders.get(self);
  // Recreate cannot replace its unavailable machines by themselves, so they must not keep it from beginning.
  const isWhole = deployment.spec?.strategy?.type === 'Recreate' && self.hasOutdated;
  const roomIn = ({ max, disrupted }: BudgetState): number => max - disrupted + (isWhole ? self.shortfall : 0);
  const full = own.find((state) => roomIn(state) <= 0);
  const blocker =
    turns.waiting.get(self)?.blocker ?? closedWindow(own) ?? (full && { kind: 'exhausted', budget: full });
  const needsTurn = hasMachinesToTake(self, now);
  const isDisrupting = own.some(({ grants }) => grants.some((grant) => grant.deployment === self.name));
  scope.permit = {
    budgets: written,
    turnSince,
    allowance: turnSince === undefined || blocker ? 0 : Math.min(...own.map(roomIn)),
    maySurge: !needsTurn || (turnSince !== undefined && !closedWindow(own)),
    validUntil: Math.min(...own.map(({ window }) => window.until)),
    isHeld: needsTurn && blocker !== undefined,
    hold: needsTurn && blocker && !isDisrupting ? describe(blocker, now) : undefined,
  };
}

/**
 * The machines whose Nodes are selected for an in-place update. A Machine's status shows that only after its next pass,
 * and until then its grant would be dropped as unused.
 */
async function selectedMachines(scope: DeploymentScope): Promise<Set<string>> {
  const owned = scope.deployment.spec?.strategy?.type === 'InPlaceUpdate' ? await readOwnedMachines(scope) : [];
  return new Set(owned.filter(({ node }) => isSelected(node)).map(({ machine }) => machine.metadata.name));
}

/** A budget wakes those that wait for it, so only the opening of a window needs an exact timer. */
function describe(blocker: Blocker, now: number): Concern {
  const { name, window, fault, max, disrupted } = blocker.budget;
  const budget = `MachineDisruptionBudget ${name}`;
  const later = now + retryDelay.long;
  switch (blocker.kind) {
    case 'window': {
      const message = `Waiting for the next window of ${budget}, which opens at ${formatTime(window.until)}.`;
      return waiting('disruption-window', message, window.until, window.until);
    }
    case 'turn':
      return waiting(
        'disruption-turn',
        `Waiting for its turn under ${budget}: MachineDeployment ${blocker.other} goes first.`,
        later,
      );
    case 'exhausted':
      return waiting(
        'disruption-budget',
        `Waiting for ${budget}, which allows ${max} disrupted machines and has ${disrupted}.`,
        later,
      );
    case 'failed-rollout':
      return waiting(
        'disruption-blocked',
        `No rollout begins under ${budget}, since that of MachineDeployment ${blocker.other} has failed.`,
        later,
      );
    case 'invalid':
      return waiting('disruption-blocked', `${budget} allows nothing until this is corrected: ${fault}`, later);
  }
}

/** Records the grants in every budget, or throws. An undefined name stands for the whole of a Recreate deployment. */
export async function takeGrants(scope: DeploymentScope, machines: readonly (string | undefined)[]): Promise<void> {
  const { pass, deployment, permit } = scope;
  if (!permit || machines.length === 0) return;
  const now = pass.clock.now();
  if (machines.length > permit.allowance || now >= permit.validUntil) {
    throw new KubeError({ status: 409, reason: 'Conflict', message: 'A disruption budget ran out during the pass' });
  }
  const grants = machines.map((machine) => ({
    deployment: deployment.metadata.name,
    machine,
    grantedAt: formatTime(now),
  }));
  const budgets: MachineDisruptionBudget[] = [];
  for (const budget of permit.budgets) {
    const { disrupted = 0, disruptionsAllowed = 0, grants: earlier = [] } = budget.status ?? {};
    const counts = {
      disrupted: disrupted + grants.length,
      disruptionsAllowed: Math.max(0, disruptionsAllowed - grants.length),
    };
    budgets.push(await writeStatus(pass, budget, { ...budget.status, ...counts, grants: [...earlier, ...grants] }));
  }
  scope.permit = { ...permit, budgets, allowance: permit.allowance - grants.length };
}
