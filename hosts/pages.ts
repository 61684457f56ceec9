/** Wires the operator's pages and metrics to Redis and the census. */
import type { FastifyInstance } from 'fastify';
import type { Connections } from '../functions/runtime/services.ts';
import { createPages } from '../inspect/pages/app.ts';
import { SnapshotReader } from '../inspect/snapshot.ts';
import type { WebhookDependencies } from '../webhooks/dependencies.ts';
import { openConnections } from './connections.ts';
import type { Host } from './host.ts';

export function openPages(
  { options, log, backend }: Host,
  { token, waker }: WebhookDependencies,
): Promise<FastifyInstance> {
  let opened: Connections | undefined;
  const reader = new SnapshotReader({
    ...{ log, notes: backend.notes, clock: Date, settings: options.settings },
    // Opened late, since a `serve` without a kubeconfig can still show what the poll has counted.
    get connections(): Connections {
      opened ??= openConnections(options);
      return opened;
    },
  });
  return createPages({ backend, token, waker, log, census: (paces) => reader.read(paces) });
}
