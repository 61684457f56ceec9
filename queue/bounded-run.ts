/** Works the queues for a limited time, for hosts that only run while they are answering a request. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Backend } from './redis/backend.ts';
import { scopeOf } from './redis/keys.ts';
import { QueueWorker, type WorkerOptions } from './worker.ts';

export interface BoundedRunResult {
  readonly passes: number;
  readonly ended: 'idle' | 'deadline';
}

const checkMs = 50;
/** A routine timer this near is worth waiting for. */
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
  const { deadline } = options;
  const lastStartAt = deadline - windDownMs(deadline - Date.now());
  const hasTime = (): boolean => Date.now() < lastStartAt && !signal?.aborted;
  const isBusy = (): Promise<boolean> => hasWork(backend, lastStartAt, options.routineTimers).catch(() => true);
  let passes = 0;

  // A webhook that enqueued just before this worker left saw it alive and started no other, so look once more.
  do {
    const worker = new QueueWorker(backend, options);
    await worker.beat();
    while (hasTime() && (await isBusy())) await sleep(checkMs);
    await worker.stop(Math.min(deadline - Date.now(), 20_000));
    passes += worker.passes;
  } while (hasTime() && (await isBusy()));

  return { passes, ended: hasTime() ? 'idle' : 'deadline' };
}

/** Active jobs include a dead worker's, which only a live one can recover. */
async function hasWork({ jobs, pool }: Backend, until: number, routine: readonly string[] = []): Promise<boolean> {
  const hasJobs = async (queue: typeof jobs.timers): Promise<boolean> =>
    (await queue.getJobCountByTypes('waiting', 'active')) > 0;
  if (await hasJobs(jobs.reconcile)) return true;
  // In the order in which work moves, so that none can slip past between two looks.
  if (await hasTimerBefore(jobs, until, routine)) return true;
  if ((await hasJobs(jobs.timers)) || (await hasJobs(jobs.reconcile))) return true;

  for (const scope of new Set((await pool.parked()).map(scopeOf))) if (!(await pool.isPaused(scope))) return true;
  return false;
}

async function hasTimerBefore(
  { timers }: Backend['jobs'],
  until: number,
  routine: readonly string[],
): Promise<boolean> {
  // The first usually settles it, so each page is only as long as all those before it.
  for (let start = 0; ; start = 2 * start + 1) {
    const page = await timers.getDelayed(start, 2 * start);
    for (const { name, timestamp, delay } of page.filter(Boolean)) {
      const dueAt = timestamp + delay;
      if (dueAt >= until) return false;
      if (!routine.includes(name) || dueAt < Date.now() + imminentMs) return true;
    }
    if (page.length <= start) return false;
  }
}
