/** A set's record of machines that never joined. It is kept only until one of them does. */
import * as z from 'zod';
import { hour, second } from '../kinds/duration.ts';
import type { MachineSet } from '../kinds/machine-set.ts';
import { OwnAnnotation } from '../kinds/wire-keys.ts';
import { parseAnnotation } from './json-annotation.ts';
import { annotationOf, setAnnotation } from './metadata.ts';

const schema = z.object({ count: z.int().min(0), lastAt: z.iso.datetime(), lastCause: z.string() });

/** Of the machines that have been deleted. Those that are preserved are still there to be counted. */
export type FailedJoins = z.infer<typeof schema>;

const haltsAt = 3;
const retry = { first: 30 * second, longest: hour };

export function failedJoinsOf(set: MachineSet): FailedJoins | undefined {
  return parseAnnotation(set, OwnAnnotation.failedJoins, schema);
}

export function setFailedJoins(draft: MachineSet, record: FailedJoins | undefined): void {
  setAnnotation(draft, OwnAnnotation.failedJoins, record && JSON.stringify(record));
}

export function isProven(set: MachineSet): boolean {
  return annotationOf(set, OwnAnnotation.joined) !== undefined;
}

/** Zero once a machine of the set has joined. */
export function failedJoinCount(set: MachineSet, preserved: number): number {
  return isProven(set) ? 0 : (failedJoinsOf(set)?.count ?? 0) + preserved;
}

export function haltsRollout(count: number): boolean {
  return count >= haltsAt;
}

/** As far as the set's status and annotations tell. */
export function isHopeless(set: MachineSet): boolean {
  const { availableReplicas = 0, preservedFailedReplicas = 0 } = set.status ?? {};
  return availableReplicas === 0 && haltsRollout(failedJoinCount(set, preservedFailedReplicas));
}

/** How long a halted rollout waits before it tries the next machine. */
export function retryIntervalAfter(count: number): number {
  return Math.min(retry.first * 2 ** (count - haltsAt), retry.longest);
}
