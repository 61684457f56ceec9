/** Gauges that upstream has no counterpart of: the state of the queue, and what the fleet is waiting for. */

import type { QueueStats } from '../../queue/redis/inspection.ts';
import { phases } from '../fleet/concern.ts';
import { groupBy, itemsOf, type Overview } from '../fleet/overview.ts';
import { rowsOfKind, type Snapshot } from '../fleet/rows.ts';
import { type Family, gauge, type Sample } from './series.ts';

const only = (value: number): Sample[] => [{ labels: {}, value }];

export function queueGauges({ depths, oldestWaitingAt, locks, workers, pauses }: QueueStats, now: number): Family[] {
  return [
    gauge(
      'millwright_queue_depth',
      'Jobs in a queue.',
      depths.map(({ queue, state, jobs }) => ({ labels: { queue, state }, value: jobs })),
    ),
    gauge(
      'millwright_queue_oldest_job_age_seconds',
      'Time that the job at the head of the queue has waited.',
      only(Math.max(0, now - (oldestWaitingAt ?? now)) / 1000),
    ),
    gauge('millwright_locks_held', 'Passes under way.', only(locks)),
    gauge('millwright_workers', 'Live workers.', only(workers.length)),
    gauge('millwright_paused', '1 while a namespace is paused, or for the scope "*" the whole pool.', [
      { labels: { scope: '*' }, value: Number(pauses.some(({ scope }) => scope === undefined)) },
      ...pauses.flatMap(({ scope }) => (scope ? [{ labels: { scope }, value: 1 }] : [])),
    ]),
  ];
}

export function fleetGauges({ takenAt, rows }: Snapshot, { clusters }: Overview): Family[] {
  const holds = clusters.flatMap(({ namespace, holds }) =>
    holds.map(({ reason }) => ({ labels: { namespace, reason }, value: 1 })),
  );
  const waits = clusters.flatMap(itemsOf).flatMap(({ key, concerns }) => {
    const [kind = '', namespace = ''] = key.split('/');
    return concerns.map(({ reason }) => ({ namespace, kind, reason }));
  });
  return [
    gauge('millwright_census_timestamp_seconds', 'When the objects were last listed.', only(takenAt / 1000)),
    gauge(
      'millwright_machines',
      'Machines in a phase.',
      clusters.flatMap(({ namespace, phases: counts }) =>
        phases.map((phase) => ({ labels: { namespace, phase }, value: counts[phase] ?? 0 })),
      ),
    ),
    gauge(
      'millwright_objects_waiting',
      'Objects that wait or fail for a reason.',
      [...groupBy(waits, (labels) => JSON.stringify(labels)).values()].map((alike) => ({
        labels: alike[0] ?? {},
        value: alike.length,
      })),
    ),
    gauge(
      'millwright_machine_preserve_expiry_timestamp_seconds',
      'When the preservation of a machine ends.',
      rowsOfKind(rows, 'Machine').flatMap(({ name, namespace, preservedUntil }) =>
        preservedUntil === undefined ? [] : [{ labels: { name, namespace }, value: preservedUntil / 1000 }],
      ),
    ),
    gauge('millwright_cluster_held', '1 while something keeps a whole cluster waiting.', holds),
    gauge(
      'mcm_machine_controller_frozen',
      '1 while any cluster is frozen because an API server is unreachable.',
      only(Number(holds.some(({ labels }) => labels.reason === 'api-freeze'))),
    ),
  ];
}
