import type { DeleteOptions, Query } from '../../../kube/client/api.ts';
import type { Pod } from '../../../kube/kinds/core.ts';
import { copyOf, sameJson } from '../../../kube/kinds/json.ts';
import type { Draft, KubeObject, Ref } from '../../../kube/kinds/meta.ts';
import { Namespaces, PodDisruptionBudgets, Pods, type Resource } from '../../../kube/kinds/resources.ts';
import { formatTime } from '../../../kube/kinds/time.ts';
import { selects } from '../../../kube/rules/selector.ts';
import type { Clock } from '../../../queue/ports.ts';
import { filterFor } from './query.ts';
import { refusal } from './refusal.ts';
import { dropEmpties, hasGeneration, hasStatus, isCustom, type Stored, validate } from './storage-rules.ts';

/** One commit. Neither object may be changed. */
export interface Change<T extends KubeObject = KubeObject> {
  readonly before: T | undefined;
  readonly after: T | undefined;
  /** The object as it is, or as it last was. */
  readonly object: T;
}

const defaultGraceSeconds = 30;

/**
 * An API server in memory, with the methods of `KubeApi` but synchronous. `api-contract.ts` holds it to the real one.
 * Like the sandbox's, it has no controllers behind it: nothing collects garbage or counts a budget's pods.
 */
export class ApiServer {
  readonly id: string;
  readonly #clock: Clock;
  readonly #tables = new Map<string, Map<string, Stored>>();
  readonly #resources = new Map<string, Resource>();
  readonly #watchers: ((change: Change) => void)[] = [];
  #revision = 0;

  constructor(id: string, clock: Clock) {
    this.id = id;
    this.#clock = clock;
  }

  watch(watcher: (change: Change) => void): void {
    this.#watchers.push(watcher);
  }

  get<T extends KubeObject>(resource: Resource<T>, ref: Ref): T | undefined {
    return copyOf(this.peek(resource, ref));
  }

  list<T extends KubeObject>(resource: Resource<T>, query: Query = {}): T[] {
    const accepts = filterFor(resource, query);
    return [...this.#table(resource)]
      .filter(([, object]) => accepts(object))
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .slice(0, query.limit)
      .map(([, object]) => {
        const { apiVersion, kind, metadata } = object;
        return copyOf(query.metadataOnly ? { apiVersion, kind, metadata } : object) as T;
      });
  }

  /** The stored objects themselves, in order of creation, for checks that run too often to afford copies. */
  view<T extends KubeObject>(resource: Resource<T>): readonly T[] {
    return [...this.#table(resource).values()] as T[];
  }

  /** As `view`, for one object. */
  peek<T extends KubeObject>(resource: Resource<T>, ref: Ref): T | undefined {
    return this.#row(resource, ref) as T | undefined;
  }

  contentsOf(namespace: string): [Resource, KubeObject][] {
    return [...this.#resources.values()].flatMap((resource) =>
      this.view(resource)
        .filter(({ metadata }) => resource.namespaced && metadata.namespace === namespace)
        .map((object): [Resource, KubeObject] => [resource, object]),
    );
  }

  create<T extends KubeObject>(resource: Resource<T>, draft: Draft<T>): T {
    const object = copyOf(draft) as unknown as Stored;
    if (object.metadata.resourceVersion) {
      throw refusal('InternalError', 'resourceVersion should not be set on objects to be created');
    }
    for (const stamp of ['uid', 'creationTimestamp', 'deletionTimestamp', 'generation']) {
      Reflect.deleteProperty(object.metadata, stamp);
    }
    const { namespace = '' } = object.metadata;
    if (this.#row(Namespaces, { name: namespace })?.metadata.deletionTimestamp) {
      const cause = { reason: 'NamespaceTerminating', message: `namespace ${namespace} is being terminated` };
      throw refusal('Forbidden', `unable to create new content in ${cause.message}`, [cause]);
    }
    if (resource.kind === 'Pod') object.status = { phase: 'Pending' };
    else if (hasStatus(resource) && resource.kind !== 'Node') delete object.status;
    return this.put(resource, object as unknown as Draft<T>);
  }

  /** Stores an object as if it had always been there: its status, UID and timestamps are kept, if it has any. */
  put<T extends KubeObject>(resource: Resource<T>, draft: Draft<T>): T {
    const object = { ...copyOf(draft), apiVersion: resource.apiVersion, kind: resource.kind } as Stored;
    const { metadata } = object;
    const serial = String(this.#revision + 1);
    if (metadata.generateName) metadata.name ||= metadata.generateName.slice(0, 58) + serial.padStart(5, 'x');
    metadata.uid ??= `${this.id}-uid-${serial}`;
    metadata.creationTimestamp ??= formatTime(this.#clock.now());
    if (hasGeneration(resource)) metadata.generation ??= 1;
    if (resource.namespaced && !metadata.namespace) throw refusal('BadRequest', 'the object needs a namespace');
    dropEmpties(object);
    validate(object, undefined);
    if (this.#row(resource, metadata)) throw refusal('AlreadyExists', `${describe(resource, metadata)} already exists`);
    return this.#commit(resource, object, undefined);
  }

  update<T extends KubeObject>(resource: Resource<T>, object: T): T {
    const before = this.#current(resource, object);
    const next: Stored = { ...object };
    if (hasStatus(resource)) next.status = before.status;
    return this.#replace(resource, next, before);
  }

  updateStatus<T extends KubeObject>(resource: Resource<T>, object: T): T {
    if (!hasStatus(resource)) throw refusal('NotFound', 'the server could not find the requested resource');
    const before = this.#current(resource, object);
    // Only a custom resource's status write ignores the metadata.
    const metadata = isCustom(resource) ? before.metadata : object.metadata;
    return this.#replace(resource, { ...before, metadata, status: (object as Stored).status }, before);
  }

  /** Changes any part of an object, status included, whatever its version. Does nothing if it is gone. */
  edit<T extends KubeObject>(resource: Resource<T>, ref: Ref, change: (draft: T) => void): T | undefined {
    const row = this.#row(resource, ref);
    if (!row) return undefined;
    const draft = copyOf(row) as T;
    change(draft);
    return this.#replace(resource, draft, row);
  }

  delete<T extends KubeObject>(resource: Resource<T>, object: T, options: DeleteOptions = {}): T | undefined {
    const before = this.#row(resource, object.metadata);
    if (!before) return undefined;
    const { uid, resourceVersion, deletionGracePeriodSeconds = Number.POSITIVE_INFINITY } = before.metadata;
    if (uid !== object.metadata.uid) throw modified(resource, before);
    if (options.ifUnchanged && resourceVersion !== object.metadata.resourceVersion) throw modified(resource, before);

    const grace = resource.kind === 'Pod' ? graceOf(before as Pod, options) : 0;
    if (before.metadata.deletionTimestamp && grace >= (before.metadata.deletionGracePeriodSeconds ?? 0)) {
      return this.get(resource, before.metadata);
    }
    const next = copyOf(before);
    next.metadata.deletionTimestamp = formatTime(this.#clock.now() + grace * 1000);
    next.metadata.deletionGracePeriodSeconds = Math.min(grace, deletionGracePeriodSeconds);
    if (next.metadata.generation) next.metadata.generation++;
    this.#commit(resource, next, before);
    return this.get(resource, before.metadata);
  }

  evict(pod: Pod): void {
    const stored = this.peek(Pods, pod.metadata);
    if (!stored) throw refusal('NotFound', `${describe(Pods, pod.metadata)} not found`);
    const isExempt =
      stored.metadata.deletionTimestamp || /^(Pending|Succeeded|Failed)$/.test(stored.status?.phase ?? '');
    if (!isExempt) this.#spendBudget(stored);
    this.delete(Pods, pod);
  }

  #spendBudget({ metadata: { namespace, labels } }: Pod): void {
    const [budget, another] = this.list(PodDisruptionBudgets, { namespace }).filter(({ spec }) =>
      selects(spec?.selector, labels),
    );
    if (!budget) return;
    if (another) throw refusal('InternalError', 'This pod has more than one PodDisruptionBudget');
    const { observedGeneration = 0, disruptionsAllowed = 0 } = budget.status ?? {};
    if (observedGeneration < (budget.metadata.generation ?? 0) || disruptionsAllowed <= 0) {
      const cause = { reason: 'DisruptionBudget', message: `The budget ${budget.metadata.name} allows no disruption` };
      throw refusal('TooManyRequests', "Cannot evict pod as it would violate the pod's disruption budget.", [cause]);
    }
    const status = { ...budget.status, disruptionsAllowed: disruptionsAllowed - 1 };
    this.updateStatus(PodDisruptionBudgets, { ...budget, status });
  }

  #current(resource: Resource, { metadata }: KubeObject): Stored {
    const stored = this.#row(resource, metadata);
    if (!stored) throw refusal('NotFound', `${describe(resource, metadata)} not found`);
    if (metadata.uid && metadata.uid !== stored.metadata.uid) throw modified(resource, stored);
    if (!metadata.resourceVersion && isCustom(resource)) {
      throw refusal('Invalid', 'metadata.resourceVersion: must be specified for an update');
    }
    if (metadata.resourceVersion && metadata.resourceVersion !== stored.metadata.resourceVersion) {
      throw modified(resource, stored);
    }
    return stored;
  }

  #replace<T extends KubeObject>(resource: Resource<T>, proposed: Stored, before: Stored): T {
    const { uid, resourceVersion, generation, creationTimestamp, deletionTimestamp, deletionGracePeriodSeconds } =
      before.metadata;
    const stamps = {
      uid,
      resourceVersion,
      generation,
      creationTimestamp,
      deletionTimestamp,
      deletionGracePeriodSeconds,
    };
    const next = copyOf({ ...proposed, metadata: { ...proposed.metadata, ...stamps } });
    dropEmpties(next);
    if (sameJson(next, before)) return copyOf(next) as T;
    validate(next, before);
    if (generation && !sameJson(intentOf(next), intentOf(before))) next.metadata.generation = generation + 1;
    return this.#commit(resource, next, before);
  }

  #commit<T extends KubeObject>(resource: Resource<T>, object: Stored, before: Stored | undefined): T {
    const { metadata } = object;
    metadata.resourceVersion = String(++this.#revision);
    // The client leaves field owners out of what it reads.
    if ('managedFields' in metadata) delete metadata.managedFields;
    const isGone = metadata.deletionTimestamp && !metadata.finalizers && !metadata.deletionGracePeriodSeconds;
    if (isGone) this.#table(resource).delete(pathOf(resource, metadata));
    else this.#table(resource).set(pathOf(resource, metadata), object);
    for (const watcher of this.#watchers) watcher({ before, after: isGone ? undefined : object, object });
    return copyOf(object) as T;
  }

  #row(resource: Resource, ref: Ref): Stored | undefined {
    return this.#table(resource).get(pathOf(resource, ref));
  }

  #table(resource: Resource): Map<string, Stored> {
    const known = this.#tables.get(resource.kind);
    if (known) return known;
    const table = new Map<string, Stored>();
    this.#tables.set(resource.kind, table);
    this.#resources.set(resource.kind, resource);
    return table;
  }
}

const pathOf = ({ namespaced }: Resource, { namespace, name }: Ref): string =>
  namespaced ? `${namespace}/${name}` : name;
const describe = ({ plural }: Resource, { name }: Ref): string => `${plural} "${name}"`;
const intentOf = (object: Stored): object => ({ ...object, metadata: undefined, status: undefined });

function modified(resource: Resource, { metadata }: KubeObject): Error {
  return refusal('Conflict', `Operation cannot be fulfilled on ${describe(resource, metadata)}: it has been modified`);
}

function graceOf({ spec, status }: Pod, { gracePeriodSeconds }: DeleteOptions): number {
  if (!spec?.nodeName || status?.phase === 'Succeeded' || status?.phase === 'Failed') return 0;
  return gracePeriodSeconds ?? spec.terminationGracePeriodSeconds ?? defaultGraceSeconds;
}
