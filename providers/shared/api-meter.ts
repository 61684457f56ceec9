import type { Meter } from '../../queue/ports.ts';

/** Records one request to a cloud under upstream's metric names. */
export async function metered<T>(
  meter: Meter,
  labels: { readonly provider: string; readonly service: string },
  namespace: string,
  call: () => Promise<T>,
): Promise<T> {
  const startedAt = performance.now();
  // Counted again for the namespace, whose own scrape may show nothing of another's.
  const count = (name: string): void => {
    for (const each of [labels, { ...labels, namespace }]) meter.count(name, each);
  };
  count('mcm_cloud_api_requests_total');
  try {
    return await call();
  } catch (error) {
    count('mcm_cloud_api_requests_failed_total');
    throw error;
  } finally {
    meter.observe('mcm_cloud_api_api_request_duration_seconds', labels, (performance.now() - startedAt) / 1000);
  }
}
