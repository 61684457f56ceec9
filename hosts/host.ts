import type { Log } from '../queue/ports.ts';
import type { Backend } from '../queue/redis/backend.ts';
import { type RedisAccess, warnOfEviction, whenReady } from '../queue/redis/connection.ts';
import type { Link } from '../queue/redis/link.ts';
import { HostClock } from './clock.ts';
import { openLog } from './log.ts';
import type { HostOptions } from './options.ts';

/** What every way of running Millwright starts with. */
export interface Host<B extends Link = Backend> {
  readonly options: HostOptions;
  readonly log: Log;
  readonly backend: B;
  readonly clock: HostClock;
}

export type OpenRedis<B> = (access: RedisAccess, log: Log) => B;

const redisWaitMs = 2000;

/** Opens without Redis if need be: admission still validates, and the rest starts when Redis does. */
export async function openHost<B extends Link>(options: HostOptions, open: OpenRedis<B>): Promise<Host<B>> {
  const log = await openLog(options);
  if (options.retired.length > 0) log.info({ flags: options.retired }, "these flags of upstream's have no effect here");
  const backend = open(options.redis, log);
  // A managed Redis may forbid INFO, and then there is nothing to warn of.
  backend.redis.once('ready', () => warnOfEviction(backend.redis, log).catch(() => undefined));
  const clock = new HostClock(log);
  clock.install();
  if (await whenReady(backend.redis, redisWaitMs)) await clock.follow(() => backend.pool.time());
  return { options, log, backend, clock };
}
