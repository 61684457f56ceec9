/** Go's duration strings, as milliseconds. */

export const second = 1000;
export const minute = 60 * second;
export const hour = 60 * minute;

const unitMs: Record<string, number> = { ns: 1e-6, us: 1e-3, µs: 1e-3, μs: 1e-3, ms: 1, s: second, m: minute, h: hour };
const term = /(\d+(?:\.\d*)?|\.\d+)(ns|us|µs|μs|ms|s|m|h)/gy;

/** Go counts nanoseconds in an int64, and refuses what does not fit. */
const longestMs = 2 ** 63 / 1e6;

export function parseDuration(text: string | undefined): number | undefined {
  if (typeof text !== 'string') return undefined;
  const unsigned = text.replace(/^[+-]/, '');
  if (unsigned === '0') return 0;
  let total = 0;
  let consumed = 0;
  for (const [whole, amount, unit = ''] of unsigned.matchAll(term)) {
    total += Number(amount) * (unitMs[unit] ?? Number.NaN);
    consumed += whole.length;
  }
  if (consumed === 0 || consumed !== unsigned.length || !(total <= longestMs)) return undefined;
  return text.startsWith('-') && total > 0 ? -total : total;
}

/** Writes what Go would, to the millisecond: `2h0m0s`, `1m30s`, `500ms`. */
export function formatDuration(ms: number): string {
  const length = Math.round(Math.abs(ms));
  if (length === 0) return '0s';
  const sign = ms < 0 ? '-' : '';
  if (length < second) return `${sign}${length}ms`;
  const hours = length >= hour ? `${Math.floor(length / hour)}h` : '';
  const minutes = length >= minute ? `${Math.floor((length % hour) / minute)}m` : '';
  return `${sign}${hours}${minutes}${(length % minute) / second}s`;
}
