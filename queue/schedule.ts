/** Turns a pass's report into what is remembered of it and when its key is next looked at. */
import type { Alarm, Entry, Failed, Report } from './ports.ts';

export interface Timing {
  readonly startedAt: number;
  readonly now: number;
  readonly resyncMs: number;
  /** From 0 to 1; spreads retries and resyncs. */
  readonly jitter: number;
}

export interface Schedule {
  /** Undefined once the object is gone. */
  readonly entry: Entry | undefined;
  /** The key's next timer. A settled key has none: the poll sees when it is due. */
  readonly timer: Alarm | undefined;
  readonly alarm: Alarm | undefined;
  readonly cooldownMs: number;
}

/** Backing off stops here, unless the cause itself asks for longer. */
const longestBackoffMs = 60_000;

export function scheduleAfter(report: Report, previous: Entry | undefined, timing: Timing): Schedule {
  const { outcome, digest, cooldownMs = 0 } = report;
  const { now, jitter } = timing;
  if (outcome.kind === 'gone') return { entry: undefined, timer: undefined, alarm: undefined, cooldownMs };

  // A pass that failed may not have got as far as its alarm.
  const alarm = outcome.alarm ?? (outcome.kind === 'failed' ? previous?.alarm : undefined);
  const common = { state: outcome.kind, digest, alarm, passedAt: timing.startedAt };
  const pending = alarm && alarm.at > timing.startedAt ? alarm : undefined;

  if (outcome.kind === 'settled') {
    const resyncAt = now + Math.round(timing.resyncMs * (1 - jitter / 4));
    const dueAt = Math.min(resyncAt, pending?.at ?? resyncAt);
    return { entry: { ...common, dueAt, failures: 0 }, timer: undefined, alarm: pending, cooldownMs };
  }

  const { reason, message, deadline } = outcome;
  const failures = outcome.kind === 'failed' ? 1 + (previous?.reason === reason ? previous.failures : 0) : 0;
  const at = Math.ceil(outcome.kind === 'failed' ? retryAt(outcome, failures, timing) : outcome.wakeAt);
  const alarmComesFirst = pending !== undefined && pending.at <= at;
  return {
    entry: { ...common, reason, message, deadline, failures, dueAt: alarmComesFirst ? pending.at : at },
    timer: alarmComesFirst ? undefined : { name: outcome.kind === 'failed' ? 'retry' : reason, at },
    alarm: pending,
    cooldownMs: Math.max(0, Math.min(cooldownMs, at - now)),
  };
}

function retryAt({ retryMs, deadline }: Failed, failures: number, { now, jitter }: Timing): number {
  const backoffMs = Math.min(retryMs * 2 ** Math.min(failures - 1, 20), Math.max(retryMs, longestBackoffMs));
  const at = now + backoffMs * (1 + jitter / 5);
  return deadline !== undefined && deadline > now ? Math.min(at, deadline) : at;
}
