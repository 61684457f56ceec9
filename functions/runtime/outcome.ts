import type { Reason } from '../../kube/reasons/table.ts';
import type { Failed, Gone, Outcome, Settled, Waiting } from '../../queue/ports.ts';

export const gone: Gone = { kind: 'gone' };
export const settled: Settled = { kind: 'settled' };

export function waiting(reason: Reason, message: string, wakeAt: number, deadline?: number): Waiting {
  return { kind: 'waiting', reason, message, wakeAt, deadline };
}

export function failed(reason: Reason, message: string, retryMs: number, deadline?: number): Failed {
  return { kind: 'failed', reason, message, retryMs, deadline };
}

/** Of several concerns of one pass, the one that needs attention first. Any alarm among them is kept. */
export function soonest(now: number, outcomes: readonly Exclude<Outcome, Gone>[]): Exclude<Outcome, Gone> {
  const dueAt = (outcome: Exclude<Outcome, Gone>): number => {
    if (outcome.kind === 'settled') return Number.POSITIVE_INFINITY;
    return outcome.kind === 'waiting' ? outcome.wakeAt : now + outcome.retryMs;
  };
  let first = outcomes.reduce((best, each) => (dueAt(each) < dueAt(best) ? each : best), settled);
  if (first.kind === 'failed') {
    // A retry backs off, and must not take the other concerns' times along.
    const limits = outcomes.flatMap((each) =>
      each.kind === 'settled' ? [] : ((each.kind === 'waiting' ? each.wakeAt : each.deadline) ?? []),
    );
    if (limits.length > 0) first = { ...first, deadline: Math.min(...limits) };
  }
  const alarm = outcomes.find((each) => each.alarm)?.alarm;
  return alarm ? { ...first, alarm } : first;
}
