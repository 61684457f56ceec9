/** Notes, entries and history in Redis. */

import type { Entries, Entry, History, HistoryItem, Notes } from '../ports.ts';
import type { RedisClient } from './connection.ts';
import { redisKey } from './keys.ts';
import { defineScript } from './script.ts';

const batchSize = 1000;
const historyLimit = { items: 40, textLength: 1000, ageMs: 3 * 24 * 3_600_000 };

export function redisNotes(redis: RedisClient): Notes {
  const lifetime = (ttlMs: number): number => Math.max(1, Math.ceil(ttlMs));
  return {
    get: async (name) => (await redis.get(redisKey.note(name))) ?? undefined,
    getMany: (names) => inBatches(names, (batch) => redis.mget(batch.map(redisKey.note))),
    set: async (name, value, ttlMs) => void (await redis.set(redisKey.note(name), value, 'PX', lifetime(ttlMs))),
    claim: async (name, value, ttlMs) =>
      (await redis.set(redisKey.note(name), value, 'PX', lifetime(ttlMs), 'NX')) !== null,
    remove: async (name) => void (await redis.del(redisKey.note(name))),
  };
}

export function redisEntries(redis: RedisClient): Entries {
  return {
    async getMany(keys) {
      return (await inBatches(keys, (batch) => redis.hmget(redisKey.entries, ...batch))).map(parseEntry);
    },
    async *scan() {
      for await (const flat of redis.hscanStream(redisKey.entries, { count: batchSize }) as AsyncIterable<string[]>) {
        for (let index = 0; index < flat.length; index += 2) {
          const entry = parseEntry(flat[index + 1]);
          if (entry) yield [flat[index] ?? '', entry];
        }
      }
    },
  };
}

export function parseEntry(text: string | null | undefined): Entry | undefined {
  return text ? JSON.parse(text) : undefined;
}

export function redisHistory(redis: RedisClient): History {
  const append = defineScript(
    redis,
    'appendHistory',
    `redis.call('RPUSH', KEYS[1], ARGV[1])
     redis.call('LTRIM', KEYS[1], -${historyLimit.items}, -1)
     redis.call('PEXPIRE', KEYS[1], ${historyLimit.ageMs})`,
  );
  return {
    async add(key, item) {
      await append(
        [redisKey.history(key)],
        [JSON.stringify({ ...item, text: item.text.slice(0, historyLimit.textLength) })],
      );
    },
    async read(key) {
      return (await redis.lrange(redisKey.history(key), 0, -1)).map((text): HistoryItem => JSON.parse(text));
    },
  };
}

async function inBatches(
  names: readonly string[],
  read: (batch: string[]) => Promise<(string | null)[]>,
): Promise<(string | undefined)[]> {
  const values: (string | undefined)[] = [];
  for (let start = 0; start < names.length; start += batchSize) {
    for (const value of await read(names.slice(start, start + batchSize))) values.push(value ?? undefined);
  }
  return values;
}
