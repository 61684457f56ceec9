/** Hints let a key skip the pass that the echo of its own write would cause. One reads `subject:version`. */
import { redisKey } from './keys.ts';
import type { WakeUp } from './ports.ts';
import type { RedisClient } from './redis.ts';
import { defineScript } from './script.ts';

/** No pass ever sees this subject, so having heard of it makes a pass certain. */
const anything = '*:1';
const heardMs = 3_600_000;

/** As ZADD takes them: version, subject, version, subject… */
export function scored(hints: readonly string[]): string[] {
  return hints.flatMap((hint) => hint.split(':').reverse());
}

export function hintRecorder(redis: RedisClient): (wakeUps: readonly WakeUp[]) => Promise<unknown> {
  const record = defineScript(
    redis,
    'recordHints',
    `for index, heard in ipairs(KEYS) do
       redis.call('ZADD', heard, 'GT', ARGV[2 * index - 1], ARGV[2 * index])
       redis.call('PEXPIRE', heard, ${heardMs})
     end`,
  );
  return (wakeUps) =>
    record(
      wakeUps.map(({ key }) => redisKey.heard(key)),
      scored(wakeUps.map(({ hint }) => hint ?? anything)),
    );
}
