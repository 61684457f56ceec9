import type { Pod } from '../kinds/core.ts';
import type { Draft, KubeObject, Ref } from '../kinds/meta.ts';
import type { Resource } from '../kinds/resources.ts';

export interface Query {
  /** Absent means every namespace. */
  readonly namespace?: string | undefined;
  readonly labelSelector?: string | undefined;
  readonly fieldSelector?: string | undefined;
  /** Leave out everything but `metadata`, which is much cheaper on both sides. */
  readonly metadataOnly?: boolean;
  /** Stop after this many objects. */
  readonly limit?: number;
}

export interface DeleteOptions {
  /** Refuse with a conflict if the object has changed since it was read. */
  readonly ifUnchanged?: boolean;
  readonly gracePeriodSeconds?: number;
}

/**
 * One API server. Reads are consistent, updates are conditional on `resourceVersion` and deletes on `uid`.
 * Every failure is a `KubeError`: a read that fails is never an empty result.
 */
export interface KubeApi {
  /** Gives undefined only when the API server says that this object does not exist. */
  get<T extends KubeObject>(resource: Resource<T>, ref: Ref): Promise<T | undefined>;
  list<T extends KubeObject>(resource: Resource<T>, query?: Query): Promise<T[]>;
  /** A list that holds one page in memory at a time. */
  scan<T extends KubeObject>(resource: Resource<T>, query?: Query): AsyncIterable<T>;
  create<T extends KubeObject>(resource: Resource<T>, draft: Draft<T>): Promise<T>;
  update<T extends KubeObject>(resource: Resource<T>, object: T): Promise<T>;
  updateStatus<T extends KubeObject>(resource: Resource<T>, object: T): Promise<T>;
  /** Gives the object while finalizers or a grace period still hold it, and undefined once it is gone, as it may be already. */
  delete<T extends KubeObject>(resource: Resource<T>, object: T, options?: DeleteOptions): Promise<T | undefined>;
  /** A disruption budget refuses with a `KubeError` of status 429 and the cause `DisruptionBudget`. */
  evict(pod: Pod): Promise<void>;
}
