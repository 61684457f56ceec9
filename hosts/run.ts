/** `millwright run`: the webhooks, the relay and a worker in one process. More workers may join it. */
import { isIPv6 } from 'node:net';
import { type Backend, openBackend } from '../queue/redis/backend.ts';
import { defaultServePort } from './flags/host-flags.ts';
import type { Host } from './host.ts';
import type { Role, Running } from './process.ts';
import { startRelay } from './relay.ts';
import { startServe } from './serve.ts';
import { startWorker } from './worker.ts';

export const role: Role<Backend> = { open: openBackend, start: startAll, listens: true };

async function startAll(host: Host): Promise<Running> {
  const { options, backend } = host;
  const serve = await startServe(host, () => backend.monitor.isWorking);
  const worker = await startWorker(host);
  // `--sink-url` may name a Service, which leaves this pod out until it is ready.
  const relay = await startRelay({ ...host, options: { ...options, sinkUrl: ownUrl(options) } });
  return {
    async stop() {
      await relay.stop();
      await Promise.all([worker.stop(), serve.stop()]);
    },
  };
}

function ownUrl({ address, port = defaultServePort }: Host['options']): string {
  const reachable = address === '0.0.0.0' || address === '::' ? '127.0.0.1' : address;
  return `http://${isIPv6(reachable) ? `[${reachable}]` : reachable}:${port}`;
}
