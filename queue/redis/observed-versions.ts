/** Hints let a key skip the pass that the echo of its own write would cause. One reads `subject:version`. */

import type { WakeUp } from '../ports.ts';
import type { RedisClient } from './connection.ts';
import { groupOf, redisKey } from './keys.ts';
import { defineScript } from './script.ts';

/** No pass ever sees this subject, so having heard of it makes a pass certain. */
const anything = '*:1';
const heardMs = 3_600_000;

/** As ZADD takes them: version, subject, version, subject… */
export function scored(hints: readonly string[]): string[] {
  return hints.flatMap((version) => version.split(':').reverse());
}

/** The value of a rest at whose end a timer brings the key back. */
export const armed = 'armed';

/**
 * A key needs no job for a change that a pass has seen. Nor does it while it is locked, since the end of that pass looks
 * at what was heard, or while a timer or its lane is about to call it. A wake-up with no version always gets a job: it
 * may be that very call, or the one that outwaits a dead worker's lock.
 */
const record = `local needJobs = {}
for index = 1, #ARGV / 3 do
  local heard, seen, lock, rest, parked = unpack(KEYS, 5 * index - 4, 5 * index)
  local key, version, subject = unpack(ARGV, 3 * index - 2, 3 * index)
  if tonumber(redis.call('ZSCORE', seen, subject) or 0) < tonumber(version) then
    redis.call('ZADD', heard, 'GT', version, subject)
    redis.call('PEXPIRE', heard, ${heardMs})
    local isExpected = redis.call('EXISTS', lock) == 1 or redis.call('GET', rest) == '${armed}' or redis.call('ZSCORE', parked, key)
    if subject == '*' or not isExpected then table.insert(needJobs, key) end
  end
end
return needJobs`;

/** Puts wake-ups on record, and gives the keys that need a job for them. */
export type HintRecorder = (wakeUps: readonly WakeUp[]) => Promise<string[]>;

export function hintRecorder(redis: RedisClient): HintRecorder {
  const script = defineScript<string[]>(redis, 'recordHints', record);
  const { heard, seen, lock, rest, parked } = redisKey;
  return (wakeUps) =>
    script(
      wakeUps.flatMap(({ key }) => [heard(key), seen(key), lock(key), rest(key), parked(groupOf(key))]),
      wakeUps.flatMap(({ key, version = anything }) => [key, ...scored([version])]),
    );
}
