/** Gauges about the queue, Redis and the workers. */
import type { QueueStats } from '../../queue/redis/inspection.ts';
import type { PoolState } from '../fleet/facts.ts';
import type { Cluster } from '../fleet/tree.ts';
import { type Family, gauge, only } from './series.ts';

export function poolGauges(pool: QueueStats & PoolState, clusters: readonly Cluster[], now: number): Family[] {
  const { depths, oldestWaitingAt, locks, workers, pauses, writeRefusal } = pool;
  const paused = clusters.filter(({ consent }) => consent?.state === 'paused').map(({ namespace }) => namespace);
  const isAllPaused = pauses.some(({ scope }) => !scope) || (paused.length > 0 && paused.length === clusters.length);
  const scopes = new Set([...paused, ...pauses.flatMap(({ scope }) => scope ?? [])]);
  return [
    gauge(
      'millwright_queue_depth',
      'Jobs in a queue.',
      depths.map(({ queue, state, jobs }) => ({ labels: { queue, state }, value: jobs })),
    ),
    gauge(
      'millwright_queue_oldest_job_age_seconds',
      'Time that the oldest job has waited for a worker.',
      only(Math.max(0, now - (oldestWaitingAt ?? now)) / 1000),
    ),
    gauge('millwright_locks_held', 'Passes under way.', only(locks)),
    gauge('millwright_workers', 'Live workers.', only(workers.length)),
    gauge(
      'millwright_worker_clock_skew_seconds',
      "How far a worker's own clock is ahead of the API server's.",
      workers.map(({ id, clockSkewMs = 0 }) => ({ labels: { worker: id }, value: clockSkewMs / 1000 })),
    ),
    gauge('millwright_redis_writable', '0 while Redis is full or read-only.', only(Number(!writeRefusal))),
    gauge('millwright_paused', '1 while a namespace is paused, or for the scope "*" the whole pool.', [
      { labels: { scope: '*' }, value: Number(isAllPaused) },
      ...[...scopes].map((scope) => ({ labels: { scope }, value: 1 })),
    ]),
  ];
}
