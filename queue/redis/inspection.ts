/** Reads the queue for an operator. Nothing here changes it. */
import type { Queue } from 'bullmq';
import type { Entry } from '../ports.ts';
import type { Backend } from './backend.ts';
import type { KeyJob } from './jobs.ts';
import type { Pause, WorkerInfo } from './pool.ts';

/** A parked job has been taken off the queue until its cluster has room for it, or its children's passes have ended. */
export type JobState = 'active' | 'waiting' | 'parked' | 'delayed';

export interface QueuedJob {
  readonly key: string;
  readonly queue: string;
  readonly state: JobState;
  /** A timer's reason, or else the key's kind. */
  readonly name: string;
  readonly dueAt?: number | undefined;
  /** What the key's last pass said that it waits for. */
  readonly message?: string | undefined;
}

export interface QueueStats {
  readonly depths: readonly { readonly queue: string; readonly state: JobState; readonly jobs: number }[];
  /** When the key that has waited longest, in the queue or parked, was woken. */
  readonly oldestWaitingAt?: number | undefined;
  readonly locks: number;
  readonly workers: readonly WorkerInfo[];
  readonly pauses: readonly Pause[];
}

export const jobStates: readonly JobState[] = ['active', 'waiting', 'parked', 'delayed'];
const bullStates = ['active', 'waiting', 'delayed'] as const;
const pageSize = 1000;

export async function readEntries({ entries }: Backend, keys: readonly string[]): Promise<Map<string, Entry>> {
  const found = await entries.getMany(keys);
  return new Map(keys.flatMap((key, index) => (found[index] ? [[key, found[index]]] : [])));
}

/** In the order in which they will run. */
export async function listJobs(backend: Backend): Promise<QueuedJob[]> {
  const { reconcile, timers } = backend.jobs;
  const parked = (await backend.pool.parked()).map(
    (key): QueuedJob => ({ key, queue: reconcile.name, state: 'parked', name: key.slice(0, key.indexOf('/')) }),
  );
  const jobs = [...(await jobsOf(reconcile)), ...parked, ...(await jobsOf(timers))];
  const entries = await readEntries(backend, [...new Set(jobs.map(({ key }) => key))]);
  const rank = ({ state }: QueuedJob): number => jobStates.indexOf(state);
  return jobs
    .map((job) => ({ ...job, message: entries.get(job.key)?.message }))
    .sort((a, b) => rank(a) - rank(b) || (a.dueAt ?? 0) - (b.dueAt ?? 0));
}

async function jobsOf(queue: Queue<KeyJob>): Promise<QueuedJob[]> {
  // By id, since a job can move on between two reads.
  const found = new Map<string | undefined, QueuedJob>();
  for (const state of bullStates.toReversed()) {
    for (let start = 0, total = await queue.getJobCountByTypes(state); start < total; start += pageSize) {
      for (const job of await queue.getJobs(state, start, start + pageSize - 1)) {
        if (!job?.data?.key) continue;
        const dueAt = job.timestamp + (job.opts.delay ?? 0);
        found.set(job.id, { key: job.data.key, queue: queue.name, state, name: job.name, dueAt });
      }
    }
  }
  return [...found.values()];
}

export async function readStats({ jobs, pool, locks }: Backend): Promise<QueueStats> {
  const depthsOf = async (queue: Queue<KeyJob>): Promise<QueueStats['depths']> => {
    const counts = await queue.getJobCounts(...bullStates);
    return bullStates.map((state) => ({ queue: queue.name, state, jobs: counts[state] ?? 0 }));
  };
  const [reconcile, timers, parked, [oldest], holders, workers, pauses, parkedAt] = await Promise.all([
    depthsOf(jobs.reconcile),
    depthsOf(jobs.timers),
    pool.parked(),
    jobs.reconcile.getJobs('waiting', 0, 0, true),
    locks.holders(),
    pool.workers(),
    pool.pauses(),
    pool.oldestParkedAt(),
  ]);
  const waitingSince = [oldest?.timestamp, parkedAt].filter((at) => at !== undefined);
  return {
    depths: [...reconcile, { queue: jobs.reconcile.name, state: 'parked', jobs: parked.length }, ...timers],
    oldestWaitingAt: waitingSince.length > 0 ? Math.min(...waitingSince) : undefined,
    locks: holders.length,
    workers: workers.toSorted((a, b) => a.startedAt - b.startedAt),
    pauses,
  };
}
