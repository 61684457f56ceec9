import { KubeError } from '../../kube/client/errors.ts';
import { type Edit, modify } from '../../kube/client/modify.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import type { DeploymentCondition, MachineDeployment } from '../../kube/kinds/machine-deployment.ts';
import type { MachineDisruptionBudget } from '../../kube/kinds/machine-disruption-budget.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { MachineSets } from '../../kube/kinds/resources.ts';
import { newSetAmong } from '../../kube/rules/template.ts';
import type { Concern } from '../machine-set/scope.ts';
import type { Pass } from '../runtime/pass.ts';
import { type Allowance, type RolloutState, rolloutStateOf } from './rollout-state.ts';

/** What the disruption budgets allow a deployment in this pass. */
export interface Permit extends Allowance {
  /** As last written, so that a grant is conditional on what was decided. */
  readonly budgets: readonly MachineDisruptionBudget[];
  /** Undefined unless the deployment has the turn. */
  readonly turnSince?: number | undefined;
  /** When a window may close. */
  readonly validUntil: number;
  /** Whether it has machines to take and may take none. */
  readonly isHeld: boolean;
  /** What it then waits for, unless that is the end of its own disruptions. */
  readonly hold: Concern | undefined;
}

/** What the steps of a deployment's pass share. Each step records its own writes here. */
export interface DeploymentScope {
  readonly pass: Pass;
  /** Changed only by `modifyAsRead`: new replicas must never be seen without the autoscaler's names beside them. */
  deployment: MachineDeployment;
  /** Oldest first. */
  sets: readonly MachineSet[];
  /** The names of all sets in the namespace, whoever owns them. */
  readonly setNames: ReadonlySet<string>;
  /** Of all its sets. Read only when the sets' counts do not tell enough. */
  machines?: readonly Machine[];
  /** Absent when no disruption budget governs the deployment. */
  permit?: Permit;
  /** These two go into the status at the end of the pass. */
  conditions: readonly DeploymentCondition[];
  collisionCount: number | undefined;
  readonly concerns: Concern[];
  /** When Machines or Nodes, of which a deployment is not told, should be read again. */
  recheckAt: number;
  /** When a set's record of named machines can be trimmed. Nothing waits for that. */
  tidyAt: number;
}

export function newSetOf({ deployment, sets }: DeploymentScope): MachineSet | undefined {
  return newSetAmong(deployment, sets);
}

export function oldSetsOf(scope: DeploymentScope): MachineSet[] {
  const newSet = newSetOf(scope);
  return scope.sets.filter((set) => set !== newSet);
}

export function rolloutState(scope: DeploymentScope): RolloutState {
  const { pass, deployment, sets, machines, permit } = scope;
  return { ...rolloutStateOf(deployment, sets, machines, pass.clock.now()), permit };
}

export function recheckIn(scope: DeploymentScope, ms: number): void {
  scope.recheckAt = Math.min(scope.recheckAt, scope.pass.clock.now() + ms);
}

/** Gets past the set's own frequent writes, but not past a new spec, which would overturn the pass's arithmetic. */
export async function editSet(scope: DeploymentScope, name: string, edit: Edit<MachineSet>): Promise<void> {
  const overtaken = (): KubeError =>
    new KubeError({ status: 409, reason: 'Conflict', message: `MachineSet ${name} changed during the pass` });
  const set = scope.sets.find(({ metadata }) => metadata.name === name);
  if (!set) throw overtaken();
  const after = await modify(scope.pass.cluster.control, MachineSets, set, (draft) => {
    if (draft.metadata.generation !== set.metadata.generation) throw overtaken();
    edit(draft);
  });
  if (!after) throw overtaken();
  scope.sets = scope.sets.map((each) => (each === set ? after : each));
}
