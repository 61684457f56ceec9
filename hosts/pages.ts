/** Wires the operator's pages and metrics to Redis and the control cluster. */
import type { FastifyInstance } from 'fastify';
import { Clusters } from '../functions/runtime/clusters.ts';
import { createPages } from '../inspect/pages/app.ts';
import { SnapshotReader, type Tally } from '../inspect/snapshot.ts';
import type { NamespacedObject } from '../kube/kinds/meta.ts';
import { machineResources } from '../kube/kinds/resources.ts';
import { createApp } from '../webhooks/app.ts';
import type { WebhookDependencies } from '../webhooks/dependencies.ts';
import { isToken } from '../webhooks/tokens.ts';
import { openConnections } from './connections.ts';
import type { Host } from './host.ts';

export function openPages(host: Host, { token, waker }: WebhookDependencies): Promise<FastifyInstance> {
  const { options, log, backend } = host;
  let clusters: Clusters | undefined;
  async function list(tally: Tally): Promise<void> {
    // Opened late, since a `serve` without a kubeconfig can still show the poll's snapshot.
    clusters ??= new Clusters({ settings: options.settings, clock: Date, connections: openConnections(options) });
    for (const resource of machineResources) {
      for await (const object of clusters.scanServed(resource)) tally.add(object as NamespacedObject);
    }
  }
  const snapshots = new SnapshotReader({ notes: backend.notes, clock: Date, log, list });
  return createPages(createApp(log), { backend, snapshots, waker, token, isToken });
}
