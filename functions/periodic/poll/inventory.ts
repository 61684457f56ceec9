/** What the poll saw in one namespace, and which keys that leaves in need of a pass. */
import type { KubeObject } from '../../../kube/kinds/meta.ts';
import { Finalizer } from '../../../kube/kinds/wire-keys.ts';
import { absent, digestOf, type Inputs, type Summary, sameDigest, summarize } from '../../../kube/rules/digest.ts';
import { keyFor, type ObjectKind, periodicKey } from '../../../kube/rules/key.ts';
import type { Entry } from '../../../queue/ports.ts';

export interface Moment {
  readonly activeSince: number;
  readonly listedAt: number;
  readonly now: number;
}

/** A timer that is only this late is taken to be on its way. */
const graceMs = 2000;

export function isOverdue(entry: Entry, now: number): boolean {
  return entry.dueAt + graceMs < now;
}

export class Inventory {
  readonly namespace: string;
  readonly #objects = new Map<string, Summary>();
  /** By the owner's UID, or by kind for those with none. */
  readonly #children = new Map<string, Summary[]>();
  readonly #kinds = new Set<string>();
  readonly #classesInUse = new Set<string | undefined>();

  constructor(namespace: string) {
    this.namespace = namespace;
  }

  add(object: KubeObject): void {
    const summary = summarize(object);
    this.#objects.set(keyFor(summary.kind as ObjectKind, this.namespace, summary.name), summary);
    this.#kinds.add(summary.kind);
    this.#classesInUse.add(summary.className);
    const group = summary.ownerUid ?? summary.kind;
    if (this.#children.get(group)?.push(summary) === undefined) this.#children.set(group, [summary]);
  }

  keys(): string[] {
    return [...this.#objects.keys(), ...this.#periodicKeys()];
  }

  has(key: string): boolean {
    return this.#objects.has(key);
  }

  ofKind(kind: ObjectKind): Summary[] {
    return [...this.#objects.values()].filter((summary) => summary.kind === kind);
  }

  /** `entries` are those of `keys()`, in that order. */
  staleKeys(entries: readonly (Entry | undefined)[], { activeSince, listedAt, now }: Moment): string[] {
    const inputs = this.#inputs();
    const stale = this.keys().filter((key, index) => {
      const entry = entries[index];
      if (!entry || isOverdue(entry, now) || entry.passedAt < activeSince) return true;
      const object = this.#objects.get(key);
      // A pass that began after the lists did may know better than they do.
      if (!object || entry.passedAt > listedAt) return false;
      if (entry.digest === undefined || !sameDigest(entry.digest, digestOf(object, inputs))) return true;
      return entry.state === 'settled' && this.#hasWrongFinalizer(object);
    });
    const classChanged = stale.some((key) => this.#objects.get(key)?.kind === 'MachineClass');
    return classChanged ? [...new Set([...stale, periodicKey('Secrets', this.namespace)])] : stale;
  }

  /** Each ends by itself when there is nothing of its kind, so the poll must not ask for it then. */
  #periodicKeys(): string[] {
    const kinds = [
      ...(this.#kinds.has('MachineClass') ? (['OrphanVms', 'Secrets'] as const) : []),
      ...(this.#kinds.has('Machine') ? (['ApiHealth'] as const) : []),
    ];
    return kinds.map((kind) => periodicKey(kind, this.namespace));
  }

  #hasWrongFinalizer({ kind, name, finalizers = [] }: Summary): boolean {
    return kind === 'MachineClass' && finalizers.includes(Finalizer.manager) !== this.#classesInUse.has(name);
  }

  #inputs(): Inputs {
    return {
      // Nodes are compared by their target's own poll.
      node: () => undefined,
      machineClass: (name) => this.#objects.get(keyFor('MachineClass', this.namespace, name)) ?? absent,
      candidates: ({ kind, uid }) => {
        const childKind = kind === 'MachineSet' ? 'Machine' : 'MachineSet';
        const owned = this.#children.get(uid)?.filter((child) => child.kind === childKind) ?? [];
        return [...owned, ...(this.#children.get(childKind) ?? [])];
      },
    };
  }
}
