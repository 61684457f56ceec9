import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { KubeObject } from '../kinds/meta.ts';
import type { Resource } from '../kinds/resources.ts';
import type { Query } from './api.ts';
import type { KubeClient } from './client.ts';
import { isBadAnswer, isOverLimit, isUnserved, KubeError } from './errors.ts';
import { collectionPath } from './paths.ts';
import { badAnswer, isObject, parseJson, refusalOf, tidy } from './replies.ts';
import { Throttle } from './throttle.ts';

export type ChangeType = 'ADDED' | 'MODIFIED' | 'DELETED';

export interface Watcher<T> {
  /** A list is about to begin. An earlier one may have failed half-way. */
  listing?(): void;
  /** Each existing object, at the start and after a gap that could not be replayed. Without it, none is fetched. */
  listed?(object: T): void;
  /** The list has ended. Changes before this moment may have been missed. */
  synced?(): void;
  changed(type: ChangeType, object: T): void;
  /** For the log only, and not repeated while the cause stays the same. The watch tries again by itself. */
  failed(error: Error): void;
}

type Scope = Pick<Query, 'namespace' | 'labelSelector' | 'fieldSelector'>;

interface WatchEvent<T> {
  type: ChangeType | 'BOOKMARK' | 'ERROR';
  object: T & { code?: number };
}

const forbidden = 403;
const expired = 410;
const timeoutSeconds = 180;
/** A quiet kind may get no bookmarks, so only a watch that outlasts its own timeout is known to be dead. */
const longestMs = (timeoutSeconds + 20) * 1000;
/** A kind that is forbidden or not installed is likely to stay so. */
const retryMs = { first: 100, longest: 5000, longestIfRefused: 60_000, overLimit: 10_000 };
/** A larger event counts as several. */
const usualEventBytes = 20_000;
const burstSeconds = 10;

/** Lists and then watches, through every kind of interruption, until the signal aborts. */
export async function watch<T extends KubeObject>(
  client: KubeClient,
  resource: Resource<T>,
  scope: Scope,
  watcher: Watcher<T>,
  signal: AbortSignal,
): Promise<void> {
  // Any number of watches may share a signal.
  setMaxListeners(0, signal);
  let resourceVersion: string | undefined;
  let waitMs = retryMs.first;
  let lastFailure: string | undefined;
  const { server, limits } = client.transport;
  const throttle = new Throttle({ qps: limits.eventsPerSecond, burst: limits.eventsPerSecond * burstSeconds });

  async function list(): Promise<void> {
    let version: string | undefined;
    watcher.listing?.();
    for await (const page of client.pages(
      resource,
      watcher.listed ? scope : { ...scope, limit: 1, metadataOnly: true },
    )) {
      for (const object of page.items) watcher.listed?.(object);
      version = page.metadata.resourceVersion;
    }
    resourceVersion = version;
    watcher.synced?.();
  }

  async function follow(): Promise<void> {
    const { namespace, ...selectors } = scope;
    const parameters = { ...selectors, watch: true, allowWatchBookmarks: true, resourceVersion, timeoutSeconds };
    const path = collectionPath(resource, namespace, parameters);
    for await (const line of client.transport.stream(path, longestMs, signal)) {
      const { type, object } = parseJson<WatchEvent<T>>(line) ?? {};
      if (type === 'ERROR') throw refusalOf(server, Number(object?.code), object);
      if (!type || !object?.metadata?.resourceVersion || (type !== 'BOOKMARK' && !isObject(object))) {
        throw badAnswer(server, `an event about ${resource.plural}`);
      }
      if (type !== 'BOOKMARK') watcher.changed(type, tidy(resource, object));
      resourceVersion = object.metadata.resourceVersion;
      const turnMs = throttle.reserve(performance.now(), Math.max(1, line.length / usualEventBytes));
      if (turnMs > 0) await sleep(turnMs, undefined, { signal });
    }
  }

  while (!signal.aborted) {
    let followedAt = Number.POSITIVE_INFINITY;
    let longestWaitMs = retryMs.longest;
    try {
      if (resourceVersion === undefined) await list();
      followedAt = performance.now();
      await follow();
    } catch (error) {
      const { message } = error as Error;
      // A version from the future, as after a restore of etcd, is answered with a timeout rather than with 410.
      const hasExpired = error instanceof KubeError && (error.status === expired || error.status === 504);
      // An event that we refuse would only be sent again.
      if (hasExpired || isOverLimit(error) || isBadAnswer(error)) resourceVersion = undefined;
      if (!hasExpired && !signal.aborted && message !== lastFailure) watcher.failed(error as Error);
      lastFailure = message;
      if (isOverLimit(error)) waitMs = retryMs.overLimit;
      if (isUnserved(error) || (error as KubeError).status === forbidden) longestWaitMs = retryMs.longestIfRefused;
    }
    // Only a watch that lasted counts as a recovery, or a server could have us list it without a pause.
    if (performance.now() - followedAt > retryMs.longest) [waitMs, lastFailure] = [retryMs.first, undefined];
    await sleep(waitMs, undefined, { signal }).catch(() => undefined);
    waitMs = Math.min(waitMs * 2, longestWaitMs);
  }
}
