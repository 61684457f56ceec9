import type { Log } from '../ports.ts';
import { connectRedis, type RedisAccess, type RedisClient } from './connection.ts';
import { RedisMonitor } from './monitor.ts';
import { Pool } from './pool.ts';

/** One connection that fails fast while Redis is down. A process that touches no job needs no more, and no BullMQ. */
export interface Link {
  readonly access: RedisAccess;
  readonly redis: RedisClient;
  readonly pool: Pool;
  readonly monitor: RedisMonitor;
  close(): Promise<void>;
}

/** Commands are refused until the connection is up; see `whenReady`. */
export function openLink(access: RedisAccess, log: Log): Link {
  const redis = connectRedis(access, 5000, log);
  const monitor = new RedisMonitor(redis, log);
  return {
    ...{ access, redis, monitor },
    pool: new Pool(redis),
    async close() {
      monitor.stop();
      redis.disconnect();
    },
  };
}
