import type { RedisClient } from './connection.ts';
import { redisKey } from './keys.ts';
import { defineScript } from './script.ts';

/** The keys that have a history and whose names contain the text. It walks all of Redis, so it is for people only. */
export async function searchHistory(redis: RedisClient, text: string): Promise<string[]> {
  if (!/^[-a-z0-9.]+$/.test(text)) return [];
  const prefix = redisKey.history('');
  // As a script with a key, so that on Redis Cluster it runs on the node that holds our slot.
  const lua = "return redis.call('SCAN', ARGV[1], 'MATCH', ARGV[2], 'COUNT', 2000)";
  const scan = defineScript<[cursor: string, keys: string[]]>(redis, 'scanHistory', lua);
  const found = new Set<string>();
  let cursor = '0';
  do {
    const [next, keys] = await scan([prefix], [cursor, `${prefix}*/*/*${text}*`]);
    for (const key of keys) found.add(key.slice(prefix.length));
    cursor = next;
  } while (cursor !== '0');
  return [...found].sort();
}
