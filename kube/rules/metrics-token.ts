/** How one namespace's own Prometheus reads its series, and nothing else. */
import { createHmac } from 'node:crypto';

export function namespaceMetricsPath(namespace: string): string {
  return `/metrics/${namespace}`;
}

/** Derived from the pool's token, so that `serve` checks it without storing anything, and both change together. */
export function namespaceMetricsToken(poolToken: string, namespace: string): string {
  return createHmac('sha256', poolToken).update(namespaceMetricsPath(namespace)).digest('hex');
}
