/** When a disruption budget's windows are open. */
import { Cron } from 'croner';
import { parseDuration } from '../kinds/duration.ts';
import type { DisruptionWindow } from '../kinds/machine-disruption-budget.ts';

export interface WindowState {
  readonly isOpen: boolean;
  /** The earliest time at which that may change. Infinite without windows. */
  readonly until: number;
}

/** The windows must be valid. Each lasts its duration in real time, also across a change of the clocks. */
export function windowStateAt(windows: readonly DisruptionWindow[] | undefined, now: number): WindowState {
  if (!windows?.length) return { isOpen: true, until: Number.POSITIVE_INFINITY };
  const spans = windows.map(({ schedule, duration, timeZone }) => {
    const length = parseDuration(duration) ?? 0;
    const opensAt = nextRun(schedule, timeZone, now - length) ?? Number.POSITIVE_INFINITY;
    return { opensAt, closesAt: opensAt + length };
  });
  const open = spans.filter(({ opensAt }) => opensAt <= now);
  if (open.length > 0) return { isOpen: true, until: Math.max(...open.map(({ closesAt }) => closesAt)) };
  return { isOpen: false, until: Math.min(...spans.map(({ opensAt }) => opensAt)) };
}

function nextRun(schedule: string, timeZone: string | undefined, after: number): number | undefined {
  const cron = new Cron(schedule.trim(), { timezone: timeZone || 'UTC', mode: '5-part', sloppyRanges: true });
  return cron.nextRun(new Date(after))?.getTime();
}

export function scheduleFault(schedule: string): string | undefined {
  if (schedule.length > 500 || schedule.includes(':') || schedule.trim().split(/\s+/).length !== 5) {
    return 'must have five fields (minute, hour, day, month, weekday), such as "0 22 * * 1-5"';
  }
  try {
    return nextRun(schedule, 'UTC', 0) === undefined ? 'never occurs' : undefined;
  } catch (error) {
    return `is not a cron schedule: ${(error as Error).message.replace(/^Cron\w*: /, '')}`;
  }
}

/** `Intl` also takes offsets such as `+01:00`, which would not follow daylight-saving time. */
export function isTimeZone(timeZone: string): boolean {
  try {
    return /^[a-z]/i.test(new Intl.DateTimeFormat('en', { timeZone }).resolvedOptions().timeZone);
  } catch {
    return false;
  }
}
