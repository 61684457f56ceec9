/** A deployment and its sets as bare numbers, which is all that the planners need. */

import type { Machine } from '../../kube/kinds/machine.ts';
import type { MachineDeployment, StrategyType } from '../../kube/kinds/machine-deployment.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { Annotation } from '../../kube/kinds/wire-keys.ts';
import { isHopeless } from '../../kube/rules/failed-joins.ts';
import { phaseOf } from '../../kube/rules/machine-state.ts';
import { ageSurgeOf } from '../../kube/rules/max-age.ts';
import { isControlledBy, isDeleting } from '../../kube/rules/metadata.ts';
import { isFailed, isPreserved } from '../../kube/rules/preservation.ts';
import { type Budget, budgetOf, integerAnnotation, isObserved, sizeOf } from '../../kube/rules/replication.ts';
import { newSetAmong } from '../../kube/rules/template.ts';
import { problemsOf } from '../../kube/rules/validation.ts';
import { conditionOfSet } from '../machine-set/conditions.ts';
import { isAvailable, isCounted, isInTransit, slotsOf } from '../machine-set/plan.ts';
import { inScaleDownOrder, isPending, type Slot } from '../machine-set/scale-down-order.ts';

export interface SetState {
  readonly name: string;
  /** Whether the set has the deployment's present template. */
  readonly isNew: boolean;
  readonly size: number;
  /** Its machines, those being deleted included. */
  readonly population: number;
  readonly available: number;
  /**
   * The slots that the set would give up before any available or preserved machine, and of those the ones that are
   * only just being filled. Unless the machines were read, all that are not available count as the first kind.
   */
  readonly expendable?: number;
  readonly starting?: number;
  /** False until the set has counted its machines at its present size; till then the two counts may be off either way. */
  readonly reported: boolean;
  /** What it has beyond the replicas, to replace machines that are too old. */
  readonly ageSurge?: number;
  /** Its machines keep failing to join, and none ever has. */
  readonly isHalted?: boolean;
  /** A delete was refused, so machines beyond its size may still be alive. */
  readonly cannotShrink?: boolean;
  /** The deployment's replicas, without and with surge, when the set was last resized. */
  readonly sizedFor?: number | undefined;
  readonly sizedForWithSurge?: number | undefined;
}

export interface Allowance {
  /** How many available machines may be taken out of service. */
  readonly allowance: number;
  /** If not, the new set grows only to fill a gap or to replace a machine that is unavailable. */
  readonly maySurge: boolean;
}

export interface RolloutState extends Budget {
  /** Absent when no disruption budget governs the deployment. */
  readonly permit?: Allowance | undefined;
  readonly strategy: StrategyType;
  /** Oldest first. */
  readonly sets: readonly SetState[];
}

/** The size that each named set should get. */
export type Sizes = ReadonlyMap<string, number>;

export function rolloutStateOf(
  deployment: MachineDeployment,
  sets: readonly MachineSet[],
  machines: readonly Machine[] | undefined,
  now: number,
): RolloutState {
  const newSet = newSetAmong(deployment, sets);
  const stateOf = (set: MachineSet): SetState => ({
    name: set.metadata.name,
    isNew: set === newSet,
    size: sizeOf(set),
    population: set.status?.replicas ?? 0,
    available: isDeleting(set) ? 0 : (set.status?.availableReplicas ?? 0),
    // A set that was never resized has no more machines than its size, and an invalid one will never report.
    reported: isObserved(set) || set.metadata.generation === 1 || problemsOf(set).length > 0,
    ageSurge: ageSurgeOf(deployment, set),
    isHalted: isHopeless(set),
    cannotShrink: conditionOfSet(set, 'ReplicaFailure')?.reason === 'FailedDelete',
    sizedFor: integerAnnotation(set, Annotation.desiredReplicas),
    sizedForWithSurge: integerAnnotation(set, Annotation.maxReplicas),
  });
  const strategy = deployment.spec?.strategy?.type ?? 'RollingUpdate';
  const states = sets.map((set) => (machines ? counted(stateOf(set), set, machines, now) : stateOf(set)));
  return { ...budgetOf(deployment), strategy, sets: states };
}

/** The slots that a set keeps at its present size, in the order in which it would give them up. */
export function remainingSlots(set: MachineSet, machines: readonly Machine[], now: number): Slot[] {
  const slots = slotsOf(
    set,
    machines.filter((machine) => isControlledBy(machine, set)),
  );
  return inScaleDownOrder(slots, set, now).slice(Math.max(0, slots.length - sizeOf(set)));
}

/** Where the status and the machines themselves differ, believes whichever allows less. */
function counted(state: SetState, set: MachineSet, machines: readonly Machine[], now: number): SetState {
  const own = machines.filter((machine) => isControlledBy(machine, set));
  const slots = remainingSlots(set, own, now);
  const arriving = own.filter((machine) => isCounted(machine) && isInTransit(machine));
  const empty = Math.max(0, state.size - slots.length - arriving.length);
  const firstKept = slots.findIndex((slot) => isAvailable(slot) || (!isPending(slot) && isPreserved(slot, now)));
  const ahead = firstKept < 0 ? slots : slots.slice(0, firstKept);
  return {
    ...state,
    population: Math.max(state.population, own.length + empty + slots.filter(isPending).length),
    available: Math.min(state.available, [...slots, ...arriving].filter(isAvailable).length),
    expendable: empty + ahead.length,
    starting: empty + ahead.filter((slot) => isStarting(slot, now)).length,
  };
}

/** Whether the set is seeing to the slot by itself, with no sign so far that its template fails to join. */
function isStarting(slot: Slot, now: number): boolean {
  if (isPending(slot)) return slot.holdUntil <= now;
  return isFailed(slot) || (phaseOf(slot) ?? 'Pending') === 'Pending';
}

export function expendable(set: SetState): number {
  return set.expendable ?? set.size - dependable(set);
}

export function newSetIn({ sets }: RolloutState): SetState | undefined {
  return sets.find((set) => set.isNew);
}

export function oldSetsIn({ sets }: RolloutState): SetState[] {
  return sets.filter((set) => !set.isNew);
}

export function isEmpty({ size, population, reported }: SetState): boolean {
  return size === 0 && population === 0 && reported;
}

/** How many machines a set that has reported may have, apart from those that it has deleted. */
export function standing({ size, population, cannotShrink }: SetState): number {
  return cannotShrink ? Math.max(size, population) : size;
}

/** Machines beyond a set's size are about to go, and must not be spent a second time. */
export function dependable({ available, size }: SetState): number {
  return Math.min(available, size);
}
