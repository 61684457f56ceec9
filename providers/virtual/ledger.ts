export interface VirtualVm {
  readonly providerID: string;
  /** Absent on a VM that nobody tagged, which every namespace sees. */
  readonly namespace?: string | undefined;
  readonly machine: string;
  readonly nodeName: string;
  readonly createdAt: number;
  /** When status and list begin to show it. */
  readonly visibleAt: number;
  /** The keys of its tags. Without them, it counts as having those of every class. */
  tags?: readonly string[] | undefined;
  initialized: boolean;
  stopped?: boolean;
  /** When a create, or a delete, that is in progress ends. */
  readonly readyAt?: number | undefined;
  endsAt?: number;
  deletedAt?: number;
}

class Index {
  readonly #groups = new Map<string | undefined, Set<VirtualVm>>();

  add(key: string | undefined, vm: VirtualVm): void {
    this.#groups.set(key, (this.#groups.get(key) ?? new Set()).add(vm));
  }

  remove(key: string | undefined, vm: VirtualVm): void {
    const group = this.#groups.get(key);
    group?.delete(vm);
    if (group?.size === 0) this.#groups.delete(key);
  }

  get(key: string | undefined): VirtualVm[] {
    return [...(this.#groups.get(key) ?? [])];
  }
}

/** Every VM ever made. Look-ups give the living ones, in time that does not grow with the fleet. */
export class Ledger {
  readonly history: VirtualVm[] = [];
  readonly #byId = new Map<string, VirtualVm>();
  readonly #byMachine = new Index();
  readonly #byNamespace = new Index();
  readonly #byNode = new Index();

  add(vm: VirtualVm): void {
    this.history.push(vm);
    this.#byId.set(vm.providerID, vm);
    this.#byMachine.add(vm.machine, vm);
    this.#byNamespace.add(vm.namespace, vm);
    this.#byNode.add(vm.nodeName, vm);
  }

  end(vm: VirtualVm, at: number): void {
    if (vm.deletedAt !== undefined) return;
    vm.deletedAt = at;
    this.#byId.delete(vm.providerID);
    this.#byMachine.remove(vm.machine, vm);
    this.#byNamespace.remove(vm.namespace, vm);
    this.#byNode.remove(vm.nodeName, vm);
  }

  get(providerID: string): VirtualVm | undefined {
    return this.#byId.get(providerID);
  }

  has(providerID: string): boolean {
    return this.#byId.has(providerID);
  }

  withId(namespace: string, providerID: string): VirtualVm | undefined {
    const vm = this.#byId.get(providerID);
    return vm && isSeenFrom(namespace, vm) ? vm : undefined;
  }

  ofMachine(namespace: string, machine: string): VirtualVm[] {
    return this.#byMachine.get(machine).filter((vm) => isSeenFrom(namespace, vm));
  }

  ofNamespace(namespace: string): VirtualVm[] {
    return [...this.#byNamespace.get(namespace), ...this.#byNamespace.get(undefined)];
  }

  ofNode(nodeName: string): VirtualVm[] {
    return this.#byNode.get(nodeName);
  }
}

export function isSeenFrom(namespace: string, vm: VirtualVm): boolean {
  return (vm.namespace ?? namespace) === namespace;
}
