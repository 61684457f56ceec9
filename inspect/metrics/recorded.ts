/** The series that workers record as they go, and that Redis sums over the pool. */

import { bucketBounds, type Histogram, type Measurements } from '../../queue/redis/meter.ts';
import { groupBy } from '../fleet/tree.ts';
import type { Family, Sample } from './series.ts';

const catalogue: Readonly<Record<Family['type'], Readonly<Record<string, string>>>> = {
  counter: {
    mcm_machine_stale_machines_total: 'Machines that failed their health check and were deleted by their set.',
    mcm_machine_num_failed_join: 'Machines that did not join within their creation timeout.',
    mcm_cloud_api_requests_total: 'Requests to a cloud.',
    mcm_cloud_api_requests_failed_total: 'Requests to a cloud that failed.',
    mcm_cloud_api_driver_requests_failed_total: 'Driver operations that failed.',
    mcm_misc_scrape_failure_total: 'Scrapes for which no count of the objects was to be had.',
    millwright_passes_total: 'Passes, by how they ended.',
    millwright_locks_lost_total: 'Passes that lost their lock before they ended.',
  },
  gauge: {
    mcm_machine_create_duration_seconds: 'Latest time from the creation of a Machine until its VM existed.',
    mcm_machine_initialize_duration_seconds: 'Latest time that initialising a VM took.',
    mcm_machine_join_duration_seconds: 'Latest time from the creation of a Machine until its Node joined.',
    mcm_machine_drain_duration_seconds: 'Latest time that a successful drain took.',
    mcm_machine_delete_duration_seconds: 'Latest time from the deletion of a Machine until its VM was deleted.',
  },
  histogram: {
    mcm_cloud_api_api_request_duration_seconds: 'Time that a request to a cloud took.',
    mcm_cloud_api_driver_request_duration_seconds: 'Time that a successful driver operation took.',
    millwright_queue_wait_seconds: 'Time from the wake-up of a key until its pass began.',
    millwright_pass_duration_seconds: 'Time that a pass took.',
    millwright_timer_lateness_seconds: 'Time by which a timer fired late.',
  },
};

/** Counters without labels start at zero, or a query would miss their first increase. */
const startAtZero = ['mcm_machine_stale_machines_total', 'millwright_locks_lost_total'];

function histogramSamples({ name, labels, counts, sum }: Histogram): (Sample & { name: string })[] {
  let total = 0;
  const buckets = [...bucketBounds, '+Inf'].map((bound, index) => {
    total += counts[index] ?? 0;
    return { name, metricName: `${name}_bucket`, labels: { ...labels, le: String(bound) }, value: total };
  });
  return [
    ...buckets,
    { name, metricName: `${name}_sum`, labels, value: sum },
    { name, metricName: `${name}_count`, labels, value: total },
  ];
}

export function recordedFamilies({ counters, gauges, histograms }: Measurements): Family[] {
  const samples = groupBy([...counters, ...gauges, ...histograms.flatMap(histogramSamples)], ({ name }) => name);
  return (['counter', 'gauge', 'histogram'] as const).flatMap((type) =>
    Object.entries(catalogue[type]).map(([name, help]) => {
      const values = samples.get(name) ?? (startAtZero.includes(name) ? [{ labels: {}, value: 0 }] : []);
      return { name, type, help, values };
    }),
  );
}
