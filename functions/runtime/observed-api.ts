import type { DeleteOptions, KubeApi, Query } from '../../kube/client/api.ts';
import type { Node, Pod } from '../../kube/kinds/core.ts';
import type { Draft, KubeObject, Ref } from '../../kube/kinds/meta.ts';
import { Nodes, Pods, type Resource } from '../../kube/kinds/resources.ts';
import { namespaceOfTarget } from '../../kube/rules/key.ts';
import type { Change } from '../../kube/rules/routing.ts';
import type { Clock } from '../../queue/ports.ts';
import type { Cooldown } from './cooldown.ts';
import { checkNodeEvidence, type NodeEvidence, NoEvidence } from './evidence.ts';
import type { Observations } from './observations.ts';
import type { Act, TargetApi } from './pass.ts';
import type { Target } from './services.ts';

export interface Observer {
  readonly observations: Observations;
  readonly cooldown: Cooldown;
  readonly clock: Clock;
  /** Runs before each write, and stops it by throwing. */
  beforeWrite(act: Act, resource: Resource, ref: Ref): Promise<void>;
  /** The pass has learnt something that it may act on. */
  afterRead(): void;
  changed(change: Change): Promise<void>;
}

/** Deleting one of these cannot be undone. A set takes its machines along. */
const irreversible = ['Pod', 'VolumeAttachment', 'Node', 'Machine', 'MachineSet'];

/** The API as a pass sees it: reads are noted, and writes need the lock and consent, and wake whom they concern. */
export class ObservedApi implements KubeApi {
  readonly #api: KubeApi;
  readonly #observer: Observer;

  constructor(api: KubeApi, observer: Observer) {
    this.#api = api;
    this.#observer = observer;
  }

  async get<T extends KubeObject>(resource: Resource<T>, ref: Ref): Promise<T | undefined> {
    const object = await this.#api.get(resource, ref);
    this.#observer.afterRead();
    this.#observer.observations.read(resource.kind, ref, object);
    return object;
  }

  async list<T extends KubeObject>(resource: Resource<T>, query?: Query): Promise<T[]> {
    const { clock, observations, cooldown } = this.#observer;
    const startedAt = clock.now();
    const objects = await this.#api.list(resource, query);
    this.#observer.afterRead();
    cooldown.listed(objects.length, clock.now() - startedAt);
    if (query?.limit === undefined && !query?.metadataOnly) observations.listed(resource.kind, objects);
    return objects;
  }

  async *scan<T extends KubeObject>(resource: Resource<T>, query?: Query): AsyncIterable<T> {
    const { clock, cooldown } = this.#observer;
    const startedAt = clock.now();
    for await (const object of this.#api.scan(resource, query)) {
      this.#observer.afterRead();
      cooldown.listed(1, 0);
      yield object;
    }
    this.#observer.afterRead();
    cooldown.listed(0, clock.now() - startedAt);
  }

  async create<T extends KubeObject>(resource: Resource<T>, draft: Draft<T>): Promise<T> {
    await this.#observer.beforeWrite('change', resource, { name: '', ...draft.metadata });
    const object = await this.#api.create(resource, draft);
    this.#observer.observations.wrote(undefined, object);
    await this.#observer.changed({ object });
    return object;
  }

  async update<T extends KubeObject>(resource: Resource<T>, object: T): Promise<T> {
    await this.#observer.beforeWrite('change', resource, object.metadata);
    return this.#updated(object, await this.#api.update(resource, object));
  }

  async updateStatus<T extends KubeObject>(resource: Resource<T>, object: T): Promise<T> {
    await this.#observer.beforeWrite('change', resource, object.metadata);
    return this.#updated(object, await this.#api.updateStatus(resource, object));
  }

  async delete<T extends KubeObject>(
    resource: Resource<T>,
    object: T,
    options?: DeleteOptions,
  ): Promise<T | undefined> {
    await this.#observer.beforeWrite(
      irreversible.includes(resource.kind) ? 'delete' : 'change',
      resource,
      object.metadata,
    );
    const remains = await this.#api.delete(resource, object, options);
    // After an unconditional delete, what remains may hold changes that this pass has not seen.
    if (!remains || options?.ifUnchanged) this.#observer.observations.wrote(object, remains);
    await this.#observer.changed({ object: remains ?? object, gone: !remains });
    return remains;
  }

  async evict(pod: Pod): Promise<void> {
    await this.#observer.beforeWrite('delete', Pods, pod.metadata);
    await this.#api.evict(pod);
  }

  async #updated<T extends KubeObject>(before: T, after: T): Promise<T> {
    // Taking the last finalizer off an object that is being deleted removes it.
    const gone = before.metadata.deletionTimestamp !== undefined && !before.metadata.finalizers?.length;
    this.#observer.observations.wrote(before, gone ? undefined : after);
    if (gone || after.metadata.resourceVersion !== before.metadata.resourceVersion) {
      await this.#observer.changed({ object: after, gone });
    }
    return after;
  }
}

export class ObservedTarget extends ObservedApi implements TargetApi {
  readonly id: string;
  readonly server: string;
  readonly isFromSecret: boolean;

  constructor({ id, server, api }: Target, observer: Observer) {
    super(api, observer);
    this.id = id;
    this.server = server;
    this.isFromSecret = namespaceOfTarget(id) !== undefined;
  }

  override async delete<T extends KubeObject>(
    resource: Resource<T>,
    object: T,
    options?: DeleteOptions,
  ): Promise<T | undefined> {
    if (resource.kind === Nodes.kind) throw new NoEvidence('A Node is deleted only with evidence, through deleteNode.');
    return super.delete(resource, object, options);
  }

  async deleteNode(node: Node, evidence: NodeEvidence): Promise<Node | undefined> {
    checkNodeEvidence(node, evidence);
    // A Node without a Machine must still be as it was judged: it may have become Ready since.
    return super.delete(Nodes, node, { ifUnchanged: evidence.kind === 'vm-deleted' });
  }
}
