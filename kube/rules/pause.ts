/** The value of a Namespace's pause annotation. A pause of the whole pool is lifted apart from a namespace's own. */

const poolMark = 'with the whole pool';

/** What a worker writes for a pause that it finds only in Redis, where version 0.1.0 kept it. */
export const carriedOverPause = 'millwright queue pause';

export function pauseValue(isPoolWide: boolean, reason = 'by millwright queue pause'): string {
  return isPoolWide ? `${poolMark}, ${reason}` : reason;
}

export function isPoolWidePause(value: string): boolean {
  return value.startsWith(poolMark);
}
