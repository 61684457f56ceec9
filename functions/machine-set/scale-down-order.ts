/** Which slots a set gives up first when it has too many. */

import { minute } from '../../kube/kinds/duration.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import { parseTime } from '../../kube/kinds/time.ts';
import { Annotation, OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { compareByPreservation } from '../../kube/rules/auto-preservation.ts';
import { defaultPriority, phaseOf } from '../../kube/rules/machine-state.ts';
import { annotationOf, createdAt } from '../../kube/rules/metadata.ts';
import type { PendingReplacement } from '../../kube/rules/pending-replacements.ts';
import { isPreserved } from '../../kube/rules/preservation.ts';
import { integerAnnotation, oldestFirst } from '../../kube/rules/replication.ts';

export const removalPriority = 1;

export type Slot = Machine | PendingReplacement;

const phaseOrder = ['Failed', 'CrashLoopBackOff', 'Unknown', 'Pending', 'Available', 'Running'];
/** Phases that are not listed rank -1, ahead of all that are. */
const rank = { pending: -3, youngReplacement: -2 };
const replacementYouth = 5 * minute;
const never = Number.MAX_SAFE_INTEGER;

export function isPending(slot: Slot): slot is PendingReplacement {
  return 'holdUntil' in slot;
}

export function priorityOf(machine: Machine): number {
  return integerAnnotation(machine, Annotation.priority) ?? defaultPriority;
}

export function markedAt(machine: Machine): number | undefined {
  return parseTime(annotationOf(machine, Annotation.markedForDeletion));
}

/** `named` holds the machines that the autoscaler asked to remove. */
export function inScaleDownOrder(slots: readonly Slot[], named: ReadonlySet<string>, now: number): Slot[] {
  const ranked = slots.map((slot) => ({ slot, ranks: ranksOf(slot, named, now) }));
  ranked.sort(
    (a, b) =>
      byPreservation(a.slot, b.slot, now) ||
      a.ranks.reduce((found, each, index) => found || each - (b.ranks[index] ?? 0), 0) ||
      (isPending(a.slot) || isPending(b.slot) ? 0 : oldestFirst(a.slot, b.slot)),
  );
  return ranked.map(({ slot }) => slot);
}

function byPreservation(a: Slot, b: Slot, now: number): number {
  if (!isPending(a) && !isPending(b)) return compareByPreservation(a, b, now);
  const weight = (slot: Slot): number => Number(!isPending(slot) && isPreserved(slot, now));
  return weight(a) - weight(b);
}

function ranksOf(slot: Slot, named: ReadonlySet<string>, now: number): number[] {
  if (isPending(slot)) return [1, slot.priority, never, rank.pending];
  const phase = phaseOf(slot) ?? '';
  const replaced = annotationOf(slot, OwnAnnotation.replaces);
  // A request that crossed with the refill was meant for this slot, whatever has become of the machine in it.
  const standsInForNamed = replaced !== undefined && named.has(replaced);
  // A decrement without a name may be the autoscaler's late answer to the failure that this machine made good.
  const isYoungReplacement = replaced !== undefined && phase !== 'Running' && now < createdAt(slot) + replacementYouth;
  return [
    standsInForNamed ? 0 : 1,
    priorityOf(slot),
    markedAt(slot) ?? never,
    isYoungReplacement ? rank.youngReplacement : phaseOrder.indexOf(phase),
  ];
}
