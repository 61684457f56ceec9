import type { Meter } from '../../queue/ports.ts';

/** Records one request to a cloud under upstream's metric names. */
export async function metered<T>(
  meter: Meter,
  labels: { readonly provider: string; readonly service: string },
  call: () => Promise<T>,
): Promise<T> {
  const startedAt = performance.now();
  meter.count('mcm_cloud_api_requests_total', labels);
  try {
    return await call();
  } catch (error) {
    meter.count('mcm_cloud_api_requests_failed_total', labels);
    throw error;
  } finally {
    meter.observe('mcm_cloud_api_api_request_duration_seconds', labels, (performance.now() - startedAt) / 1000);
  }
}
