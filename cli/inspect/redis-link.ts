import { type RedisValues, readRedisAccess } from '../../hosts/flags/redis-flags.ts';
import { type Backend, openBackend } from '../../queue/redis/backend.ts';
import { whenReady } from '../../queue/redis/connection.ts';

const connectMs = 5000;
const silent = { debug(): void {}, info(): void {}, warn(): void {}, error(): void {} };

/** A command's connection to Redis. It keeps trying, so that a watch picks up a Redis that comes back. */
export class RedisLink {
  readonly #backend: Backend | undefined;
  readonly #firstAttempt: Promise<unknown> | undefined;
  #cause = 'no answer';

  constructor(values: RedisValues) {
    if (!values.redisUrl) return;
    this.#backend = openBackend(readRedisAccess(values), silent);
    const { redis } = this.#backend;
    this.#firstAttempt = new Promise((resolve) => {
      redis.on('error', ({ message, code }: NodeJS.ErrnoException) => {
        this.#cause = message || code || this.#cause;
        resolve(undefined);
      });
      whenReady(redis, connectMs).then(resolve);
    });
  }

  /** Throws an error that says what to do, and never repeats the URL with its password. */
  async backend(): Promise<Backend> {
    if (!this.#backend) throw new Error('Redis is not configured: give --redis-url or set MILLWRIGHT_REDIS_URL');
    await this.#firstAttempt;
    if (this.#backend.redis.status === 'ready') return this.#backend;
    throw new Error(`Redis cannot be reached (${this.#cause}): check --redis-url or MILLWRIGHT_REDIS_URL`);
  }

  async close(): Promise<void> {
    await this.#backend?.close();
  }
}
