/**
 * The two BullMQ queues. `reconcile` holds immediate jobs, one a key. `timers` holds delayed jobs whose only work is to
 * add such a job; being separate, a timer never holds up an event.
 */
import { type JobsOptions, Queue } from 'bullmq';
import type { Alarm, Waker, WakeUp } from '../ports.ts';
import { recheckAt } from '../schedule.ts';
import type { RedisClient } from './connection.ts';
import { prefix, queueName } from './keys.ts';
import { type VersionRecorder, versionRecorder } from './observed-versions.ts';

export interface KeyJob {
  readonly key: string;
}

/** A key has one timer in each: its next pass, its alarm, and the return of a job that came at a bad moment. */
export type TimerSlot = 'next' | 'alarm' | 'again';

const batchSize = 500;
const forgotten: JobsOptions = { removeOnComplete: true, removeOnFail: true };

export class Jobs implements Waker {
  readonly reconcile: Queue<KeyJob>;
  readonly timers: Queue<KeyJob>;
  readonly #recordVersions: VersionRecorder;
  /** Delayed wake-ups that this process has just added, so that a burst adds each only once. */
  readonly #justAdded = new Set<string>();

  constructor(redis: RedisClient) {
    const open = (name: string): Queue<KeyJob> =>
      // Without both skips, a queue opened while Redis is down never recovers.
      new Queue<KeyJob>(name, {
        connection: redis,
        prefix,
        skipWaitingForReady: true,
        skipVersionCheck: true,
        streams: { events: { maxLen: 100 } },
      }).on('error', () => undefined);
    this.reconcile = open(queueName.reconcile);
    this.timers = open(queueName.timers);
    this.#recordVersions = versionRecorder(redis);
  }

  async wake(wakeUps: readonly WakeUp[]): Promise<void> {
    for (let start = 0; start < wakeUps.length; start += batchSize) {
      const batch = wakeUps.slice(start, start + batchSize);
      const immediate = batch.filter(({ afterMs }) => !afterMs);
      await Promise.all([
        immediate.length > 0 && this.#recordVersions(immediate).then((keys) => this.enqueue(keys)),
        ...batch.map(({ key, afterMs }) => afterMs && this.#wakeLater(key, afterMs)),
      ]);
    }
  }

  /** Adds jobs for keys whose wake-ups are already on record. */
  async enqueue(keys: readonly string[]): Promise<void> {
    const add = (key: string): Promise<unknown> =>
      this.reconcile.add(
        key.slice(0, key.indexOf('/')),
        { key },
        { ...forgotten, deduplication: { id: key, keepLastIfActive: true } },
      );
    await Promise.all([...new Set(keys)].map(add));
  }

  /** The last caller wins, whether earlier or later. */
  async setTimer(key: string, slot: TimerSlot, { name, at }: Alarm): Promise<void> {
    const timestamp = Date.now();
    const deduplication = { id: `${key}#${slot}`, replace: true, keepLastIfActive: true };
    await this.timers.add(
      name,
      { key },
      { ...forgotten, timestamp, delay: Math.max(1, at - timestamp), deduplication },
    );
  }

  async clearTimer(key: string, slot: TimerSlot): Promise<void> {
    const id = await this.timers.getDeduplicationJobId(`${key}#${slot}`);
    if (id) await this.timers.remove(id);
  }

  async close(): Promise<void> {
    await Promise.allSettled([this.reconcile.close(), this.timers.close()]);
  }

  async #wakeLater(key: string, afterMs: number): Promise<void> {
    const timestamp = Date.now();
    const at = recheckAt(timestamp, afterMs);
    const id = `${key}@${at}`;
    if (this.#justAdded.has(id)) return;
    await this.timers.add(
      'recheck',
      { key },
      { ...forgotten, timestamp, delay: at - timestamp, deduplication: { id } },
    );
    this.#justAdded.add(id);
    setTimeout(() => this.#justAdded.delete(id), 100).unref();
  }
}
