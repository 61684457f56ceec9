/** `millwright worker`: a standing worker. */

import { type Backend, openBackend } from '../queue/redis/backend.ts';
import { QueueWorker } from '../queue/worker.ts';
import type { Host } from './host.ts';
import type { Role, Running } from './process.ts';
import { prepareWork } from './work.ts';

/** Within the 30 seconds that a pod gets by default. */
const graceMs = 25_000;

export const role: Role<Backend> = { open: openBackend, start: startWorker, listens: false };

export async function startWorker(host: Host): Promise<Running> {
  const worker = new QueueWorker(host.backend, await prepareWork(host));
  await worker.beat();
  host.log.info({ worker: worker.id, namespaces: host.options.settings.namespaces ?? 'all' }, 'working');
  return { stop: () => worker.stop(graceMs) };
}
