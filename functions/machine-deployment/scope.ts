import { KubeError } from '../../kube/client/errors.ts';
import { type Edit, modify } from '../../kube/client/modify.ts';
import type { DeploymentCondition, MachineDeployment } from '../../kube/kinds/machine-deployment.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { MachineSets } from '../../kube/kinds/resources.ts';
import { sameRevision } from '../../kube/rules/template.ts';
import type { Concern } from '../machine-set/scope.ts';
import type { Pass } from '../runtime/pass.ts';
import { type RolloutState, rolloutStateOf } from './rollout-state.ts';

/** What the steps of a deployment's pass share. Each step records its own writes here. */
export interface DeploymentScope {
  readonly pass: Pass;
  /** Changed only by `modifyAsRead`: new replicas must never be seen without the autoscaler's names beside them. */
  deployment: MachineDeployment;
  /** Oldest first. */
  sets: readonly MachineSet[];
  /** The names of all sets in the namespace, whoever owns them. */
  readonly setNames: ReadonlySet<string>;
  /** These two go into the status at the end of the pass. */
  conditions: readonly DeploymentCondition[];
  collisionCount: number | undefined;
  readonly concerns: Concern[];
  /** When Machines or Nodes, of which a deployment is not told, should be read again. */
  recheckAt: number;
}

/** The set that has the deployment's template. Of several, the oldest. */
export function newSetOf({ deployment, sets }: DeploymentScope): MachineSet | undefined {
  return sets.find((set) => sameRevision(set.spec?.template, deployment.spec?.template));
}

export function oldSetsOf(scope: DeploymentScope): MachineSet[] {
  const newSet = newSetOf(scope);
  return scope.sets.filter((set) => set !== newSet);
}

export function rolloutState(scope: DeploymentScope): RolloutState {
  return rolloutStateOf(scope.deployment, scope.sets, newSetOf(scope));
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
