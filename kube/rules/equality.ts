/**
 * Equality as Go clients see it. They drop zero values, add empty structures and respell durations when they rewrite
 * an object, and none of that may look like a change.
 */

import { parseDuration } from '../kinds/duration.ts';
import { sameJson } from '../kinds/json.ts';
import { parseTime } from '../kinds/time.ts';

export const durationFields = [
  'creationTimeout',
  'healthTimeout',
  'drainTimeout',
  'inPlaceUpdateTimeout',
  'machinePreserveTimeout',
] as const;

const durations = new Set<string>(durationFields);
const times = new Set(['timeAdded', 'lastUpdateTime', 'lastTransitionTime', 'lastHeartbeatTime', 'preserveExpiryTime']);
const stringMaps = new Set(['labels', 'annotations', 'matchLabels']);
const meaningfulWhenZero = new Set([
  ...durationFields,
  ...['maxEvictRetries', 'nodeConditions', 'disableHealthTimeout', 'maxSurge', 'maxUnavailable'],
  ...['revisionHistoryLimit', 'progressDeadlineSeconds', 'collisionCount', 'rollbackTo', 'selector'],
]);

/** For any part of a Machine, MachineSet or MachineDeployment. */
export function sameMeaning(a: unknown, b: unknown): boolean {
  return sameJson(a, b) || canonicalText(a) === canonicalText(b);
}

/** One text for all spellings of a value. Template hashes are made from it, so it must never change. */
export function canonicalText(value: unknown): string {
  return JSON.stringify(canonical(value, '') ?? null);
}

function canonical(value: unknown, field: string): unknown {
  if (value === null || value === undefined) return undefined;
  const kept = meaningfulWhenZero.has(field);
  if (Array.isArray(value)) return value.length > 0 ? value.map((item) => canonical(item, '') ?? null) : undefined;
  if (typeof value === 'object') {
    const entries = Object.entries(value)
      .map(([key, item]) => [key, stringMaps.has(field) ? (item ?? '') : canonical(item, key)] as const)
      .filter(([, item]) => item !== undefined)
      .sort(([a], [b]) => (a < b ? -1 : 1));
    return entries.length > 0 || kept ? Object.fromEntries(entries) : undefined;
  }
  if (typeof value === 'string' && durations.has(field)) return parseDuration(value) ?? value;
  if (typeof value === 'string' && times.has(field)) return parseTime(value) ?? value;
  return value || kept ? value : undefined;
}
