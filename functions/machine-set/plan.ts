/** What a set should delete and create. Pure: the steps in `remove.ts` and `create.ts` carry it out. */

import { second } from '../../kube/kinds/duration.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { parseTime } from '../../kube/kinds/time.ts';
import { Annotation, Label, OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { phaseOf } from '../../kube/rules/machine-state.ts';
import { annotationOf, controllerOf, isDeleting, labelOf } from '../../kube/rules/metadata.ts';
import { type PendingReplacement, pendingReplacementsOf } from '../../kube/rules/pending-replacements.ts';
import { isFailed } from '../../kube/rules/preservation.ts';
import { appliedRemovalsOf } from '../../kube/rules/removal-requests.ts';
import { sizeOf } from '../../kube/rules/replication.ts';
import { inScaleDownOrder, isPending, markedAt, priorityOf, removalPriority, type Slot } from './scale-down-order.ts';

/** Keeps the annotation well inside the API server's limit. Further failed machines are replaced without a hold. */
const mostPending = 1000;

export function isCounted(machine: Machine): boolean {
  return !isDeleting(machine) && phaseOf(machine) !== 'Terminating';
}

/** A deleted machine says `Running` until its own pass comes round, and a rollout must not spend it again. */
export function isAvailable(slot: Slot): boolean {
  return !isPending(slot) && !isDeleting(slot) && (phaseOf(slot) === 'Running' || phaseOf(slot) === 'Available');
}

/** Moved here by an in-place update, which has yet to raise the set's size to match. */
export function isInTransit(machine: Machine): boolean {
  return labelOf(machine, Label.updateResult) === 'successful';
}

export function isBarredFromGrowing(set: MachineSet): boolean {
  return labelOf(set, Label.scaleUpDisabled) !== undefined;
}

export function mayGrow(set: MachineSet): boolean {
  return labelOf(set, Label.freeze) !== 'True' && !isBarredFromGrowing(set) && !isDeleting(set);
}

/** Tells the machines that were named for removal, whatever the replica count. */
export function dueIn(set: MachineSet): (machine: Machine) => boolean {
  const named = new Set(appliedRemovalsOf(set));
  const scaledAt = parseTime(annotationOf(set, Annotation.lastScaledByAutoscaler)) ?? Number.NaN;
  return (machine) =>
    named.has(machine.metadata.name) ||
    (priorityOf(machine) === removalPriority && (markedAt(machine) ?? Number.NaN) <= scaledAt);
}

/** The recorded replacements, without those whose machine was replaced or was named for removal. */
export function unfilledReplacements(set: MachineSet, machines: readonly Machine[]): PendingReplacement[] {
  const recorded = pendingReplacementsOf(set);
  if (recorded.length === 0 || isBarredFromGrowing(set)) return [];
  const closed = new Set([
    ...appliedRemovalsOf(set),
    ...machines.map((machine) => annotationOf(machine, OwnAnnotation.replaces)),
  ]);
  return recorded.filter(({ machine }) => !closed.has(machine));
}

/** The unfilled replacements whose machine is known to have left. */
function openReplacements(set: MachineSet, machines: readonly Machine[]): PendingReplacement[] {
  const present = new Set(machines.filter(isCounted).map(({ metadata }) => metadata.name));
  return unfilledReplacements(set, machines).filter(({ machine }) => !present.has(machine));
}

function isResident(machine: Machine): boolean {
  return isCounted(machine) && !isInTransit(machine);
}

/** What fills the set's size: its machines that are to stay, and its pending replacements. */
export function slotsOf(set: MachineSet, machines: readonly Machine[]): Slot[] {
  const isDue = dueIn(set);
  return [...machines.filter((machine) => isResident(machine) && !isDue(machine)), ...openReplacements(set, machines)];
}

export interface Removal {
  readonly machine: Machine;
  readonly cause: 'named' | 'surplus' | 'failed' | 'set-deleted';
}

export interface RemovalInput {
  readonly set: MachineSet;
  readonly machines: readonly Machine[];
  readonly now: number;
  /** How long the slot of a machine that never joined stays empty. */
  readonly hold: number;
  /** While true, surplus machines stay. */
  readonly defersSurplus?: boolean;
  /** Asked of failed machines. */
  isSpared(machine: Machine): boolean;
}

export interface RemovalPlan {
  readonly removals: readonly Removal[];
  /** What the set must record before it deletes. */
  readonly pending: readonly PendingReplacement[];
}

export function planRemovals(input: RemovalInput): RemovalPlan {
  const { set, machines, now } = input;
  const slots = slotsOf(set, machines);
  const excess = input.defersSurplus ? 0 : Math.max(0, slots.length - sizeOf(set));
  const ordered = excess > 0 ? inScaleDownOrder(slots, set, now) : slots;
  const surplus = ordered.slice(0, excess).flatMap((slot) => (isPending(slot) ? [] : [slot]));
  const kept = ordered.slice(excess);
  const failed = kept.flatMap((slot) => (!isPending(slot) && isFailed(slot) && !input.isSpared(slot) ? [slot] : []));

  const opened = isBarredFromGrowing(set) ? [] : failed.map((machine) => replacementFor(machine, input));
  return {
    removals: [
      ...machines
        .filter(isResident)
        .filter(dueIn(set))
        .map((machine): Removal => ({ machine, cause: 'named' })),
      ...failed.map((machine): Removal => ({ machine, cause: 'failed' })),
      ...surplus.map((machine): Removal => ({ machine, cause: 'surplus' })),
    ],
    pending: [...kept.filter(isPending), ...opened].slice(0, mostPending),
  };
}

function replacementFor(machine: Machine, { set, now, hold }: RemovalInput): PendingReplacement {
  // The autoscaler gives up on a machine that never joined at about the moment that we do.
  const mayRace = machine.status?.lastOperation?.type === 'Create' && controllerOf(set)?.kind === 'MachineDeployment';
  const seconds = mayRace && hold > 0 ? Math.ceil((now + hold) / second) : Math.floor(now / second);
  return { machine: machine.metadata.name, holdUntil: seconds * second, priority: priorityOf(machine) };
}

export interface CreationPlan {
  /** Machines to make that replace no particular one. */
  readonly additions: number;
  readonly refills: readonly PendingReplacement[];
  readonly held: readonly PendingReplacement[];
}

/** Judged after the deletions, so that a replacement never comes before them. */
export function planCreations(set: MachineSet, machines: readonly Machine[], now: number): CreationPlan {
  const pending = openReplacements(set, machines);
  const missing = Math.max(0, sizeOf(set) - machines.filter(isCounted).length);
  return {
    additions: Math.max(0, missing - pending.length),
    refills: pending.filter(({ holdUntil }) => holdUntil <= now).slice(0, missing),
    held: pending.filter(({ holdUntil }) => holdUntil > now),
  };
}
