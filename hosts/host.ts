import type { Log } from '../queue/ports.ts';
import { type Backend, openBackend } from '../queue/redis/backend.ts';
import { warnOfEviction, whenReady } from '../queue/redis/connection.ts';
import { HostClock } from './clock.ts';
import { openLog } from './log.ts';
import type { HostOptions } from './options.ts';

/** What every way of running Millwright starts with. */
export interface Host {
  readonly options: HostOptions;
  readonly log: Log;
  readonly backend: Backend;
  readonly clock: HostClock;
}

const redisWaitMs = 2000;

/** Opens without Redis if need be: admission still validates, and the rest starts when Redis does. */
export async function openHost(options: HostOptions): Promise<Host> {
  const log = await openLog(options);
  if (options.retired.length > 0) log.info({ flags: options.retired }, "these flags of upstream's have no effect here");
  const backend = openBackend(options.redis, log);
  // A managed Redis may forbid INFO, and then there is nothing to warn of.
  backend.redis.once('ready', () => warnOfEviction(backend.redis, log).catch(() => undefined));
  const clock = new HostClock(log);
  clock.install();
  if (await whenReady(backend.redis, redisWaitMs)) await clock.follow(() => backend.pool.time());
  return { options, log, backend, clock };
}
