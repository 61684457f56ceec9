/** One job from start to end: lock, pass, timers, release. */

import { LockLost } from './lock-lost.ts';
import type { Entry, Log, Reconciler } from './ports.ts';
import type { Backend } from './redis/backend.ts';
import { type Lock, leaseMs } from './redis/locks.ts';
import { type Schedule, scheduleAfter } from './schedule.ts';

export interface RunnerOptions {
  readonly workerId: string;
  readonly reconcile: Reconciler;
  readonly resyncMs: number;
  /** Until the host stops. */
  remainingMs(): number;
  readonly log: Log;
}

const lockPollMs = 500;

export class Runner {
  readonly #backend: Backend;
  readonly #options: RunnerOptions;
  readonly #held = new Set<Lock>();
  #abandoned = false;
  #passes = 0;

  constructor(backend: Backend, options: RunnerOptions) {
    this.#backend = backend;
    this.#options = options;
  }

  get active(): number {
    return this.#held.size;
  }

  get passes(): number {
    return this.#passes;
  }

  /** Passes still under way make no further change, and their locks run out. */
  abandon(): void {
    this.#abandoned = true;
  }

  /** Throws only when Redis fails, and then the key must be woken again. */
  async run(key: string, queuedAt: number, groupLimit: number): Promise<void> {
    const { locks, jobs, meter } = this.#backend;
    const beginning = await locks.begin(key, this.#options.workerId, groupLimit, queuedAt);
    if (beginning.kind === 'echo' || beginning.kind === 'parked') return;
    if (beginning.kind !== 'run') {
      const waitMs = beginning.kind === 'locked' ? Math.min(beginning.forMs, lockPollMs) : beginning.forMs;
      return jobs.setTimer(key, 'again', { name: beginning.kind, at: Date.now() + waitMs });
    }

    const { lock, previous } = beginning;
    const waitedMs = Math.max(0, Date.now() - beginning.queuedAt);
    meter.observe('millwright_queue_wait_seconds', { kind: kindOf(key) }, waitedMs / 1000);
    const renewal = setInterval(() => this.#abandoned || locks.renew(lock).catch(() => undefined), leaseMs / 4);
    this.#held.add(lock);
    try {
      if (!(await this.#pass(lock, previous))) await this.#lost(key);
    } finally {
      clearInterval(renewal);
      this.#held.delete(lock);
    }
  }

  /** Says whether the lock was held to the end. */
  async #pass(lock: Lock, previous: Entry | undefined): Promise<boolean> {
    const { locks, jobs, meter } = this.#backend;
    const { reconcile, resyncMs, remainingMs } = this.#options;
    const { key } = lock;
    const confirm = async (): Promise<void> => {
      if (this.#abandoned || !(await locks.holds(lock))) throw new LockLost('The worker no longer holds the lock.');
    };

    const began = performance.now();
    const before = Date.now();
    const report = await reconcile({ key, previous, deadline: before + remainingMs(), confirm });
    const now = Date.now();
    const tookMs = performance.now() - began;
    // The clock may have been corrected meanwhile.
    const startedAt = Math.abs(now - before - tookMs) < 1000 ? before : Math.floor(now - tookMs);
    this.#passes++;
    meter.observe('millwright_pass_duration_seconds', { kind: kindOf(key) }, tookMs / 1000);
    meter.count('millwright_passes_total', { kind: kindOf(key), outcome: report.outcome.kind });

    const schedule = scheduleAfter(report, previous, { startedAt, now, resyncMs, jitter: Math.random() });
    if (schedule.timer || schedule.alarm || mayHaveTimer(previous) || previous?.alarm) {
      // The timers of a key belong to whoever holds its lock.
      if (!(await locks.holds(lock))) return false;
      await this.#setTimers(key, schedule, previous, now);
    }
    const due = await locks.end(lock, { ...schedule, seen: report.seen ?? [] });
    await jobs.enqueue(due ?? []);
    return due !== undefined;
  }

  async #setTimers(key: string, { timer, alarm }: Schedule, previous: Entry | undefined, now: number): Promise<void> {
    const { jobs } = this.#backend;
    const isDue = timer !== undefined && timer.at <= now;
    await Promise.all([
      isDue && jobs.wake([{ key }]),
      timer && !isDue ? jobs.setTimer(key, 'next', timer) : mayHaveTimer(previous) && jobs.clearTimer(key, 'next'),
      alarm ? jobs.setTimer(key, 'alarm', alarm) : previous?.alarm && jobs.clearTimer(key, 'alarm'),
    ]);
  }

  async #lost(key: string): Promise<void> {
    this.#options.log.warn({ key }, 'lost the lock during a pass; the key will be looked at again');
    this.#backend.meter.count('millwright_locks_lost_total');
    await this.#backend.jobs.wake([{ key }]);
  }
}

function mayHaveTimer(previous: Entry | undefined): boolean {
  return previous !== undefined && previous.state !== 'settled';
}

function kindOf(key: string): string {
  return key.slice(0, key.indexOf('/'));
}
