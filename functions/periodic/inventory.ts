/** What the poll saw in one namespace, and which keys that leaves in need of a pass. */
import { second } from '../../kube/kinds/duration.ts';
import type { KubeObject } from '../../kube/kinds/meta.ts';
import { Finalizer } from '../../kube/kinds/wire-keys.ts';
import { absent, digestOf, type Inputs, type Summary, sameDigest, summarize } from '../../kube/rules/digest.ts';
import { keyFor, type ObjectKind, periodicKey } from '../../kube/rules/key.ts';
import type { Entry } from '../../queue/ports.ts';

/** Undefined when the target's Nodes could not be listed; that is not the same as there being none. */
export type NodesByName = ReadonlyMap<string, Summary> | undefined;

export interface Moment {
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
  readonly #classesInUse = new Set<string | undefined>();

  constructor(namespace: string) {
    this.namespace = namespace;
  }

  add(object: KubeObject): void {
    const summary = summarize(object);
    this.#objects.set(keyFor(summary.kind as ObjectKind, this.namespace, summary.name), summary);
    this.#classesInUse.add(summary.className);
    const group = summary.ownerUid ?? summary.kind;
    if (this.#children.get(group)?.push(summary) === undefined) this.#children.set(group, [summary]);
  }

  keys(): string[] {
    return [...this.#objects.keys(), ...this.#chores()];
  }

  has(key: string): boolean {
    return this.#objects.has(key) || this.#chores().includes(key);
  }

  ofKind(kind: ObjectKind): Summary[] {
    return [...this.#objects.values()].filter((summary) => summary.kind === kind);
  }

  /** `entries` are those of `keys()`, in that order. */
  staleKeys(entries: readonly (Entry | undefined)[], nodes: NodesByName, { listedAt, now }: Moment): string[] {
    const inputs = this.#inputs(nodes);
    const stale = this.keys().filter((key, index) => {
      const entry = entries[index];
      if (!entry || isOverdue(entry, now)) return true;
      const subject = this.#objects.get(key);
      // A pass that began after the lists did may know better than they do.
      if (!subject || entry.passedAt > listedAt) return false;
      if (entry.digest === undefined || !sameDigest(entry.digest, digestOf(subject, inputs))) return true;
      return entry.state === 'settled' && this.#hasWrongFinalizer(subject);
    });
    const classChanged = stale.some((key) => this.#objects.get(key)?.kind === 'MachineClass');
    return classChanged ? [...new Set([...stale, periodicKey('Secrets', this.namespace)])] : stale;
  }

  #chores(): string[] {
    return (['OrphanVms', 'ApiHealth', 'Secrets'] as const).map((kind) => periodicKey(kind, this.namespace));
  }

  #hasWrongFinalizer({ kind, name, finalizers = [] }: Summary): boolean {
    return kind === 'MachineClass' && finalizers.includes(Finalizer.manager) !== this.#classesInUse.has(name);
  }

  #inputs(nodes: NodesByName): Inputs {
    return {
      node: (name) => nodes && (nodes.get(name) ?? absent),
      machineClass: (name) => this.#objects.get(keyFor('MachineClass', this.namespace, name)) ?? absent,
      candidates: ({ kind, uid }) => {
        const childKind = kind === 'MachineSet' ? 'Machine' : 'MachineSet';
        const owned = this.#children.get(uid)?.filter((child) => child.kind === childKind) ?? [];
        return [...owned, ...(this.#children.get(childKind) ?? [])];
      },
    };
  }
}

/**
 * Finds Nodes that carry our finalizer though no machine names them. Their own pass looks closer before it acts, and
 * lists every machine to do so. So a Node that has probably only joined since the machines were listed is left out.
 */
export function abandonmentTest(inventories: readonly Inventory[], listedAt: number): (node: Summary) => boolean {
  const machines = inventories.flatMap((inventory) => inventory.ofKind('Machine'));
  const claimed = new Set(machines.map(({ nodeName }) => nodeName));
  const joining = new Set<unknown>(machines.filter(({ nodeName }) => !nodeName).map(({ name }) => name));
  return ({ name, finalizers = [], machineName, createdAt = 0 }) =>
    finalizers.includes(Finalizer.node) &&
    !claimed.has(name) &&
    !joining.has(machineName) &&
    createdAt + second < listedAt;
}
