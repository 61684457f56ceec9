import type { Pod } from '../kinds/core.ts';
import type { Draft, KubeObject, Ref } from '../kinds/meta.ts';
import { Pods, type Resource } from '../kinds/resources.ts';
import type { DeleteOptions, KubeApi, Query } from './api.ts';
import { isNotFound } from './errors.ts';
import type { KubeConfig } from './kubeconfig.ts';
import { Lists, type Page } from './lists.ts';
import { collectionPath, objectPath } from './paths.ts';
import { badAnswer, isObject, tidy } from './replies.ts';
import { SlowLists } from './slow-lists.ts';
import { type Request, Transport, type TransportOptions } from './transport.ts';

export function connect(config: KubeConfig, options?: TransportOptions): KubeClient {
  return new KubeClient(new Transport(config, options));
}

export class KubeClient implements KubeApi {
  readonly transport: Transport;
  readonly #lists: Lists;
  readonly #slowLists: SlowLists;

  constructor(transport: Transport, slowLists = new SlowLists()) {
    this.transport = transport;
    this.#lists = new Lists(transport);
    this.#slowLists = slowLists;
  }

  async get<T extends KubeObject>(resource: Resource<T>, ref: Ref): Promise<T | undefined> {
    return this.#object(resource, { method: 'GET', path: objectPath(resource, ref) }).catch(absentIfNotFound);
  }

  async list<T extends KubeObject>(resource: Resource<T>, query: Query = {}): Promise<T[]> {
    const plain = (): Promise<T[]> => this.#lists.whole(resource, query);
    if (!query.labelSelector || query.limit !== undefined) return plain();
    const throughCache = (): Promise<T[]> => this.#lists.throughCache(resource, query);
    return this.#slowLists.read(collectionPath(resource, query.namespace), { plain, throughCache });
  }

  async *scan<T extends KubeObject>(resource: Resource<T>, query?: Query): AsyncIterable<T> {
    for await (const { items } of this.pages(resource, query)) yield* items;
  }

  /** All pages show one moment, whose `resourceVersion` a watch can start from. */
  pages<T extends KubeObject>(resource: Resource<T>, query: Query = {}): AsyncIterable<Page<T>> {
    return this.#lists.pages(resource, query);
  }

  async create<T extends KubeObject>(resource: Resource<T>, draft: Draft<T>): Promise<T> {
    const body = { apiVersion: resource.apiVersion, kind: resource.kind, ...draft };
    const path = collectionPath(resource, draft.metadata.namespace);
    return this.#writing(resource, draft, this.#object(resource, { method: 'POST', path, body }));
  }

  async update<T extends KubeObject>(resource: Resource<T>, object: T): Promise<T> {
    const path = objectPath(resource, object.metadata);
    return this.#writing(resource, object, this.#object(resource, { method: 'PUT', path, body: object }));
  }

  async updateStatus<T extends KubeObject>(resource: Resource<T>, object: T): Promise<T> {
    const path = `${objectPath(resource, object.metadata)}/status`;
    return this.#writing(resource, object, this.#object(resource, { method: 'PUT', path, body: object }));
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

  #writing<T>(resource: Resource, { metadata }: { metadata: Partial<Ref> }, write: Promise<T>): Promise<T> {
    return this.#slowLists.whileWriting(collectionPath(resource, metadata.namespace), write);
  }

  async #object<T extends KubeObject>(resource: Resource<T>, request: Request): Promise<T> {
    const object = await this.request<T>(request);
    if (!isObject(object)) throw badAnswer(this.transport.server, `a ${resource.kind}`);
    return tidy(resource, object);
  }
}

function absentIfNotFound(error: unknown): undefined {
  if (isNotFound(error)) return undefined;
  throw error;
}
