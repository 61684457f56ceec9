import type { Pod } from '../kinds/core.ts';
import type { Draft, KubeObject, Ref } from '../kinds/meta.ts';
import { Pods, type Resource } from '../kinds/resources.ts';
import type { DeleteOptions, KubeApi, Query } from './api.ts';
import { isNotFound, KubeError } from './errors.ts';
import type { KubeConfig } from './kubeconfig.ts';
import { collectionPath, objectPath, type Parameters } from './paths.ts';
import { SlowLists } from './slow-lists.ts';
import { type Request, Transport, type TransportOptions } from './transport.ts';

export interface Page<T> {
  readonly items: T[];
  readonly metadata: { readonly resourceVersion: string; readonly continue?: string };
}

const pageSize = 500;
const metadataList = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1';

export function connect(config: KubeConfig, options?: TransportOptions): KubeClient {
  return new KubeClient(new Transport(config, options));
}

export class KubeClient implements KubeApi {
  readonly transport: Transport;
  readonly #slowLists: SlowLists;

  constructor(transport: Transport, slowLists = new SlowLists()) {
    this.transport = transport;
    this.#slowLists = slowLists;
  }

  async get<T extends KubeObject>(resource: Resource<T>, ref: Ref): Promise<T | undefined> {
    return this.#object(resource, { method: 'GET', path: objectPath(resource, ref) }).catch(absentIfNotFound);
  }

  async list<T extends KubeObject>(resource: Resource<T>, query: Query = {}): Promise<T[]> {
    const plain = (): Promise<T[]> => this.#listInPages(resource, query);
    if (!query.labelSelector || query.limit !== undefined) return plain();
    const throughCache = (): Promise<T[]> => this.#listThroughCache(resource, query);
    return this.#slowLists.read(collectionPath(resource, query.namespace), { plain, throughCache });
  }

  async *scan<T extends KubeObject>(resource: Resource<T>, query?: Query): AsyncIterable<T> {
    for await (const { items } of this.pages(resource, query)) yield* items;
  }

  /** All pages show one moment, whose `resourceVersion` a watch can start from. */
  async *pages<T extends KubeObject>(resource: Resource<T>, query: Query = {}): AsyncIterable<Page<T>> {
    let wanted = query.limit ?? Number.POSITIVE_INFINITY;
    let next: string | undefined;
    do {
      const page = await this.#page(resource, query, { limit: Math.min(wanted, pageSize), continue: next });
      yield page;
      wanted -= page.items.length;
      next = page.metadata.continue;
    } while (next && wanted > 0);
  }

  async create<T extends KubeObject>(resource: Resource<T>, draft: Draft<T>): Promise<T> {
    const body = { apiVersion: resource.apiVersion, kind: resource.kind, ...draft };
    return this.#object(resource, { method: 'POST', path: collectionPath(resource, draft.metadata.namespace), body });
  }

  async update<T extends KubeObject>(resource: Resource<T>, object: T): Promise<T> {
    return this.#object(resource, { method: 'PUT', path: objectPath(resource, object.metadata), body: object });
  }

  async updateStatus<T extends KubeObject>(resource: Resource<T>, object: T): Promise<T> {
    const path = `${objectPath(resource, object.metadata)}/status`;
    return this.#object(resource, { method: 'PUT', path, body: object });
  }

  /** An unconditional JSON merge patch, for people and their tools; reconcilers only write conditionally. */
  async patch<T extends KubeObject>(resource: Resource<T>, ref: Ref, body: object, subresource?: 'status'): Promise<T> {
    const path = objectPath(resource, ref) + (subresource ? `/${subresource}` : '');
    return this.#object(resource, { method: 'PATCH', path, body, contentType: 'application/merge-patch+json' });
  }

  async delete<T extends KubeObject>(
    resource: Resource<T>,
    { metadata }: T,
    { ifUnchanged, gracePeriodSeconds }: DeleteOptions = {},
  ): Promise<T | undefined> {
    const preconditions = { uid: metadata.uid, resourceVersion: ifUnchanged ? metadata.resourceVersion : undefined };
    const body = { preconditions, gracePeriodSeconds };
    const path = objectPath(resource, metadata);
    const answer = await this.request<T>({ method: 'DELETE', path, body }).catch(absentIfNotFound);
    if (!answer?.metadata?.deletionTimestamp) return undefined;
    const isHeld = answer.metadata.finalizers?.length || answer.metadata.deletionGracePeriodSeconds;
    return isHeld ? tidy(resource, answer) : undefined;
  }

  async evict({ metadata }: Pod): Promise<void> {
    const { name, namespace, uid } = metadata;
    await this.request({
      method: 'POST',
      path: `${objectPath(Pods, metadata)}/eviction`,
      body: {
        apiVersion: 'policy/v1',
        kind: 'Eviction',
        metadata: { name, namespace },
        deleteOptions: { preconditions: { uid } },
      },
    });
  }

  request<T>(request: Request): Promise<T> {
    return this.transport.send<T>(request);
  }

  close(): Promise<void> {
    return this.transport.close();
  }

  async #listInPages<T extends KubeObject>(resource: Resource<T>, query: Query): Promise<T[]> {
    const objects: T[] = [];
    for await (const { items } of this.pages(resource, query)) objects.push(...items);
    return objects;
  }

  /** As fresh as a plain list: etcd tells its present version, and the cache answers only once it has reached that. */
  async #listThroughCache<T extends KubeObject>(resource: Resource<T>, query: Query): Promise<T[]> {
    const present = await this.#page(resource, { namespace: query.namespace, metadataOnly: true }, { limit: 1 });
    const { resourceVersion } = present.metadata;
    return (await this.#page(resource, query, { resourceVersion, resourceVersionMatch: 'NotOlderThan' })).items;
  }

  async #page<T extends KubeObject>(resource: Resource<T>, query: Query, parameters: Parameters): Promise<Page<T>> {
    const { namespace, labelSelector, fieldSelector, metadataOnly } = query;
    const path = collectionPath(resource, namespace, { labelSelector, fieldSelector, ...parameters });
    const page = await this.request<Page<T>>({ method: 'GET', path, accept: metadataOnly ? metadataList : undefined });
    if (!page.metadata?.resourceVersion) throw this.#nonsense(`a list of ${resource.plural}`);
    return { items: (page.items ?? []).map((item) => tidy(resource, item)), metadata: page.metadata };
  }

  async #object<T extends KubeObject>(resource: Resource<T>, request: Request): Promise<T> {
    const object = await this.request<T>(request);
    if (!object.metadata?.name) throw this.#nonsense(`a ${resource.kind}`);
    return tidy(resource, object);
  }

  #nonsense(expected: string): KubeError {
    const message = `${this.transport.server} answered with something other than ${expected}`;
    return new KubeError({ status: 0, reason: 'BadAnswer', message });
  }
}

/** List items lack their kind. Field ownership is often half of an object, and an update without it leaves it as it is. */
export function tidy<T extends KubeObject>({ apiVersion, kind }: Resource<T>, object: T): T {
  const { managedFields: _, ...metadata } = object.metadata as T['metadata'] & { managedFields?: unknown };
  return { ...object, apiVersion, kind, metadata };
}

function absentIfNotFound(error: unknown): undefined {
  if (isNotFound(error)) return undefined;
  throw error;
}
