/** The worker loop: takes jobs from both queues, and keeps its place in the pool. */
import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Job, Worker } from 'bullmq';
import pTimeout from 'p-timeout';
import type { Log, Reconciler } from './ports.ts';
import type { Backend } from './redis/backend.ts';
import { connectRedis, type RedisClient } from './redis/connection.ts';
import type { KeyJob } from './redis/jobs.ts';
import { prefix, queueName, redisKey, startRequestNote } from './redis/keys.ts';
import { leaseMs } from './redis/locks.ts';
import { Runner } from './runner.ts';

export interface WorkerOptions {
  readonly reconcile: Reconciler;
  /** Passes that this worker adds to the limit of each kind in each cluster. */
  readonly slots: number;
  readonly resyncMs: number;
  /** The key from which all others can be rebuilt. It is woken whenever Redis has no live schedule for it. */
  readonly seedKey: string;
  /** Until the host stops. A standing worker has for ever. */
  readonly remainingMs?: () => number;
  readonly clockSkewMs?: () => number | undefined;
  readonly log: Log;
}

const beatMs = 1000;
/** A worker runs this many concurrency groups at their limit at once, so that one stuck cluster leaves room for the others. */
const fullGroups = 4;
/** Once only one of those is free, it is shared among this many, so that several slow clusters cannot take it all. */
const lastGroupShares = 10;
const seedOverdueMs = 5000;
const tidyEveryMs = 30_000;

export class QueueWorker {
  readonly id = `${hostname()}-${process.pid}-${randomBytes(2).toString('hex')}`;
  readonly #backend: Backend;
  readonly #options: WorkerOptions;
  readonly #runner: Runner;
  readonly #connection: RedisClient;
  readonly #consumers: Worker<KeyJob>[];
  readonly #heartbeat: NodeJS.Timeout;
  readonly #startedAt = Date.now();
  #groupLimit: number;
  #stopping = false;
  #tidyAt = 0;

  constructor(backend: Backend, options: WorkerOptions) {
    const { remainingMs = () => Number.POSITIVE_INFINITY, slots, log } = options;
    this.#backend = backend;
    this.#options = options;
    this.#groupLimit = slots;
    this.#runner = new Runner(backend, { ...options, workerId: this.id, remainingMs });
    // The backend's own connection reports outages; this one would only repeat it.
    this.#connection = connectRedis(backend.access, 'never', { ...log, warn() {}, info() {} });
    this.#consumers = [
      this.#consume(queueName.reconcile, slots * fullGroups, (job) => this.#reconcile(job)),
      this.#consume(queueName.timers, 50, (job) => this.#fireTimer(job)),
    ];
    this.#heartbeat = setInterval(() => void this.beat(), beatMs);
    backend.redis.on('ready', this.#reconnected);
  }

  get passes(): number {
    return this.#runner.passes;
  }

  /** Runs each second by itself. Never fails: the next beat makes up for one that Redis missed. */
  async beat(): Promise<void> {
    const { pool, jobs, meter, monitor } = this.#backend;
    const { active, passes } = this.#runner;
    try {
      const beat = await pool.beat({
        id: this.id,
        startedAt: this.#startedAt,
        slots: this.#options.slots,
        active,
        passes,
        clockSkewMs: this.#options.clockSkewMs?.(),
      });
      this.#groupLimit = beat.groupLimit;
      await Promise.all([jobs.enqueue(beat.called), this.#seed(), meter.flush(), this.#tidy()]);
      if (!monitor.isWorking) await monitor.check();
    } catch (error) {
      this.#options.log.debug({ cause: (error as Error).message }, 'missed a heartbeat');
      // A cloud function runs no monitor, and must still say why nothing is done.
      await monitor.check();
    }
  }

  /** Takes no more jobs, and gives the passes under way this long. The jobs of any that remain go to other workers. */
  async stop(graceMs: number): Promise<void> {
    this.#stopping = true;
    clearInterval(this.#heartbeat);
    this.#backend.redis.off('ready', this.#reconnected);
    await Promise.allSettled([this.#backend.pool.leave(this.id), this.#backend.notes.remove(startRequestNote)]);

    const closed = Promise.allSettled(this.#consumers.map((consumer) => consumer.close()));
    await pTimeout(closed, { milliseconds: Math.max(1, graceMs), message: false });
    this.#runner.abandon();
    await this.#backend.meter.flush();
    this.#connection.disconnect();
  }

  #consume(name: string, concurrency: number, work: (job: Job<KeyJob>) => Promise<void>): Worker<KeyJob> {
    const consumer = new Worker<KeyJob>(name, (job) => work(job).catch(() => this.#wakeWhenPossible(job.data.key)), {
      connection: this.#connection,
      prefix,
      concurrency,
      lockDuration: leaseMs,
      stalledInterval: beatMs,
      // A job must outlive any number of crashes.
      maxStalledCount: 1_000_000,
      runRetryDelay: 500,
      // A worker that does not know Redis's version waits for timers in whole seconds.
      skipVersionCheck: false,
    });
    return consumer.on('error', ({ message }) => this.#options.log.debug({ cause: message }, 'queue error'));
  }

  #reconcile({ data, timestamp }: Job<KeyJob>): Promise<void> {
    const isCrowded = this.#runner.active >= this.#options.slots * (fullGroups - 1);
    return this.#runner.run(data.key, timestamp, Math.ceil(this.#groupLimit / (isCrowded ? lastGroupShares : 1)));
  }

  async #fireTimer({ data, name, timestamp, opts }: Job<KeyJob>): Promise<void> {
    const lateMs = Math.max(0, Date.now() - timestamp - (opts.delay ?? 0));
    this.#backend.meter.observe('millwright_timer_lateness_seconds', { name }, lateMs / 1000);
    await this.#backend.jobs.wake([{ key: data.key }]);
  }

  /** Redis failed in mid-job. The job may not end before its key is on the queue again. */
  async #wakeWhenPossible(key: string): Promise<void> {
    do {
      await sleep(beatMs / 2);
      const [{ status }] = await Promise.allSettled([this.#backend.jobs.wake([{ key }])]);
      if (status === 'fulfilled') return;
    } while (!this.#stopping);
  }

  async #seed(): Promise<void> {
    const { entries, notes, redis, jobs } = this.#backend;
    const { seedKey: key } = this.#options;
    const [entry] = await entries.getMany([key]);
    if (entry && entry.dueAt + seedOverdueMs > Date.now()) return;
    if (await redis.exists(redisKey.lock(key))) return;
    if (await notes.claim('seeded', this.id, seedOverdueMs)) await jobs.wake([{ key }]);
  }

  async #tidy(): Promise<void> {
    if (performance.now() < this.#tidyAt) return;
    this.#tidyAt = performance.now() + tidyEveryMs;
    const { notes, meter } = this.#backend;
    if (await notes.claim('tidied', this.id, tidyEveryMs - beatMs)) await meter.forgetDeparted();
  }

  /** A Redis that comes back may have lost its latest writes, as in a failover. */
  readonly #reconnected = (): void => {
    this.#backend.jobs.wake([{ key: this.#options.seedKey }]).catch(() => undefined);
  };
}
