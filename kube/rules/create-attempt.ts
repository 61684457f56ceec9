/** The note on a Machine that a create call was begun. It is what keeps a lost reply from costing or leaking a VM. */
import * as z from 'zod';
import { second } from '../kinds/duration.ts';
import type { Machine } from '../kinds/machine.ts';
import { parseTime } from '../kinds/time.ts';
import { OwnAnnotation } from '../kinds/wire-keys.ts';
import { parseAnnotation } from './json-annotation.ts';
import { createdAt, setAnnotation } from './metadata.ts';

const schema = z.object({
  attempt: z.int(),
  startedAt: z.string().transform(parseTime).pipe(z.number()),
  /** It is known to have left no VM. */
  failed: z.boolean().catch(false),
  /** It failed after the cloud had begun it, so a VM may yet show that its successor must not double. */
  begun: z.boolean().optional(),
  /** Of the Machine that made it. A backup or a copy carries the note to another. */
  uid: z.string().optional(),
});

export type Attempt = z.infer<typeof schema>;

/** Calls are numbered from 1. */
const noCall = 0;

/** The note is written first, so its call begins a little after the time that it gives. */
const leewayMs = 2 * second;

/** Upstream's description of a machine that gave up its new VM, because another VM's Node had its name. */
export const staleNodeDescription = 'VM using old node obj';

export function attemptOf(machine: Machine): Attempt | undefined {
  return parseAnnotation(machine, OwnAnnotation.createAttempt, schema);
}

export function setAttempt(machine: Machine, note: Attempt | undefined): void {
  const stored = note && { ...note, startedAt: new Date(note.startedAt), failed: note.failed || undefined };
  setAnnotation(machine, OwnAnnotation.createAttempt, JSON.stringify(stored));
}

/** Whether this very object has made a create call. A note without a UID is told by its time. */
export function hasOwnAttempt(machine: Machine): boolean {
  const note = attemptOf(machine);
  if (!note || note.attempt === noCall) return false;
  return note.uid ? note.uid === machine.metadata.uid : note.startedAt >= createdAt(machine);
}

/** Notes that the machine found its VM without a call. An inherited note keeps its doubt about a late VM. */
export function noteAdoption(machine: Machine, now: number): void {
  const inherited = attemptOf(machine) ?? { startedAt: now, failed: true };
  setAttempt(machine, { ...inherited, attempt: noCall, uid: machine.metadata.uid });
}

export function hasAdopted(machine: Machine): boolean {
  const note = attemptOf(machine);
  return note?.attempt === noCall && note.uid === machine.metadata.uid;
}

/** A call that began any later could make its VM when nobody expects one any more. */
export function latestStart({ startedAt }: Attempt): number {
  return startedAt + leewayMs;
}

/** Until when a VM from the last attempt may still appear, so that "not found" proves nothing. */
export function doubtUntil(
  attempt: Attempt | undefined,
  driver: { callDeadlineMs: number; readLagMs: number },
): number {
  return attempt && (!attempt.failed || attempt.begun)
    ? latestStart(attempt) + driver.callDeadlineMs + driver.readLagMs
    : 0;
}

/** Whether a create call may have made a VM that the Machine does not name. */
export function hasOpenAttempt(machine: Machine): boolean {
  return !machine.spec?.providerID && attemptOf(machine)?.failed === false;
}

/** As `hasOpenAttempt`, or the call failed only after the cloud had begun it. */
export function mayHaveUnrecordedVm(machine: Machine): boolean {
  return hasOpenAttempt(machine) || (!machine.spec?.providerID && attemptOf(machine)?.begun === true);
}

/** Whether the machine still wants such a VM. Only through the VM can its deletion learn of the Node, and drain it. */
export function claimsUnrecordedVm(machine: Machine): boolean {
  return hasOpenAttempt(machine) && machine.status?.lastOperation?.description !== staleNodeDescription;
}

export function idempotencyToken({ metadata }: Machine, { attempt }: Attempt): string {
  return `${metadata.uid}-${attempt}`;
}
