/** Wires the operator's pages and metrics to Redis and the control cluster. */
import type { FastifyInstance } from 'fastify';
import { listBudgets } from '../functions/periodic/poll/budgets.ts';
import { type Listing, listMachineObjects } from '../functions/periodic/poll/listing.ts';
import { ConsentReader } from '../functions/runtime/consent-reader.ts';
import type { Connections } from '../functions/runtime/services.ts';
import { createPages } from '../inspect/pages/app.ts';
import type { Tally } from '../inspect/snapshot.ts';
import { SnapshotReader } from '../inspect/snapshot-reader.ts';
import { createApp } from '../webhooks/app.ts';
import type { WebhookDependencies } from '../webhooks/dependencies.ts';
import { isToken } from '../webhooks/tokens.ts';
import type { Host } from './host.ts';
import { openServeConnections } from './serve-connections.ts';

export function openPages(host: Host, { token, waker }: WebhookDependencies): Promise<FastifyInstance> {
  const { options, log, backend } = host;
  const { settings } = options;
  let connections: Connections | undefined;
  async function list(begin: () => Tally): Promise<Listing<Tally>> {
    // Opened late, since a `serve` without a kubeconfig can still show the poll's snapshot.
    connections ??= openServeConnections(options);
    const optedIn = settings.gardener && (await new ConsentReader({ settings, connections, clock: Date }).ofAll());
    const served = optedIn ? [...optedIn.keys()] : settings.namespaces;
    const listing = await listMachineObjects(connections.control, served, begin);
    for (const budget of await listBudgets(connections.control, served)) listing.sink.add(budget);
    return listing;
  }
  const snapshots = new SnapshotReader({
    notes: backend.notes,
    clock: Date,
    log,
    list,
    pollPeriod: settings.pollPeriod,
  });
  return createPages(createApp(log), { backend, snapshots, waker, token, isToken, log });
}
