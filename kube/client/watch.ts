import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import type { KubeObject } from '../kinds/meta.ts';
import type { Resource } from '../kinds/resources.ts';
import type { Query } from './api.ts';
import { type KubeClient, tidy } from './client.ts';
import { KubeError } from './errors.ts';
import { collectionPath } from './paths.ts';

export type ChangeType = 'ADDED' | 'MODIFIED' | 'DELETED';

export interface Watcher<T> {
  /** Each existing object, at the start and after a gap that could not be replayed. Without it, none is fetched. */
  listed?(object: T): void;
  /** The list has ended. Changes before this moment may have been missed. */
  synced?(): void;
  changed(type: ChangeType, object: T): void;
  /** For the log only: the watch tries again by itself. */
  failed(error: Error): void;
}

type Scope = Pick<Query, 'namespace' | 'labelSelector' | 'fieldSelector'>;

interface WatchEvent<T> {
  type: ChangeType | 'BOOKMARK' | 'ERROR';
  object: T & { code?: number; reason?: string; message?: string };
}

const expired = 410;
const timeoutSeconds = 180;
/** A quiet kind may get no bookmarks, so only a watch that outlasts its own timeout is known to be dead. */
const silenceMs = (timeoutSeconds + 20) * 1000;
const retryMs = { first: 100, longest: 5000 };

/** Lists and then watches, through every kind of interruption, until the signal aborts. */
export async function watch<T extends KubeObject>(
  client: KubeClient,
  resource: Resource<T>,
  scope: Scope,
  watcher: Watcher<T>,
  signal: AbortSignal,
): Promise<void> {
  let resourceVersion: string | undefined;
  let waitMs = retryMs.first;

  async function list(): Promise<void> {
    let version: string | undefined;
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
    const input = await client.transport.stream(collectionPath(resource, namespace, parameters), silenceMs, signal);
    for await (const line of createInterface({ input })) {
      const { type, object }: WatchEvent<T> = JSON.parse(line);
      if (type === 'ERROR') {
        throw new KubeError({ status: object.code ?? 0, reason: object.reason ?? '', message: object.message ?? '' });
      }
      if (type !== 'BOOKMARK') watcher.changed(type, tidy(resource, object));
      resourceVersion = object.metadata.resourceVersion;
      waitMs = retryMs.first;
    }
  }

  while (!signal.aborted) {
    try {
      if (resourceVersion === undefined) await list();
      await follow();
    } catch (error) {
      // A version from the future, as after a restore of etcd, is answered with a timeout rather than with 410.
      if (error instanceof KubeError && (error.status === expired || error.status === 504)) resourceVersion = undefined;
      else if (!signal.aborted) watcher.failed(error as Error);
    }
    await sleep(waitMs, undefined, { signal }).catch(() => undefined);
    waitMs = Math.min(waitMs * 2, retryMs.longest);
  }
}
