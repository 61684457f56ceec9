/** Which slots a set gives up first when it has too many. */

import { minute, second } from '../../kube/kinds/duration.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { parseTime } from '../../kube/kinds/time.ts';
import { Annotation, OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { compareByPreservation } from '../../kube/rules/auto-preservation.ts';
import {
  defaultPriority,
  hadJoined,
  instanceOf,
  isBeingCreated,
  isRestored,
  phaseOf,
} from '../../kube/rules/machine-state.ts';
import { annotationOf, createdAt } from '../../kube/rules/metadata.ts';
import type { PendingReplacement } from '../../kube/rules/pending-replacements.ts';
import { isFailed, isPreserved } from '../../kube/rules/preservation.ts';
import { appliedRemovalsOf } from '../../kube/rules/removal-requests.ts';
import { integerAnnotation, oldestFirst } from '../../kube/rules/replication.ts';

export const removalPriority = 1;

export type Slot = Machine | PendingReplacement;

const phaseOrder = ['Failed', 'CrashLoopBackOff', 'Unknown', 'Pending', 'Available', 'Running'];
/** Phases that are not listed rank -1, ahead of all that are. */
const rank = { pending: -3, youngReplacement: -2, runningReplacement: phaseOrder.indexOf('Running') - 0.5 };
const replacementYouth = 5 * minute;
/** A pass that counted just before a Machine was restored creates its stand-in just after. */
const creationLag = 30 * second;
/** A worker that froze may create one much later. Such a machine is told by its youth, since it has no workload yet. */
const lateCreation = { lag: 10 * minute, youth: 2 * minute };
const never = Number.MAX_SAFE_INTEGER;

export function isPending(slot: Slot): slot is PendingReplacement {
  return 'holdUntil' in slot;
}

export function priorityOf(slot: Slot): number {
  return isPending(slot) ? slot.priority : (integerAnnotation(slot, Annotation.priority) ?? defaultPriority);
}

export function markedAt(machine: Machine): number | undefined {
  return parseTime(annotationOf(machine, Annotation.markedForDeletion));
}

export function inScaleDownOrder(slots: readonly Slot[], set: MachineSet, now: number): Slot[] {
  const named = new Set(appliedRemovalsOf(set));
  const restoreRank = restoreRanks(slots, set, now);
  const ranked = slots.map((slot) => ({ slot, first: restoreRank(slot), ranks: ranksOf(slot, named, now) }));
  ranked.sort(
    (a, b) =>
      a.first - b.first ||
      byPreservation(a.slot, b.slot, now) ||
      a.ranks.reduce((found, each, index) => found || each - (b.ranks[index] ?? 0), 0) ||
      (isPending(a.slot) || isPending(b.slot) ? 0 : oldestFirst(a.slot, b.slot)),
  );
  return ranked.map(({ slot }) => slot);
}

/**
 * A set that is restored before its machines makes stand-ins, which must go rather than the machines that run the
 * workload. A copy of another machine also arrives with a VM, but it is the one too many.
 */
function restoreRanks(slots: readonly Slot[], set: MachineSet, now: number): (slot: Slot) => number {
  const machines = slots.flatMap((slot) => (isPending(slot) ? [] : [slot]));
  const copies = copiesAmong(machines);
  const restored = machines.filter((machine) => isRestored(machine) && !copies.has(machine));
  const restoredAt = Math.max(...restored.map(createdAt));
  const isStandIn = (slot: Slot): boolean =>
    !isPending(slot) &&
    !isRestored(slot) &&
    createdAt(slot) >= createdAt(set) &&
    createdAt(slot) <= restoredAt + (now < createdAt(slot) + lateCreation.youth ? lateCreation.lag : creationLag);
  const hasStandIns = machines.some(isStandIn);
  return (slot) => {
    if (copies.has(slot)) return 0;
    // A stand-in that the set had room for stays for good, and must not go in place of the autoscaler's choice.
    if (hasStandIns && priorityOf(slot) === removalPriority && !isProtected(slot, now)) return 1;
    return isStandIn(slot) ? 2 : 3;
  };
}

function copiesAmong(machines: readonly Machine[]): Set<Slot> {
  // Within one second, the copy is the one that arrived with a VM, or has been failed for that.
  const looksCopied = (machine: Machine): number => Number(isRestored(machine)) + 2 * Number(isFailed(machine));
  const originalFirst = (a: Machine, b: Machine): number =>
    createdAt(a) - createdAt(b) || looksCopied(a) - looksCopied(b);
  const seen = new Set<string>();
  const copies = new Set<Slot>();
  for (const machine of machines.toSorted(originalFirst)) {
    const instance = instanceOf(machine.spec?.providerID);
    if (instance && seen.has(instance)) copies.add(machine);
    if (instance) seen.add(instance);
  }
  return copies;
}

/** Older autoscalers give up on a machine that never joined even if it is preserved, and mean that one and no other. */
function isProtected(slot: Slot, now: number): slot is Machine {
  if (isPending(slot) || !isPreserved(slot, now)) return false;
  return !(priorityOf(slot) === removalPriority && isFailed(slot) && !hadJoined(slot));
}

function byPreservation(a: Slot, b: Slot, now: number): number {
  if (isProtected(a, now) && isProtected(b, now)) return compareByPreservation(a, b, now);
  return Number(isProtected(a, now)) - Number(isProtected(b, now));
}

function ranksOf(slot: Slot, named: ReadonlySet<string>, now: number): number[] {
  if (isPending(slot)) return [1, slot.priority, never, rank.pending];
  // A restored machine had joined, and most likely runs, even if its cloud could not be asked so far.
  const phase = isRestored(slot) && isBeingCreated(slot) ? 'Running' : (phaseOf(slot) ?? '');
  const replaced = annotationOf(slot, OwnAnnotation.replaces);
  // A request that crossed with the replacement was meant for this slot, whatever has become of the machine in it.
  const replacesNamed = replaced !== undefined && named.has(replaced);
  // A decrement without a name may be the autoscaler's late answer to the failure that this machine made good.
  const isYoung = replaced !== undefined && now < createdAt(slot) + replacementYouth;
  const youngRank = phase === 'Running' ? rank.runningReplacement : rank.youngReplacement;
  return [
    replacesNamed ? 0 : 1,
    priorityOf(slot),
    markedAt(slot) ?? never,
    isYoung ? youngRank : phaseOrder.indexOf(phase),
  ];
}

export function nameOfSlot(slot: Slot): string {
  return isPending(slot) ? slot.machine : slot.metadata.name;
}
