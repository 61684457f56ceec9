import { LRUCache } from 'lru-cache';
import pTimeout from 'p-timeout';
import { minute } from '../kinds/duration.ts';
import { isReplyTooLarge, KubeError } from './errors.ts';

/** The two consistent ways to read a list by label. */
export interface ListRoutes<T> {
  /** Before Kubernetes 1.31, or on an old etcd, this decodes the whole namespace however few objects match. */
  plain(): Promise<T[]>;
  /** Cheap, but such a server's cache only catches up when an object of the kind changes. Else it gives up after 3 s. */
  throughCache(): Promise<T[]>;
}

const cacheIsBehind = 504;

/** Chooses the cache for a collection that is slow to list, if it is about to change or is worth the risk of waiting. */
export class SlowLists {
  readonly #slowMs: number;
  readonly #costlyMs: number;
  /** How long the last plain list took, where that was costly. */
  readonly #plainMs = new Map<string, number>();
  readonly #writes = new Map<string, number>();
  /** Where the cache has lately failed to catch up. At rest it would fail again, and each list would wait for that. */
  readonly #behind = new LRUCache<string, true>({ maxSize: 1000, sizeCalculation: () => 1, ttl: minute });

  constructor(slowMs = 3000, costlyMs = 100) {
    this.#slowMs = slowMs;
    this.#costlyMs = Math.min(costlyMs, slowMs);
  }

  async whileWriting<T>(collection: string, write: Promise<T>): Promise<T> {
    this.#writes.set(collection, (this.#writes.get(collection) ?? 0) + 1);
    try {
      return await write;
    } finally {
      const left = (this.#writes.get(collection) ?? 0) - 1;
      if (left > 0) this.#writes.set(collection, left);
      else this.#writes.delete(collection);
    }
  }

  async read<T>(collection: string, routes: ListRoutes<T>): Promise<T[]> {
    const cached = await this.#tryCache(collection, routes);
    if (cached) return cached;
    const startedAt = performance.now();
    try {
      return await routes.plain();
    } finally {
      const tookMs = performance.now() - startedAt;
      if (tookMs >= this.#costlyMs) this.#plainMs.set(collection, tookMs);
      else this.#plainMs.delete(collection);
    }
  }

  async #tryCache<T>(collection: string, routes: ListRoutes<T>): Promise<T[] | undefined> {
    const plainMs = this.#plainMs.get(collection);
    if (plainMs === undefined) return undefined;
    const isWorthWaiting = plainMs >= this.#slowMs && !this.#behind.has(collection);
    if (!isWorthWaiting && !this.#writes.has(collection)) return undefined;
    // The write under way may be the last, and may be stored before the cache is asked.
    const milliseconds = plainMs < this.#slowMs ? 4 * plainMs : Number.POSITIVE_INFINITY;
    try {
      return await pTimeout(routes.throughCache(), { milliseconds, message: false });
    } catch (error) {
      this.#plainMs.delete(collection);
      const isBehind = error instanceof KubeError && error.status === cacheIsBehind;
      if (isBehind) this.#behind.set(collection, true);
      if (isBehind || isReplyTooLarge(error)) return undefined;
      throw error;
    }
  }
}
