import { isReplyTooLarge, KubeError } from './errors.ts';

/** The two consistent ways to read a list by label. */
export interface ListRoutes<T> {
  /** Before Kubernetes 1.31, or on an old etcd, this decodes the whole namespace however few objects match. */
  plain(): Promise<T>;
  /** Cheap, but such a server's cache only catches up when an object of the kind changes. Else it gives up after 3 s. */
  throughCache(): Promise<T>;
}

const cacheIsBehind = 504;

/** Remembers which collections are so slow to list that the cache is worth the risk of waiting for it. */
export class SlowLists {
  readonly #slowMs: number;
  readonly #collections = new Set<string>();

  constructor(slowMs = 3000) {
    this.#slowMs = slowMs;
  }

  async read<T>(collection: string, routes: ListRoutes<T>): Promise<T> {
    if (this.#collections.has(collection)) {
      try {
        return await routes.throughCache();
      } catch (error) {
        this.#collections.delete(collection);
        const isBehind = error instanceof KubeError && error.status === cacheIsBehind;
        if (!isBehind && !isReplyTooLarge(error)) throw error;
      }
    }
    const startedAt = performance.now();
    try {
      return await routes.plain();
    } finally {
      if (performance.now() - startedAt >= this.#slowMs) this.#collections.add(collection);
    }
  }
}
