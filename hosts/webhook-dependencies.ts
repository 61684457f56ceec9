/** Wires the webhooks to Redis. It loads no API client and no reconciler, so that a cold start stays short. */
import { checkClass } from '../providers/class-check.ts';
import type { WakeUp } from '../queue/ports.ts';
import { startRequestNote } from '../queue/redis/keys.ts';
import type { WebhookDependencies } from '../webhooks/dependencies.ts';
import type { Host } from './host.ts';

/** Long enough for a cold worker to appear in the pool. */
const startRequestMs = 3000;

/** `startWorker` is called when there is work and no worker is alive. It must not wait for the run to end. */
export function openWebhookDependencies(
  { options, log, backend }: Host,
  startWorker?: () => Promise<void>,
): WebhookDependencies {
  const { token, sinkToken, settings, drivers } = options;
  if (!token) throw new Error('give --token or set MILLWRIGHT_TOKEN');
  if (token === sinkToken) throw new Error('--sink-token must differ from --token, as it appears in URLs');
  if (sinkToken === 'change-me') throw new Error('replace the placeholder MILLWRIGHT_SINK_TOKEN in settings.env');
  const providerNames = drivers.providers.map(({ name }) => name);

  async function wake(wakeUps: readonly WakeUp[]): Promise<void> {
    if (wakeUps.length === 0) return;
    await backend.jobs.wake(wakeUps);
    if (!startWorker || (await backend.pool.workers()).length > 0) return;
    if (!(await backend.notes.claim(startRequestNote, '1', startRequestMs))) return;
    await startWorker().catch(({ message }: Error) => log.warn({ cause: message }, 'could not start a worker'));
  }

  return {
    ...{ token, sinkToken, log },
    waker: { wake },
    notes: backend.notes,
    maxMachines: settings.maxMachines,
    serves: (namespace) => settings.namespaces?.includes(namespace) ?? true,
    reviewClass: (machineClass) => checkClass(machineClass, providerNames),
  };
}
