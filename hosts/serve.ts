/** `millwright serve`: the webhooks, for a pod or a Knative Service. */
import { readFileSync } from 'node:fs';
import type { Server } from 'node:https';
import type { FastifyInstance } from 'fastify';
import { addPages } from '../inspect/pages/mount.ts';
import { runUntil } from '../queue/bounded-run.ts';
import type { WorkerOptions } from '../queue/worker.ts';
import { addAdmission } from '../webhooks/admission.ts';
import { createApp } from '../webhooks/app.ts';
import { addCron } from '../webhooks/cron.ts';
import { addHealth } from '../webhooks/health.ts';
import { addReconcile } from '../webhooks/reconcile.ts';
import { addWatch } from '../webhooks/watch.ts';
import { defaultServePort } from './flags/host-flags.ts';
import type { Host } from './host.ts';
import type { Running } from './process.ts';
import { openWebhookDependencies } from './webhook-dependencies.ts';

const certificateCheckMs = 60_000;

export async function startServe(host: Host): Promise<Running> {
  const { address, port = defaultServePort, admissionPort, reconcileUrl } = host.options;
  const dependencies = openWebhookDependencies(
    host,
    reconcileUrl ? async () => requestRun(host, reconcileUrl) : undefined,
  );
  const stopping = new AbortController();
  let work: Promise<WorkerOptions> | undefined;

  const app = createApp(host.log);
  // Admission needs no Redis, so an outage of Redis must not take this pod out of its Service.
  addHealth(app, { stopping: stopping.signal, isReady: () => true });
  addAdmission(app, dependencies);
  addWatch(app, dependencies);
  addCron(app, dependencies);
  addPages(app, async () => (await import('./pages.ts')).openPages(host, dependencies));
  addReconcile(app, dependencies, async (deadline) => {
    work ??= loadWork(host);
    return runUntil(host.backend, { ...(await work), deadline }, stopping.signal);
  });

  const apps = [app];
  if (admissionPort) {
    const secure = createSecureApp(host);
    addAdmission(secure, dependencies);
    await secure.listen({ host: address, port: admissionPort });
    apps.push(secure);
  }
  await app.listen({ host: address, port });
  host.log.info({ address, port, admissionPort }, 'serving webhooks');

  return {
    async stop() {
      stopping.abort();
      await Promise.all(apps.map((each) => each.close()));
    },
  };
}

/** Most `serve` processes never reconcile, and need neither the code nor a kubeconfig. */
async function loadWork(host: Host): Promise<WorkerOptions> {
  const [{ workerOptions }, { openConnections }] = await Promise.all([import('./work.ts'), import('./connections.ts')]);
  return workerOptions(host, openConnections(host.options));
}

/** The open request is what keeps a Knative revision up while it works, so it is left open and not awaited. */
function requestRun({ options, log }: Host, url: string): void {
  fetch(url, { method: 'POST', headers: { authorization: `Bearer ${options.token}` } })
    .then(async (response) => {
      await response.arrayBuffer();
      if (!response.ok) throw new Error(`--reconcile-url answered ${response.status}`);
    })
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
