import { type ClientConnections, openConnections } from './connections.ts';
import type { HostOptions } from './options.ts';

/** What `serve` reads with, for its pages and webhooks. Only `/reconcile` needs a worker's rights. */
export function openServeConnections(options: HostOptions): ClientConnections {
  return openConnections({ ...options, controlKubeconfig: options.serveKubeconfig ?? options.controlKubeconfig });
}
