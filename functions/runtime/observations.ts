import type { KubeObject, Ref } from '../../kube/kinds/meta.ts';
import { absent, digestOf, type Input, type Summary, summarize } from '../../kube/rules/digest.ts';
import type { Key } from '../../kube/rules/key.ts';
import { goneVersion, observedVersion } from '../../kube/rules/routing.ts';

/** The kinds whose changes wake a key of each kind. */
const inputKinds: Partial<Record<Key['kind'], readonly string[]>> = {
  Machine: ['Machine', 'Node', 'MachineClass'],
  MachineSet: ['MachineSet', 'Machine'],
  MachineDeployment: ['MachineDeployment', 'MachineSet'],
  MachineClass: ['MachineClass'],
  MachineDisruptionBudget: ['MachineDisruptionBudget'],
  Node: ['Node'],
  Secrets: ['MachineClass'],
};

/**
 * What one pass has taken into account. Only the first read of an object counts, since decisions may rest on it, and
 * only the pass's own writes move that version on. Anything newer therefore earns another pass.
 */
export class Observations {
  readonly #key: Key;
  readonly #objects = new Map<string, Summary | typeof absent>();
  readonly #listed = new Set<string>();
  readonly #removed: string[] = [];

  constructor(key: Key) {
    this.#key = key;
  }

  read(kind: string, ref: Ref, object: KubeObject | undefined): void {
    if (!this.#matters(kind, ref) || this.#objects.has(`${kind}/${ref.name}`)) return;
    this.#objects.set(`${kind}/${ref.name}`, object ? summarize(object) : absent);
  }

  listed(kind: string, objects: readonly KubeObject[]): void {
    // A second list may show objects that came after the pass decided, and a Machine's only lists its neighbours.
    if (this.#listed.has(kind) || this.#key.kind === 'Machine' || this.#key.kind === kind) return;
    this.#listed.add(kind);
    for (const object of objects) this.read(kind, object.metadata, object);
  }

  /** `before` is undefined for a create, and `after` when the write removed the object. */
  wrote(before: KubeObject | undefined, after: KubeObject | undefined): void {
    const object = after ?? before;
    if (!object || !this.#matters(object.kind, object.metadata)) return;
    const id = `${object.kind}/${object.metadata.name}`;
    const known = this.#objects.get(id);
    const knownVersion = known === absent ? undefined : known?.resourceVersion;
    if (knownVersion !== before?.metadata.resourceVersion) return;
    this.#objects.set(id, after ? summarize(after) : absent);
    if (!after) this.#removed.push(object.metadata.uid);
  }

  digest(): string | undefined {
    const input = (kind: string, name: string): Input => this.#objects.get(`${kind}/${name}`);
    const own = input(this.#key.kind, this.#key.name);
    if (own === undefined || own === absent || own.kind === 'Node') return undefined;
    const childKind = own.kind === 'MachineSet' ? 'Machine' : 'MachineSet';
    return digestOf(own, {
      node: (name) => input('Node', name),
      machineClass: (name) => input('MachineClass', name),
      candidates: () =>
        this.#listed.has(childKind) ? this.#present().filter(({ kind }) => kind === childKind) : undefined,
    });
  }

  versions(): string[] {
    const present = this.#present().map(({ uid, resourceVersion }) => observedVersion(uid, resourceVersion));
    return [...present, ...this.#removed.map((uid) => observedVersion(uid, goneVersion))].filter(
      (version) => version !== undefined,
    );
  }

  #present(): Summary[] {
    return [...this.#objects.values()].filter((each) => each !== absent);
  }

  #matters(kind: string, { namespace }: Ref): boolean {
    return (inputKinds[this.#key.kind]?.includes(kind) ?? false) && (kind === 'Node' || namespace === this.#key.scope);
  }
}
