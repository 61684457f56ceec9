import { readFileSync } from 'node:fs';
import type { Option } from 'commander';
import type { RedisAccess } from '../../queue/redis/connection.ts';
import { parseRedisUrl } from '../../queue/redis/url.ts';
import { flag } from './values.ts';

export interface RedisValues {
  readonly redisUrl?: string;
  readonly redisCaFile?: string;
}

export function redisFlags(): Option[] {
  return [
    flag('--redis-url <url>', 'redis://, rediss://, redis+sentinel://host,host/master or redis+cluster://host,host'),
    flag('--redis-ca-file <file>', "the authority that signed Redis's certificate"),
  ];
}

/** Parsed here rather than by the flag, whose errors would repeat the URL and its password. */
export function readRedisAccess({ redisUrl, redisCaFile }: RedisValues): RedisAccess {
  if (!redisUrl) throw new Error('give --redis-url or set MILLWRIGHT_REDIS_URL');
  return { address: parseRedisUrl(redisUrl), ca: redisCaFile ? readFileSync(redisCaFile) : undefined };
}
