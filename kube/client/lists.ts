/** Reads collections page by page, within the server's limits. A list is whole, or it fails. */
import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { minute, second } from '../kinds/duration.ts';
import type { KubeObject } from '../kinds/meta.ts';
import type { Resource } from '../kinds/resources.ts';
import type { Query } from './api.ts';
import { isOverLimit, isReplyTooLarge } from './errors.ts';
import { excessOf, overLimit } from './limits.ts';
import { collectionPath, type Parameters } from './paths.ts';
import { badAnswer, isObject, tidy } from './replies.ts';
import { Throttle } from './throttle.ts';
import type { Request, Transport } from './transport.ts';

export interface Page<T> {
  readonly items: T[];
  readonly metadata: { readonly resourceVersion: string; readonly continue?: string };
}

const usualPageSize = 500;
/** So many of the largest objects that etcd stores still fit in a reply. */
const smallestPageSize = 4;
const promptPages = 20;
const metadataList = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1';

export class Lists {
  readonly #transport: Transport;
  /** By collection, for those whose objects are too large for the usual page. */
  readonly #pageSizes = new LRUCache<string, number>({ maxSize: 1000, sizeCalculation: () => 1, ttl: 10 * minute });
  /** A list that was over a limit fails at once for a while, so that its readers do not each pay for finding out. */
  readonly #refused = new LRUCache<string, Error>({ maxSize: 1000, sizeCalculation: () => 1, ttl: 10 * second });
  readonly #latePages: Throttle;

  constructor(transport: Transport) {
    this.#latePages = new Throttle({ qps: transport.limits.latePagesPerSecond, burst: 1 });
    this.#transport = transport;
  }

  /** All pages show one moment, whose `resourceVersion` a watch can start from. */
  async *pages<T extends KubeObject>(
    resource: Resource<T>,
    query: Query,
    hold?: Request['received'],
  ): AsyncIterable<Page<T>> {
    const { server, limits } = this.#transport;
    const id = `${pathOf(resource, query)} ${query.limit}`;
    const refusal = this.#refused.get(id);
    if (refusal) throw refusal;

    const startedAt = performance.now();
    const progress = { bytes: 0, objects: 0, pages: 0, ms: 0 };
    const received = (bytes: number): void => {
      progress.bytes += bytes;
      hold?.(bytes);
    };
    const wanted = query.limit ?? Number.POSITIVE_INFINITY;
    let next: string | undefined;
    try {
      do {
        if (progress.pages >= promptPages) await sleep(this.#latePages.reserve(performance.now()));
        const page = await this.#fittingPage(resource, query, wanted - progress.objects, next, received);
        progress.objects += page.items.length;
        progress.pages++;
        progress.ms = performance.now() - startedAt;
        const excess = next && next === page.metadata.continue ? 'that never ends' : excessOf(progress, limits);
        if (excess) throw overLimit(server, `a list of ${resource.plural} ${excess}`);
        yield page;
        next = page.metadata.continue;
      } while (next && progress.objects < wanted);
    } catch (error) {
      if (isOverLimit(error) || isReplyTooLarge(error)) this.#refused.set(id, error as Error);
      throw error;
    }
  }

  async whole<T extends KubeObject>(resource: Resource<T>, query: Query): Promise<T[]> {
    const objects: T[] = [];
    const reservation = this.#transport.budget.reserve();
    try {
      for await (const { items } of this.pages(resource, query, reservation.add))
        for (const item of items) objects.push(item);
      return objects;
    } finally {
      reservation.release();
    }
  }

  /** As fresh as a plain list: etcd tells its present version, and the cache answers only once it has reached that. */
  async throughCache<T extends KubeObject>(resource: Resource<T>, query: Query): Promise<T[]> {
    const present = await this.#page(resource, { namespace: query.namespace, metadataOnly: true }, { limit: 1 });
    const { resourceVersion } = present.metadata;
    return (await this.#page(resource, query, { resourceVersion, resourceVersionMatch: 'NotOlderThan' })).items;
  }

  async #fittingPage<T extends KubeObject>(
    resource: Resource<T>,
    query: Query,
    wanted: number,
    next: string | undefined,
    received: Request['received'],
  ): Promise<Page<T>> {
    const collection = collectionPath(resource, query.namespace);
    for (let limit = Math.min(wanted, this.#pageSizes.get(collection) ?? usualPageSize); ; ) {
      try {
        return await this.#page(resource, query, { limit, continue: next }, received);
      } catch (error) {
        if (!isReplyTooLarge(error) || limit <= smallestPageSize) throw error;
        limit = Math.max(smallestPageSize, Math.floor(limit / 5));
        this.#pageSizes.set(collection, limit);
      }
    }
  }

  async #page<T extends KubeObject>(
    resource: Resource<T>,
    query: Query,
    parameters: Parameters,
    received: Request['received'] = () => undefined,
  ): Promise<Page<T>> {
    const path = pathOf(resource, query, parameters);
    const accept = query.metadataOnly ? metadataList : undefined;
    const { items, metadata } = await this.#transport.send<Page<T>>({ method: 'GET', path, accept, received });
    if (!metadata?.resourceVersion || !Array.isArray(items ?? []) || items?.every(isObject) === false) {
      throw badAnswer(this.#transport.server, `a list of ${resource.plural}`);
    }
    return { items: (items ?? []).map((item) => tidy(resource, item)), metadata };
  }
}

function pathOf(resource: Resource, { namespace, labelSelector, fieldSelector }: Query, more?: Parameters): string {
  return collectionPath(resource, namespace, { labelSelector, fieldSelector, ...more });
}
