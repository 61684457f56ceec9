/** The note on a Machine that a create call was begun. It is what keeps a lost reply from costing or leaking a VM. */
import { second } from '../../kube/kinds/duration.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import { parseTime } from '../../kube/kinds/time.ts';
import { OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { annotationOf, setAnnotation } from '../../kube/rules/metadata.ts';
import type { Traits } from '../../providers/driver.ts';

export interface Attempt {
  readonly attempt: number;
  readonly startedAt: number;
  /** It is known to have left no VM. */
  readonly failed: boolean;
}

/** The note is written first, so its call begins a little after the time that it gives. */
const leewayMs = 2 * second;

/** How a machine's status says that it has given up the VM which its last attempt made. */
export const vmAbandoned = 'VM using old node obj';

export function attemptOf(machine: Machine): Attempt | undefined {
  try {
    const { attempt, startedAt, failed } = JSON.parse(annotationOf(machine, OwnAnnotation.createAttempt) ?? '');
    const time = parseTime(startedAt);
    return Number.isInteger(attempt) && time ? { attempt, startedAt: time, failed: failed === true } : undefined;
  } catch {
    return undefined;
  }
}

export function setAttempt(machine: Machine, note: Attempt | undefined): void {
  const stored = note && { ...note, startedAt: new Date(note.startedAt), failed: note.failed || undefined };
  setAnnotation(machine, OwnAnnotation.createAttempt, JSON.stringify(stored));
}

/** A call that began any later could make its VM when nobody expects one any more. */
export function latestStart({ startedAt }: Attempt): number {
  return startedAt + leewayMs;
}

/** Until when a VM from the last attempt may still appear, so that "not found" proves nothing. */
export function doubtUntil(attempt: Attempt | undefined, { callDeadlineMs, readLagMs }: Traits): number {
  return attempt && !attempt.failed ? latestStart(attempt) + callDeadlineMs + readLagMs : 0;
}

/** Whether a create call may have made a VM that the Machine does not name. */
export function hasOpenAttempt(machine: Machine): boolean {
  return !machine.spec?.providerID && attemptOf(machine)?.failed === false;
}

/** An idempotent cloud is asked under the same token for as long as that token may have a VM. */
export function nextAttempt(last: Attempt | undefined, { idempotentCreate }: Traits, now: number): Attempt {
  const repeat = last && !last.failed && idempotentCreate;
  return { attempt: repeat ? last.attempt : (last?.attempt ?? 0) + 1, startedAt: now, failed: false };
}

export function idempotencyToken({ metadata }: Machine, { attempt }: Attempt): string {
  return `${metadata.uid}-${attempt}`;
}
