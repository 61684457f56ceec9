/** A wake-up may name the version that caused it, as `uid:version`, so that a pass's own write causes no further pass. */
import type { WakeUp } from '../ports.ts';
import type { RedisClient } from './connection.ts';
import { groupOf, redisKey } from './keys.ts';
import { defineScript } from './script.ts';

/** No object has this UID, so announcing it makes a pass certain. */
const anything = '*:1';
/** Announces that the object has gone. */
export const goneVersion = Number.MAX_SAFE_INTEGER;
export const announcedMs = 3_600_000;

/** As ZADD takes them: version, UID, version, UID… */
export function scored(versions: readonly string[]): string[] {
  return versions.flatMap((version) => version.split(':').reverse());
}

/** The value of a cooldown at whose end a timer brings the key back. */
export const armed = 'armed';

/**
 * A key needs no job for a version that a pass has observed. Nor does it while it is locked, since the end of that pass
 * looks at what was announced, or while a timer or its concurrency group is about to call it. A wake-up with no version
 * always gets a job: it may be that very call, or the one that outwaits a dead worker's lock. Where others already wait
 * for room, a job would only park the key, so that is done here.
 */
const record = `local needJobs = {}
local parkedSince, queuedAt = KEYS[#KEYS], table.remove(ARGV)
for index = 1, #ARGV / 3 do
  local announced, observed, lock, cooldown, parked = unpack(KEYS, 5 * index - 4, 5 * index)
  local key, version, uid = unpack(ARGV, 3 * index - 2, 3 * index)
  if tonumber(redis.call('ZSCORE', observed, uid) or 0) < tonumber(version) then
    redis.call('ZADD', announced, 'GT', version, uid)
    redis.call('PEXPIRE', announced, ${announcedMs})
    local isExpected = redis.call('EXISTS', lock) == 1 or redis.call('GET', cooldown) == '${armed}' or redis.call('ZSCORE', parked, key)
    if uid ~= '*' and not isExpected and redis.call('ZCOUNT', parked, '-inf', now) > 0 then
      redis.call('ZADD', parked, now, key)
      redis.call('ZADD', parkedSince, 'LT', queuedAt, key)
    elseif uid == '*' or not isExpected then
      table.insert(needJobs, key)
    end
  end
end
return needJobs`;

/** Records the versions of wake-ups, and gives the keys that need a job for them. */
export type VersionRecorder = (wakeUps: readonly WakeUp[]) => Promise<string[]>;

export function versionRecorder(redis: RedisClient): VersionRecorder {
  const script = defineScript<string[]>(redis, 'recordVersions', record);
  const { announced, observed, lock, cooldown, parked } = redisKey;
  const keysOf = (key: string): string[] => [
    announced(key),
    observed(key),
    lock(key),
    cooldown(key),
    parked(groupOf(key)),
  ];
  return (wakeUps) =>
    script(
      [...wakeUps.flatMap(({ key }) => keysOf(key)), redisKey.parkedSince],
      [...wakeUps.flatMap(({ key, version = anything }) => [key, ...scored([version])]), Date.now()],
    );
}
