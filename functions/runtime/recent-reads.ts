import type { KubeApi } from '../../kube/client/api.ts';
import { copyOf } from '../../kube/kinds/json.ts';
import type { KubeObject, Ref } from '../../kube/kinds/meta.ts';
import type { Resource } from '../../kube/kinds/resources.ts';
import { reuseMs } from '../../kube/rules/routing.ts';
import type { Clock } from '../../queue/ports.ts';

interface Read {
  readonly startedAt: number;
  readonly result: Promise<KubeObject | undefined>;
}

/** Lets the passes of one worker share their reads of classes and Secrets for two seconds. */
export class RecentReads {
  readonly #api: KubeApi;
  readonly #clock: Clock;
  /** Oldest first. */
  readonly #reads = new Map<string, Read>();

  constructor(api: KubeApi, clock: Clock) {
    this.#api = api;
    this.#clock = clock;
  }

  /** An object that was missing a moment ago is looked for again: it may be what the pass was woken for. */
  async found<T extends KubeObject>(resource: Resource<T>, ref: Ref): Promise<T | undefined> {
    const wasRecent = this.#recent(idOf(resource, ref)) !== undefined;
    const object = await this.foundOrNot(resource, ref);
    if (object) return copyOf(object);
    this.forget(resource, ref);
    return wasRecent ? copyOf(await this.foundOrNot(resource, ref)) : undefined;
  }

  /** The result is shared, and must not be changed. */
  foundOrNot<T extends KubeObject>(resource: Resource<T>, ref: Ref): Promise<T | undefined> {
    const id = idOf(resource, ref);
    let read = this.#recent(id);
    if (!read) {
      read = { startedAt: this.#clock.now(), result: this.#api.get(resource, ref) };
      this.#reads.set(id, read);
      read.result.catch(() => this.#reads.delete(id));
    }
    return read.result as Promise<T | undefined>;
  }

  forget(resource: Resource, ref: Ref): void {
    this.#reads.delete(idOf(resource, ref));
  }

  #recent(id: string): Read | undefined {
    for (const [oldId, { startedAt }] of this.#reads) {
      if (this.#clock.now() - startedAt < reuseMs) break;
      this.#reads.delete(oldId);
    }
    return this.#reads.get(id);
  }
}

function idOf({ kind }: Resource, { namespace, name }: Ref): string {
  return `${kind}/${namespace}/${name}`;
}
