/** An API server as it would be after some writes. It can only read the real one, and keeps the writes in memory. */
import { isDeepStrictEqual } from 'node:util';
import type { KubeApi, Query } from '../../kube/client/api.ts';
import { KubeError } from '../../kube/client/errors.ts';
import type { Pod } from '../../kube/kinds/core.ts';
import type { Draft, KubeObject, Ref } from '../../kube/kinds/meta.ts';
import { machineResources, Nodes, Pods, type Resource } from '../../kube/kinds/resources.ts';
import { formatTime } from '../../kube/kinds/time.ts';
import { isDeleting } from '../../kube/rules/metadata.ts';
import { selects } from '../../kube/rules/selector.ts';
import type { Clock } from '../../queue/ports.ts';
import { parseSelector } from './parse-selector.ts';

export interface Written {
  /** Undefined for an object that would be created. */
  readonly before: KubeObject | undefined;
  readonly after: KubeObject;
  readonly isGone: boolean;
}

/** Every object of these kinds gets a pass, so one list of each replaces thousands of requests. */
const listedOnce = new Set([...machineResources, Nodes].map(({ kind }) => kind));

const idOf = ({ kind, namespaced }: Resource, { namespace, name }: Ref): string =>
  `${kind}/${namespaced ? namespace : ''}/${name}`;

export class DryRunApi implements KubeApi {
  readonly written = new Map<string, Written>();
  readonly #real: Pick<KubeApi, 'get' | 'list'>;
  readonly #clock: Clock;
  readonly #snapshots = new Map<string, Promise<Map<string, KubeObject>>>();
  #writes = 0;

  constructor(real: Pick<KubeApi, 'get' | 'list'>, clock: Clock) {
    this.#real = real;
    this.#clock = clock;
  }

  async get<T extends KubeObject>(resource: Resource<T>, ref: Ref): Promise<T | undefined> {
    const id = idOf(resource, ref);
    const written = this.written.get(id);
    if (written) return written.isGone ? undefined : (written.after as T);
    if (!listedOnce.has(resource.kind)) return this.#real.get(resource, ref);
    return (await this.#snapshot(resource, ref.namespace)).get(id) as T | undefined;
  }

  async list<T extends KubeObject>(resource: Resource<T>, query: Query = {}): Promise<T[]> {
    const { namespace, labelSelector = '', fieldSelector, limit } = query;
    const fromSnapshot = listedOnce.has(resource.kind) && !fieldSelector;
    const objects = fromSnapshot
      ? new Map(await this.#snapshot(resource, namespace))
      : await this.#read(resource, query);
    for (const [id, { after, isGone }] of this.written) {
      const belongs =
        after.kind === resource.kind && (namespace ?? after.metadata.namespace) === after.metadata.namespace;
      if (isGone) objects.delete(id);
      else if (objects.has(id) || (fromSnapshot && belongs)) objects.set(id, after);
    }
    const selector = parseSelector(labelSelector);
    return [...objects.values()].filter(({ metadata }) => selects(selector, metadata.labels)).slice(0, limit) as T[];
  }

  async *scan<T extends KubeObject>(resource: Resource<T>, query?: Query): AsyncIterable<T> {
    yield* await this.list(resource, query);
  }

  async create<T extends KubeObject>(resource: Resource<T>, draft: Draft<T>): Promise<T> {
    const { apiVersion, kind } = resource;
    const stamps = {
      name: '',
      uid: `planned-${this.#writes}`,
      creationTimestamp: formatTime(this.#clock.now()),
      generation: 1,
    };
    const object = { ...draft, apiVersion, kind, metadata: { ...stamps, ...draft.metadata } } as T;
    if (listedOnce.has(kind) && (await this.get(resource, object.metadata))) {
      throw new KubeError({ status: 409, reason: 'AlreadyExists', message: `${kind} ${object.metadata.name} exists` });
    }
    return this.#record(resource, undefined, object);
  }

  async update<T extends KubeObject>(resource: Resource<T>, object: T): Promise<T> {
    const stored = await this.#current(resource, object);
    const { generation } = stored.metadata;
    const isNewSpec =
      generation && !isDeepStrictEqual(Reflect.get(stored, 'spec'), asStored(Reflect.get(object, 'spec')));
    const metadata = { ...object.metadata, generation: isNewSpec ? generation + 1 : generation };
    const isGone = isDeleting(stored) && !metadata.finalizers?.length;
    return this.#record(resource, stored, { ...object, metadata, status: Reflect.get(stored, 'status') }, isGone);
  }

  async updateStatus<T extends KubeObject>(resource: Resource<T>, object: T): Promise<T> {
    const stored = await this.#current(resource, object);
    return this.#record(resource, stored, { ...stored, status: Reflect.get(object, 'status') });
  }

  async delete<T extends KubeObject>(resource: Resource<T>, object: T): Promise<T | undefined> {
    const stored = await this.get(resource, object.metadata);
    if (!stored) return undefined;
    const isGone = !stored.metadata.finalizers?.length;
    const metadata = { deletionTimestamp: formatTime(this.#clock.now()), ...stored.metadata };
    const after = this.#record(resource, stored, { ...stored, metadata }, isGone);
    return isGone ? undefined : after;
  }

  async evict(pod: Pod): Promise<void> {
    await this.delete(Pods, pod);
  }

  async #current<T extends KubeObject>(resource: Resource<T>, { metadata }: T): Promise<T> {
    const stored = await this.get(resource, metadata);
    if (stored?.metadata.resourceVersion === metadata.resourceVersion) return stored;
    const message = `${resource.kind} ${metadata.name} has changed`;
    throw new KubeError(
      stored ? { status: 409, reason: 'Conflict', message } : { status: 404, reason: 'NotFound', message },
    );
  }

  #record<T extends KubeObject>(resource: Resource<T>, stored: T | undefined, next: T, isGone = false): T {
    const id = idOf(resource, next.metadata);
    const after = asStored({ ...next, metadata: { ...next.metadata, resourceVersion: `planned-${++this.#writes}` } });
    const earlier = this.written.get(id);
    this.written.set(id, { before: earlier ? earlier.before : stored, after, isGone });
    return after;
  }

  #snapshot(resource: Resource, namespace: string | undefined): Promise<Map<string, KubeObject>> {
    const scope = resource.namespaced ? namespace : undefined;
    const name = `${resource.kind}/${scope ?? ''}`;
    const snapshot = this.#snapshots.get(name) ?? this.#read(resource, { namespace: scope });
    this.#snapshots.set(name, snapshot);
    return snapshot;
  }

  async #read(resource: Resource, query: Query): Promise<Map<string, KubeObject>> {
    const objects = await this.#real.list(resource, query);
    return new Map(objects.map((object) => [idOf(resource, object.metadata), object]));
  }
}

/** Without the undefined fields, as on the wire. */
function asStored<T>(value: T): T {
  return value && JSON.parse(JSON.stringify(value));
}
