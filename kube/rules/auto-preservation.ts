/**
 * Preservation as a set sees it. A pass reads the Nodes of the machines for which `dependsOnNode` holds, carries out
 * `planAutoPreservation`, and only then asks `verdictOnFailed` about each machine as it now stands.
 */

import type { Node } from '../kinds/core.ts';
import type { Machine } from '../kinds/machine.ts';
import { Annotation } from '../kinds/wire-keys.ts';
import { hadJoined } from './machine-state.ts';
import { createdAt, isDeleting, setAnnotation } from './metadata.ts';
import {
  asksForPreservation,
  effectiveWish,
  expiryOf,
  isExpired,
  isFailed,
  isPreserved,
  setOwnWish,
  wishOf,
} from './preservation.ts';

/** Undefined when the machine has no Node, or the API server says that it does not exist. */
export type ObservedNode = Node | undefined | 'unreadable';

/** Only these machines' fate hangs on their Node's annotation. For all others, any summary gives the same answer. */
export function dependsOnNode(machine: Machine): boolean {
  return isFailed(machine) && !isDeleting(machine) && expiryOf(machine) === undefined;
}

/** What `status.autoPreserveFailedMachineCount` counts. */
export function isAutoPreserved(machine: Machine): boolean {
  return !isDeleting(machine) && wishOf(machine) === 'auto-preserved';
}

export interface AutoPreservationInput {
  /** All of the set's machines, from a read that includes its earlier writes. */
  readonly machines: readonly Machine[];
  readonly limit: number;
  /** How many of them may be machines that never joined. No further limit if absent. */
  readonly neverJoinedLimit?: number | undefined;
  readonly now: number;
  nodeOf(machine: Machine): ObservedNode;
  /** A machine that is going anyway, as when the autoscaler named it, is not worth a slot. */
  isLeaving(machine: Machine): boolean;
}

/** Release before preserving, and write conditionally, so that the limit holds at every moment. */
export interface AutoPreservationPlan {
  readonly release: readonly Machine[];
  readonly preserve: readonly Machine[];
}

export function planAutoPreservation(input: AutoPreservationInput): AutoPreservationPlan {
  const { machines, now } = input;
  const annotated = machines.filter(isAutoPreserved);
  // An expired machine is about to go. Left in its slot, it would cost another machine its life.
  const expired = annotated.filter((machine) => isExpired(machine, now));
  const unexpired = annotated.filter((machine) => !isExpired(machine, now)).sort(oldestFirst);
  const { neverJoinedLimit = Number.POSITIVE_INFINITY } = input;
  const neverJoined = unexpired.filter((machine) => !hadJoined(machine));
  const inTheWay = neverJoined.slice(0, Math.max(0, neverJoined.length - neverJoinedLimit));
  const holders = unexpired.filter((machine) => !inTheWay.includes(machine));
  const free = Math.max(0, input.limit) - holders.length;
  if (free <= 0) return { release: [...expired, ...inTheWay, ...holders.slice(0, -free)], preserve: [] };

  const isCandidate = (machine: Machine): boolean => {
    if (!dependsOnNode(machine) || isAutoPreserved(machine) || input.isLeaving(machine)) return false;
    const node = input.nodeOf(machine);
    return node !== 'unreadable' && effectiveWish(machine, node) === 'none';
  };
  const candidates = machines.filter(isCandidate).sort(oldestFirst).reverse();
  const passedOver = candidates
    .filter((each) => !hadJoined(each))
    .slice(Math.max(0, neverJoinedLimit - neverJoined.length));
  const preserve = candidates.filter((machine) => !passedOver.includes(machine)).slice(0, free);
  return { release: [...expired, ...inTheWay], preserve };
}

function oldestFirst(a: Machine, b: Machine): number {
  const never = Number.MAX_SAFE_INTEGER;
  return (
    createdAt(a) - createdAt(b) ||
    (expiryOf(a) ?? never) - (expiryOf(b) ?? never) ||
    (a.metadata.name < b.metadata.name ? -1 : 1)
  );
}

export function markAutoPreserved(draft: Machine): void {
  setOwnWish(draft, 'auto-preserved');
}

export function unmarkAutoPreserved(draft: Machine): void {
  if (wishOf(draft) === 'auto-preserved') setAnnotation(draft, Annotation.preserve, undefined);
}

/**
 * Only `delete` deletes. After `starting` (preservation is about to begin) and `unsure` (the Node could not be read)
 * the set must look again soon, since no change to the Machine may follow.
 */
export type FailedVerdict = 'preserved' | 'starting' | 'unsure' | 'delete';

export function verdictOnFailed(machine: Machine, node: ObservedNode, now: number): FailedVerdict {
  if (isPreserved(machine, now)) return 'preserved';
  if (isExpired(machine, now)) return 'delete';
  if (node === 'unreadable') return 'unsure';
  return asksForPreservation(effectiveWish(machine, node)) ? 'starting' : 'delete';
}

/** Whether `status.failedMachines` leaves the machine out: it is failed, and preserved or about to be. */
export function isKeptForInspection(machine: Machine, node: ObservedNode): boolean {
  if (!isFailed(machine)) return false;
  if (expiryOf(machine) !== undefined) return true;
  return !isDeleting(machine) && asksForPreservation(effectiveWish(machine, node === 'unreadable' ? undefined : node));
}

/**
 * The first criterion of scale-down. Ordinary machines go first, then automatically preserved ones, then those
 * preserved on request, each by earliest expiry. Zero leaves the choice to the ordinary order.
 */
export function compareByPreservation(a: Machine, b: Machine, now: number): number {
  const rank = (machine: Machine): number => {
    if (!isPreserved(machine, now)) return 0;
    return wishOf(machine) === 'auto-preserved' ? 1 : 2;
  };
  if (rank(a) !== rank(b) || rank(a) === 0) return rank(a) - rank(b);
  return (expiryOf(a) ?? 0) - (expiryOf(b) ?? 0);
}
