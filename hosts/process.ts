/** The life of a long-running process: start, answer health checks, and stop gracefully on a signal. */
import { once } from 'node:events';
import { setFlagsFromString } from 'node:v8';
import { type Host, openHost } from './host.ts';
import type { HostOptions } from './options.ts';

export interface Running {
  stop(): Promise<void>;
}

export interface Role {
  start(host: Host): Promise<Running>;
  /** Whether it opens `--port` itself. */
  readonly listens: boolean;
}

const clockCheckMs = 10_000;

export async function runProcess(options: HostOptions, role: Role): Promise<never> {
  // On a large machine V8 lets a heap grow to four times what is live before it collects.
  setFlagsFromString('--heap-growing-percent=40');
  // Each listener fires once, so the same signal again ends the process at once.
  const signalled = Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')]);
  const stopping = new AbortController();
  const host = await openHost(options);
  const { backend, clock } = host;
  await backend.monitor.start();
  setInterval(() => void clock.follow(() => backend.pool.time()), clockCheckMs).unref();
  const running = await role.start(host);
  if (!role.listens && options.port) await answerHealthChecks(host, options.port, stopping.signal);

  await signalled;
  host.log.info({}, 'stopping');
  stopping.abort();
  await running.stop();
  await backend.close();
  process.exit(0);
}

async function answerHealthChecks({ options, log, backend }: Host, port: number, stopping: AbortSignal): Promise<void> {
  const [{ createApp, listen }, { addHealth }] = await Promise.all([
    import('../webhooks/app.ts'),
    import('../webhooks/health.ts'),
  ]);
  const app = createApp(log);
  addHealth(app, { stopping, isReady: () => backend.monitor.isWorking });
  await listen(app, options.address, port);
}
