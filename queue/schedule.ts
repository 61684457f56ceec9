/** Turns a pass's report into what is remembered of it and when its key is next looked at. */
import type { Alarm, Coalescing, Entry, Failed, Report } from './ports.ts';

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
  readonly coalescing?: Coalescing | undefined;
}

/** The delay is this share of the time spent failing, so that work goes on soon after a short outage. */
const backoffShare = 1 / 5;
/** Backing off stops here, unless the cause itself asks for longer. */
const longestBackoffMs = 60_000;
/** Between passes that wake-ups bring forward and that fail again. It grows with the time spent failing. */
const earlyPassGapMs = { least: 1000, most: 10_000 };
/** A key that has got no further for this long is taken to be stuck. */
const stuckAfterMs = { failed: 10_000, waiting: 60_000 };
const coarsestGridMs = 2500;

export function scheduleAfter(report: Report, previous: Entry | undefined, timing: Timing): Schedule {
  const { outcome, digest, cooldownMs = 0, coalescing } = report;
  const { now, jitter } = timing;
  if (outcome.kind === 'gone') return { entry: undefined, timer: undefined, alarm: undefined, cooldownMs };

  // A pass that failed may not have got as far as its alarm.
  const alarm = outcome.alarm ?? (outcome.kind === 'failed' ? previous?.alarm : undefined);
  const common = { state: outcome.kind, digest, alarm, passedAt: timing.startedAt };
  const pending = alarm && alarm.at > timing.startedAt ? alarm : undefined;

  if (outcome.kind === 'settled') {
    const resyncAt = now + Math.round(timing.resyncMs * (1 - jitter / 4));
    const dueAt = Math.min(resyncAt, pending?.at ?? resyncAt);
    return { entry: { ...common, dueAt, failures: 0 }, timer: undefined, alarm: pending, cooldownMs, coalescing };
  }

  const { reason, message, deadline } = outcome;
  // The text of an error often holds a request id, while a wait that makes progress says so.
  const goesOn =
    previous?.state === outcome.kind &&
    previous.reason === reason &&
    (outcome.kind === 'failed' || previous.message === message);
  const since = goesOn ? (previous.since ?? previous.passedAt) : now;
  const next =
    outcome.kind === 'failed'
      ? retryAfter(outcome, goesOn ? previous : undefined, now - since, timing)
      : { at: outcome.wakeAt, failures: 0, inputs: undefined, gapMs: 0 };
  const { failures, inputs } = next;
  const at = Math.ceil(next.at);
  const alarmComesFirst = pending !== undefined && pending.at <= at;
  const dueAt = alarmComesFirst ? pending.at : at;
  return {
    entry: { ...common, reason, message, deadline, failures, since, inputs, dueAt },
    timer: alarmComesFirst ? undefined : { name: timerName(outcome.kind, reason), at },
    alarm: pending,
    cooldownMs: Math.max(0, Math.min(Math.max(cooldownMs, next.gapMs), dueAt - now)),
    coalescing: coalescing && { ...coalescing, ms: Math.min(coalescing.ms, dueAt - now) },
  };
}

/** Rounded up to a grid, so that delayed wake-ups for about the same time share a job and none comes early. */
export function recheckAt(now: number, afterMs: number): number {
  const gridMs = Math.min(Math.ceil(afterMs / 4), coarsestGridMs);
  return Math.ceil((now + afterMs) / gridMs) * gridMs;
}

export function timerName(state: Entry['state'], reason: string | undefined): string {
  return state === 'failed' ? 'retry' : (reason ?? '');
}

/** Whether a pass that begins now would only repeat a failure before its retry is due. */
export function isRetryPremature(previous: Entry | undefined, inputs: string | undefined, now: number): boolean {
  return previous?.state === 'failed' && now < previous.dueAt && inputs !== undefined && inputs === previous.inputs;
}

export function isStuck({ state, since, passedAt }: Entry): boolean {
  return state !== 'settled' && since !== undefined && passedAt - since >= stuckAfterMs[state];
}

/** `previous` is the last pass, if that failed in the same way. */
function retryAfter(
  { retryMs, deadline, inputs }: Failed,
  previous: Entry | undefined,
  failingMs: number,
  { startedAt, now, jitter }: Timing,
): { at: number; failures: number; inputs: string | undefined; gapMs: number } {
  const isEarly = previous !== undefined && startedAt < previous.dueAt;
  const gapMs = isEarly ? Math.min(Math.max(failingMs, earlyPassGapMs.least), earlyPassGapMs.most) : 0;
  if (previous && isRetryPremature(previous, inputs, startedAt)) {
    return { at: previous.dueAt, failures: previous.failures, inputs, gapMs };
  }
  const at = now + Math.max(retryMs, Math.min(failingMs * backoffShare, longestBackoffMs)) * (1 + jitter / 5);
  const failures = 1 + (previous?.failures ?? 0);
  return { at: deadline !== undefined && deadline > now ? Math.min(at, deadline) : at, failures, inputs, gapMs };
}
