import { Ledger, type VirtualVm } from '../../../providers/virtual/ledger.ts';

/** The ledger as a class's credentials see it: only VMs of their own account that carry the ownership tags. */
export class AccountLedger extends Ledger {
  /** The account that each namespace's credentials open, if it is not the usual one. */
  readonly accounts = new Map<string | undefined, string>();
  readonly untagged = new Set<VirtualVm>();
  readonly #accountOf = new Map<VirtualVm, string | undefined>();
  readonly #byFoldedId = new Map<string, VirtualVm>();

  override add(vm: VirtualVm): void {
    super.add(vm);
    this.#accountOf.set(vm, this.accounts.get(vm.namespace));
    this.#byFoldedId.set(vm.providerID.toLowerCase(), vm);
  }

  /** Living or not, tagged or not, and in any letter case. */
  inAccount(namespace: string, providerID: string | undefined): VirtualVm | undefined {
    const vm = this.#byFoldedId.get(providerID?.toLowerCase() ?? '');
    return vm && this.#accountOf.get(vm) === this.accounts.get(namespace) ? vm : undefined;
  }

  override withId(namespace: string, providerID: string): VirtualVm | undefined {
    const vm = super.withId(namespace, this.inAccount(namespace, providerID)?.providerID ?? '');
    return vm && this.#isOwned(namespace, vm) ? vm : undefined;
  }

  override ofMachine(namespace: string, machine: string): VirtualVm[] {
    return super.ofMachine(namespace, machine).filter((vm) => this.#isOwned(namespace, vm));
  }

  override ofNamespace(namespace: string): VirtualVm[] {
    return super.ofNamespace(namespace).filter((vm) => this.#isOwned(namespace, vm));
  }

  #isOwned(namespace: string, vm: VirtualVm): boolean {
    return !this.untagged.has(vm) && this.#accountOf.get(vm) === this.accounts.get(namespace);
  }
}
