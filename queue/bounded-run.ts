/** Works the queues for a limited time, for hosts that only run while they are answering a request. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Entry } from './ports.ts';
import type { Backend } from './redis/backend.ts';
import { isStuck, timerName } from './schedule.ts';
import { QueueWorker, type WorkerOptions } from './worker.ts';

export interface BoundedRunResult {
  readonly passes: number;
  readonly ended: 'idle' | 'deadline';
}

const checkMs = 50;
/** A periodic job this near is worth waiting for. */
const imminentMs = 2000;

/** The last stretch is for finishing passes rather than starting them. */
function windDownMs(lengthMs: number): number {
  return Math.min(lengthMs / 5, 3000);
}

export async function runUntil(
  backend: Backend,
  options: WorkerOptions & { readonly deadline: number },
  signal?: AbortSignal,
): Promise<BoundedRunResult> {
  // Not by the time of day, which may be corrected in mid-run.
  const endsAt = performance.now() + options.deadline - Date.now();
  const remainingMs = (): number => endsAt - performance.now();
  const lastStretchMs = windDownMs(remainingMs());
  const hasTime = (): boolean => remainingMs() > lastStretchMs && !signal?.aborted;
  const isBusy = (): Promise<boolean> => hasWork(backend, Date.now() + remainingMs() - lastStretchMs).catch(() => true);
  let passes = 0;

  // A webhook that enqueued just before this worker left saw it alive and started no other, so look once more.
  do {
    const worker = new QueueWorker(backend, { ...options, remainingMs });
    await worker.beat();
    while (hasTime() && (await isBusy())) await sleep(checkMs);
    await worker.stop(Math.min(remainingMs(), 20_000));
    passes += worker.passes;
  } while (hasTime() && (await isBusy()));

  return { passes, ended: hasTime() ? 'idle' : 'deadline' };
}

/** Active jobs include a dead worker's, which only a live one can recover. */
async function hasWork(backend: Backend, until: number): Promise<boolean> {
  const { jobs, pool } = backend;
  const hasJobs = async (queue: typeof jobs.timers): Promise<boolean> =>
    (await queue.getJobCountByTypes('waiting', 'active')) > 0;
  if (await hasJobs(jobs.reconcile)) return true;
  // In the order in which work moves, so that none can slip past between two looks.
  if (await hasTimerBefore(backend, until)) return true;
  if ((await hasJobs(jobs.timers)) || (await hasJobs(jobs.reconcile))) return true;
  return (await pool.parked()).length > 0;
}

async function hasTimerBefore({ jobs, entries }: Backend, until: number): Promise<boolean> {
  // The first usually settles it, so each page is only as long as all those before it.
  for (let start = 0; ; start = 2 * start + 1) {
    const page = await jobs.timers.getDelayed(start, 2 * start);
    const timers = page.filter(Boolean);
    const found = await entries.getMany(timers.map(({ data }) => data.key));
    for (const [index, { name, data, timestamp, delay }] of timers.entries()) {
      const dueAt = timestamp + delay;
      if (dueAt >= until) return false;
      if (dueAt <= Date.now() + worthWaitingMs(data.key, name, found[index])) return true;
    }
    if (page.length <= start) return false;
  }
}

/** A periodic job, and a key that is stuck, come back for ever. They are left to the next tick, or no run would end. */
function worthWaitingMs(key: string, timer: string, entry: Entry | undefined): number {
  if (!entry || timer !== timerName(entry.state, entry.reason)) return Number.POSITIVE_INFINITY;
  if (key.endsWith('/-') && entry.state === 'waiting') return imminentMs;
  return isStuck(entry) ? 0 : Number.POSITIVE_INFINITY;
}
