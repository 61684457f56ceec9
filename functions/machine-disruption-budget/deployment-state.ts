/** What a budget needs to know of one deployment. It is counted from the machines, since statuses lag. */

import type { Machine } from '../../kube/kinds/machine.ts';
import type { MachineDeployment } from '../../kube/kinds/machine-deployment.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { hadJoined, phaseOf } from '../../kube/rules/machine-state.ts';
import { agesOutAt, maxAgeOf } from '../../kube/rules/max-age.ts';
import { annotationOf, isControlledBy, isDeleting } from '../../kube/rules/metadata.ts';
import { conditionOf } from '../../kube/rules/node-conditions.ts';
import { pendingReplacementsOf } from '../../kube/rules/pending-replacements.ts';
import { isPreservedFailed } from '../../kube/rules/preservation.ts';
import { isActive, isManualInPlace, oldestFirst, sizeOf, sum } from '../../kube/rules/replication.ts';
import { progressingOf, showsRollout } from '../../kube/rules/rollout-status.ts';
import { newSetAmong } from '../../kube/rules/template.ts';
import { isServed } from '../machine-set/deployment-of.ts';
import { dueIn, isAvailable, isCounted } from '../machine-set/plan.ts';

export interface MachineState {
  /** Available, and not yet on its way out. */
  readonly isInService: boolean;
  /** Whether it is being deleted or updated in place, or its set has been told to delete it. */
  readonly isTaken: boolean;
}

export interface DeploymentState {
  readonly deployment: MachineDeployment;
  readonly name: string;
  readonly machines: ReadonlyMap<string, MachineState>;
  /** The replicas that are neither available nor failed and preserved. */
  readonly shortfall: number;
  /** Paused, invalid or being deleted, so that it would not use a turn. */
  readonly isIdle: boolean;
  readonly isRollingOut: boolean;
  /** Whether its rollout has available machines still to take. */
  readonly hasOutdated: boolean;
  /** When the first of its available machines reaches the maximum age. Infinite during a rollout. */
  readonly agesOutAt: number;
  /** A machine has failed and no replacement has joined yet, so replacing more for their age might never end. */
  readonly awaitsReplacement: boolean;
  /** Its rollout has halted, or an in-place update has failed. */
  readonly hasFailed: boolean;
}

const updateSteps = ['SelectedForUpdate', 'DrainSuccessful', 'ReadyForUpdate', 'UpdateFailed'];

/** `selected` names the machines whose Nodes are known to be selected for an in-place update. */
export function deploymentStateOf(
  deployment: MachineDeployment,
  allSets: readonly MachineSet[],
  allMachines: readonly Machine[],
  selected: ReadonlySet<string> = new Set(),
): DeploymentState {
  const sets = allSets.filter((set) => isControlledBy(set, deployment)).sort(oldestFirst);
  const newSet = newSetAmong(deployment, sets);
  const counts = sets.map((set) => {
    const isDue = dueIn(set);
    const own = allMachines.filter((machine) => isControlledBy(machine, set));
    const serving = own.filter((machine) => isAvailable(machine) && !isDue(machine));
    return { set, own, isDue, serving, available: Math.min(sizeOf(set), serving.length) };
  });
  const stateOf = (machine: Machine, isDue: boolean): MachineState => ({
    isInService: isAvailable(machine) && !isDue,
    isTaken: isDue || isDeleting(machine) || selected.has(machine.metadata.name) || isBeingUpdated(machine),
  });

  const machines = counts.flatMap(({ own }) => own);
  const preserved = machines.filter((machine) => isPreservedFailed(machine) && !isDeleting(machine));
  const old = counts.filter(({ set }) => set !== newSet);
  const isUnfinished = showsRollout(deployment) || old.some(({ set, own }) => isActive(set) || own.length > 0);
  const isAutomatic = !isManualInPlace(deployment);
  const maxAge = (!isUnfinished && maxAgeOf(deployment)) || Number.POSITIVE_INFINITY;
  return {
    deployment,
    name: deployment.metadata.name,
    machines: new Map(
      counts.flatMap(({ own, isDue }) => own.map((each) => [each.metadata.name, stateOf(each, isDue(each))] as const)),
    ),
    shortfall: Math.max(0, sizeOf(deployment) - sum(counts, ({ available }) => available) - preserved.length),
    isIdle: Boolean(deployment.spec?.paused) || isDeleting(deployment) || !isServed(deployment),
    isRollingOut: isAutomatic && isUnfinished,
    hasOutdated: isAutomatic && old.some(({ available }) => available > 0),
    agesOutAt: Math.min(...counts.flatMap(({ serving }) => serving.map((machine) => agesOutAt(machine, maxAge)))),
    awaitsReplacement: sets.some((set) => pendingReplacementsOf(set).length > 0) || machines.some(isJoiningReplacement),
    hasFailed:
      progressingOf(deployment)?.reason === 'RolloutHalted' ||
      machines.some((machine) => phaseOf(machine) === 'InPlaceUpdateFailed'),
  };
}

function isJoiningReplacement(machine: Machine): boolean {
  const replaces = annotationOf(machine, OwnAnnotation.replaces) !== undefined;
  return replaces && isCounted(machine) && !hadJoined(machine) && !isPreservedFailed(machine);
}

function isBeingUpdated(machine: Machine): boolean {
  const step = conditionOf(machine, 'InPlaceUpdate')?.reason ?? '';
  return updateSteps.includes(step) || (phaseOf(machine)?.startsWith('InPlace') ?? false);
}

export function hasMachinesToTake(state: DeploymentState, now: number): boolean {
  return !state.isIdle && (state.hasOutdated || state.agesOutAt <= now);
}

/** Replacement by age never halts, so it must not keep others waiting while its new machines fail. */
export function needsTurnForAge(state: DeploymentState, at: number): boolean {
  return state.agesOutAt <= at && !state.awaitsReplacement;
}

export function wantsTurn(state: DeploymentState, now: number): boolean {
  return !state.isIdle && (state.hasOutdated || needsTurnForAge(state, now));
}
