import type { Entries, History, Log, Notes } from '../ports.ts';
import type { RedisAccess } from './connection.ts';
import { Jobs } from './jobs.ts';
import { type Link, openLink } from './link.ts';
import { Locks } from './locks.ts';
import { RedisMeter } from './meter.ts';
import { redisEntries, redisHistory, redisNotes } from './stores.ts';

/** Everything that lives in Redis. */
export interface Backend extends Link {
  readonly jobs: Jobs;
  readonly locks: Locks;
  readonly notes: Notes;
  readonly entries: Entries;
  readonly history: History;
  readonly meter: RedisMeter;
}

export function openBackend(access: RedisAccess, log: Log): Backend {
  const link = openLink(access, log);
  const { redis } = link;
  const jobs = new Jobs(redis);
  const meter = new RedisMeter(redis);
  return {
    ...{ ...link, jobs, meter },
    locks: new Locks(redis),
    notes: redisNotes(redis),
    entries: redisEntries(redis),
    history: redisHistory(redis),
    async close() {
      await meter.flush();
      await jobs.close();
      await link.close();
    },
  };
}
