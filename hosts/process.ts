/** The life of a long-running process: start, answer health checks, and stop gracefully on a signal. */
import { once } from 'node:events';
import type { Link } from '../queue/redis/link.ts';
import { serveHealth } from '../webhooks/health.ts';
import { type Host, type OpenRedis, openHost } from './host.ts';
import type { HostOptions } from './options.ts';

export interface Running {
  stop(): Promise<void>;
}

export interface Role<B extends Link> {
  readonly open: OpenRedis<B>;
  start(host: Host<B>): Promise<Running>;
  /** Whether it opens `--port` itself. */
  readonly listens: boolean;
}

const clockCheckMs = 10_000;

export async function runProcess<B extends Link>(options: HostOptions, role: Role<B>): Promise<never> {
  // Each listener fires once, so the same signal again ends the process at once.
  const signalled = Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')]);
  const stopping = new AbortController();
  const host = await openHost(options, role.open);
  const { backend, clock } = host;
  await backend.monitor.start();
  setInterval(() => void clock.follow(() => backend.pool.time()), clockCheckMs).unref();
  const running = await role.start(host);
  const health = { stopping: stopping.signal, isReady: () => backend.monitor.isWorking };
  if (!role.listens && options.port) await serveHealth(health, options.address, options.port);

  await signalled;
  host.log.info({}, 'stopping');
  stopping.abort();
  await running.stop();
  await backend.close();
  process.exit(0);
}
