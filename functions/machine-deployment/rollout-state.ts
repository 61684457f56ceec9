/** A deployment and its sets as bare numbers, which is all that the planners need. */
import type { MachineDeployment, StrategyType } from '../../kube/kinds/machine-deployment.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { Annotation } from '../../kube/kinds/wire-keys.ts';
import { isDeleting } from '../../kube/rules/metadata.ts';
import { type Budget, budgetOf, integerAnnotation, isObserved, sizeOf } from '../../kube/rules/replication.ts';
import { problemsOf } from '../../kube/rules/validation.ts';
import { conditionOfSet } from '../machine-set/conditions.ts';

export interface SetState {
  readonly name: string;
  /** Whether the set has the deployment's present template. */
  readonly isNew: boolean;
  readonly size: number;
  /** Its machines, those being deleted included. */
  readonly population: number;
  readonly available: number;
  /** False until the set has counted its machines at its present size; till then the two counts may be off either way. */
  readonly reported: boolean;
  /** A delete was refused, so machines beyond its size may still be alive. */
  readonly cannotShrink?: boolean;
  /** The deployment's replicas, without and with surge, when the set was last resized. */
  readonly sizedFor?: number | undefined;
  readonly sizedForWithSurge?: number | undefined;
}

export interface RolloutState extends Budget {
  readonly strategy: StrategyType;
  /** Oldest first. */
  readonly sets: readonly SetState[];
}

/** The size that each named set should get. */
export type Sizes = ReadonlyMap<string, number>;

export function rolloutStateOf(
  deployment: MachineDeployment,
  sets: readonly MachineSet[],
  newSet?: MachineSet,
): RolloutState {
  const stateOf = (set: MachineSet): SetState => ({
    name: set.metadata.name,
    isNew: set === newSet,
    size: sizeOf(set),
    population: set.status?.replicas ?? 0,
    available: isDeleting(set) ? 0 : (set.status?.availableReplicas ?? 0),
    // A set that was never resized has no more machines than its size, and an invalid one will never report.
    reported: isObserved(set) || set.metadata.generation === 1 || problemsOf(set).length > 0,
    cannotShrink: conditionOfSet(set, 'ReplicaFailure')?.reason === 'FailedDelete',
    sizedFor: integerAnnotation(set, Annotation.desiredReplicas),
    sizedForWithSurge: integerAnnotation(set, Annotation.maxReplicas),
  });
  const strategy = deployment.spec?.strategy?.type ?? 'RollingUpdate';
  return { ...budgetOf(deployment), strategy, sets: sets.map(stateOf) };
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

/** Machines beyond a set's size are about to go, and must not be spent a second time. */
export function dependable({ available, size }: SetState): number {
  return Math.min(available, size);
}
