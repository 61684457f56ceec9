/** Finds out whether Redis does any work. A connection can be up while it is full or read-only, or has gone silent. */
import type { Log } from '../ports.ts';
import type { RedisClient } from './connection.ts';
import { redisKey } from './keys.ts';

const periodMs = 1000;

/** By the first word of Redis's error. */
const refusals: Readonly<Record<string, string>> = { OOM: 'is full', READONLY: 'is read-only' };

export class RedisMonitor {
  readonly #redis: RedisClient;
  readonly #log: Log;
  #isWritable = true;
  #refusal: string | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(redis: RedisClient, log: Log) {
    this.#redis = redis;
    this.#log = log;
  }

  get isWorking(): boolean {
    return this.#isWritable && this.#redis.status === 'ready';
  }

  /** Its writes also give an idle connection something to time out on. */
  async start(): Promise<void> {
    this.#timer = setInterval(() => void this.check(), periodMs).unref();
    await this.check();
  }

  stop(): void {
    clearInterval(this.#timer);
  }

  async check(): Promise<void> {
    try {
      await this.#redis.set(redisKey.writeCheck, 1, 'PX', 10 * periodMs);
      if (this.#refusal) this.#log.info({}, 'Redis takes writes again');
      [this.#isWritable, this.#refusal] = [true, undefined];
    } catch (error) {
      this.#isWritable = false;
      const { name, message } = error as Error;
      // The connection reports its own outages.
      if (name !== 'ReplyError') return;
      const refusal = refusals[message.split(' ')[0] ?? ''] ?? 'refuses writes';
      if (refusal !== this.#refusal) this.#log.error({ cause: message }, `Redis ${refusal}, so no work is done`);
      this.#refusal = refusal;
    }
  }
}
