import type { Entries, History, Log, Notes } from '../ports.ts';
import { connectRedis, type RedisAccess, type RedisClient } from './connection.ts';
import { Jobs } from './jobs.ts';
import { Locks } from './locks.ts';
import { RedisMeter } from './meter.ts';
import { RedisMonitor } from './monitor.ts';
import { Pool } from './pool.ts';
import { redisEntries, redisHistory, redisNotes } from './stores.ts';

/** Everything that lives in Redis, on one connection that fails fast while Redis is down. */
export interface Backend {
  readonly access: RedisAccess;
  readonly redis: RedisClient;
  readonly jobs: Jobs;
  readonly locks: Locks;
  readonly pool: Pool;
  readonly notes: Notes;
  readonly entries: Entries;
  readonly history: History;
  readonly meter: RedisMeter;
  readonly monitor: RedisMonitor;
  close(): Promise<void>;
}

/** Commands are refused until the connection is up; see `whenReady`. */
export function openBackend(access: RedisAccess, log: Log): Backend {
  const redis = connectRedis(access, 5000, log);
  const jobs = new Jobs(redis);
  const meter = new RedisMeter(redis);
  const monitor = new RedisMonitor(redis, log);
  return {
    ...{ access, redis, jobs, meter, monitor },
    locks: new Locks(redis),
    pool: new Pool(redis),
    notes: redisNotes(redis),
    entries: redisEntries(redis),
    history: redisHistory(redis),
    async close() {
      monitor.stop();
      await meter.flush();
      await jobs.close();
      redis.disconnect();
    },
  };
}
