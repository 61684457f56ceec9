/** `millwright worker`: a standing worker. */
import { QueueWorker } from '../queue/worker.ts';
import type { Host } from './host.ts';
import type { Running } from './process.ts';
import { prepareWork } from './work.ts';

/** Within the 30 seconds that a pod gets by default. */
const graceMs = 25_000;

export async function startWorker(host: Host): Promise<Running> {
  const worker = new QueueWorker(host.backend, await prepareWork(host));
  await worker.beat();
  host.log.info({ worker: worker.id, namespaces: host.options.settings.namespaces ?? 'all' }, 'working');
  return { stop: () => worker.stop(graceMs) };
}
