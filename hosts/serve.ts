/** `millwright serve`: the webhooks, for a pod or a Knative Service. */
import { readFileSync } from 'node:fs';
import type { Server } from 'node:https';
import type { FastifyInstance } from 'fastify';
import { LRUCache } from 'lru-cache';
import { addPages } from '../inspect/pages/mount.ts';
import { minute } from '../kube/kinds/duration.ts';
import { runUntil } from '../queue/bounded-run.ts';
import { type Backend, openBackend } from '../queue/redis/backend.ts';
import type { WorkerOptions } from '../queue/worker.ts';
import { listenOptions } from '../webhooks/address.ts';
import { addAdmission } from '../webhooks/admission.ts';
import { createApp } from '../webhooks/app.ts';
import { addCron } from '../webhooks/cron.ts';
import { addHealth } from '../webhooks/health.ts';
import { addReconcile } from '../webhooks/reconcile.ts';
import { addWatch } from '../webhooks/watch.ts';
import { defaultServePort } from './flags/host-flags.ts';
import { addGardenerRoutes } from './gardener.ts';
import type { Host } from './host.ts';
import type { Role, Running } from './process.ts';
import { openWebhookDependencies } from './webhook-dependencies.ts';

const certificateCheckMs = minute;

export const role: Role<Backend> = { open: openBackend, start: startServe, listens: true };

/** Admission and the pages need no Redis, so by default its trouble does not take this pod out of its Service. */
export async function startServe(host: Host, isReady = (): boolean => true): Promise<Running> {
  const { address, port = defaultServePort, admissionPort, reconcileUrl } = host.options;
  const dependencies = openWebhookDependencies(
    host,
    reconcileUrl ? async () => startRun(host, reconcileUrl) : undefined,
  );
  const stopping = new AbortController();
  // Most `serve` processes never reconcile, and need neither the code nor a kubeconfig. A failure is not kept.
  const work = new LRUCache<'work', WorkerOptions>({
    max: 1,
    fetchMethod: async () => (await import('./work.ts')).prepareWork(host),
  });

  const app = createApp(host.log);
  addHealth(app, { stopping: stopping.signal, isReady });
  addAdmission(app, dependencies);
  addWatch(app, dependencies);
  addCron(app, dependencies);
  await addGardenerRoutes(app, dependencies, host.options);
  addPages(app, async () => (await import('./pages.ts')).openPages(host, dependencies));
  addReconcile(app, dependencies, async (lengthMs) => {
    const endsAt = performance.now() + lengthMs;
    const options = await work.forceFetch('work');
    // Loading may have corrected the clock.
    const deadline = Date.now() + endsAt - performance.now();
    return runUntil(host.backend, { ...options, deadline }, stopping.signal);
  });

  const apps = [app];
  if (admissionPort) {
    const secure = createSecureApp(host);
    addAdmission(secure, dependencies);
    await addGardenerRoutes(secure, dependencies, host.options);
    await secure.listen(listenOptions(address, admissionPort));
    apps.push(secure);
  }
  await app.listen(listenOptions(address, port));
  host.log.info({ address, port, admissionPort }, 'serving webhooks');

  return {
    async stop() {
      stopping.abort();
      await Promise.all(apps.map((each) => each.close()));
    },
  };
}

/** The open request is what keeps a Knative revision up while it works, so it is left open and not awaited. */
function startRun({ options, log }: Host, url: string): void {
  import('./request-run.ts')
    .then(({ requestRun }) => requestRun(url, options.token))
    .catch(({ message }: Error) => log.warn({ cause: message }, 'a bounded run failed'));
}

/** Follows the certificate's files as they are renewed. */
function createSecureApp({ options: { tlsCertFile, tlsPrivateKeyFile }, log }: Host): FastifyInstance {
  if (!tlsCertFile || !tlsPrivateKeyFile)
    throw new Error('--admission-port needs --tls-cert-file and --tls-private-key-file');
  const read = (): { cert: Buffer; key: Buffer } => ({
    cert: readFileSync(tlsCertFile),
    key: readFileSync(tlsPrivateKeyFile),
  });
  const app = createApp(log, read());
  setInterval(() => {
    try {
      (app.server as unknown as Server).setSecureContext(read());
    } catch (error) {
      log.warn({ cause: (error as Error).message }, 'keeping the old certificate');
    }
  }, certificateCheckMs).unref();
  return app;
}
