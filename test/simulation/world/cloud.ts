import { hour } from '../../../kube/kinds/duration.ts';
import type { ClassRequest, Driver, ListedVm, MachineRequest, VmStatus } from '../../../providers/driver.ts';
import { DriverError, type ErrorCode } from '../../../providers/errors.ts';
import { VirtualCloud } from '../../../providers/virtual/cloud.ts';
import type { VirtualVm } from '../../../providers/virtual/ledger.ts';
import type { ApiServer } from './api-server.ts';
import type { Kubelets } from './kubelet.ts';
import { AccountLedger } from './ledger.ts';
import type { Timeline } from './timeline.ts';

export type Operation = keyof Driver;
type RequestOf<O extends Operation> = Parameters<Driver[O]>[0];
type ResultOf<O extends Operation> = Awaited<ReturnType<Driver[O]>>;

/** A code or an error to fail with, or a function that answers and may let the cloud do its `usual` work. */
export type Answer<O extends Operation> =
  | ErrorCode
  | Error
  | ((request: RequestOf<O>, usual: () => Promise<ResultOf<O>>) => ResultOf<O> | Promise<ResultOf<O>>);

/** A VM, or the name of the Machine that a living one was made for. */
type NamedVm = VirtualVm | string;

/** How long a cloud goes on showing a VM that it has terminated. */
const shownAfterEndMs = hour;

/** The product's own virtual cloud, with its knobs and ledger, whose answers a test can also script. */
export class Cloud extends VirtualCloud {
  readonly deleteWatchers: ((vm: VirtualVm, request: MachineRequest) => void)[] = [];
  override readonly ledger = new AccountLedger();
  /** With true, `list` gives ids in upper case, as Azure does with resource groups. */
  listsInUpperCase = false;
  readonly #timeline: Timeline;
  readonly #kubelets: Kubelets;
  readonly #terminated = new Set<VirtualVm>();
  readonly #next = new Map<Operation, unknown[]>();
  readonly #always = new Map<Operation, unknown>();

  constructor(timeline: Timeline, kubelets: Kubelets) {
    super(timeline, kubelets);
    this.#timeline = timeline;
    this.#kubelets = kubelets;
  }

  /** Every VM ever made. */
  get vms(): readonly VirtualVm[] {
    return this.ledger.history;
  }

  get liveVms(): VirtualVm[] {
    return this.vms.filter((vm) => vm.deletedAt === undefined);
  }

  /** The VM stays, and its Node goes silent. */
  stopVm(named: NamedVm): void {
    const vm = this.#resolve(named);
    this.stop(vm);
    this.#kubelets.silence(vm);
  }

  startVm(named: NamedVm): void {
    const vm = this.#resolve(named);
    this.start(vm);
    this.#kubelets.revive(vm);
  }

  /** Ends a VM behind the controller's back. `status` shows it as gone for an hour, or at once not at all. */
  terminateVm(named: NamedVm, { isShown = true } = {}): void {
    const vm = this.#resolve(named);
    if (isShown) this.#terminated.add(vm);
    void this.#kubelets.halt(vm);
    this.ledger.end(vm, this.#timeline.now());
  }

  /** Takes the ownership tags off, so that only its id finds the VM. */
  untagVm(named: NamedVm): void {
    this.ledger.untagged.add(this.#resolve(named));
  }

  isDown(vm: VirtualVm): boolean {
    return vm.stopped || vm.deletedAt !== undefined;
  }

  /** Gives a namespace credentials for another account, or with undefined its own again. */
  useAccount(namespace: string, account: string | undefined): void {
    if (account) this.ledger.accounts.set(namespace, account);
    else this.ledger.accounts.delete(namespace);
  }

  /** A VM of somebody else's that carries our ownership tags. If it is given a server, its Node joins that. */
  plantForeign(name: string, { namespace, joins }: { namespace?: string; joins?: ApiServer } = {}): VirtualVm {
    const vm = this.plant({ providerID: `virtual:///foreign/${name}`, namespace, machine: name, nodeName: name });
    if (joins) this.#kubelets.boot(vm, joins);
    return vm;
  }

  override async status(request: MachineRequest): Promise<VmStatus> {
    const recorded = this.#checkTags(request);
    if (
      recorded &&
      this.#terminated.has(recorded) &&
      this.#timeline.now() < Number(recorded.deletedAt) + shownAfterEndMs
    ) {
      return { providerID: recorded.providerID, nodeName: recorded.nodeName, state: 'gone' };
    }
    return super.status(request);
  }

  override async list(request: ClassRequest): Promise<ListedVm[]> {
    const vms = await super.list(request);
    return this.listsInUpperCase ? vms.map((vm) => ({ ...vm, providerID: vm.providerID.toUpperCase() })) : vms;
  }

  override async delete(request: MachineRequest): Promise<object> {
    const { namespace, name } = request.machine.metadata;
    const recorded = this.#checkTags(request);
    const candidates = [
      ...new Set([...this.ledger.ofMachine(namespace, name), ...(recorded ? [recorded] : [])]),
    ].filter(({ deletedAt }) => deletedAt === undefined);
    const result = await super.delete(request);
    for (const vm of candidates.filter(({ deletedAt }) => deletedAt !== undefined)) {
      for (const watcher of this.deleteWatchers) watcher(vm, request);
    }
    return result;
  }

  /** Answers the next calls of an operation, one answer each. `OK` leaves a call alone. */
  script<O extends Operation>(operation: O, ...answers: Answer<O>[]): void {
    this.#next.set(operation, [...(this.#next.get(operation) ?? []), ...answers]);
  }

  /** Answers every call that is not scripted, until `OK` is given. */
  always<O extends Operation>(operation: O, answer: Answer<O>): void {
    this.#always.set(operation, answer);
  }

  async answer<O extends Operation>(operation: O, request: RequestOf<O>): Promise<ResultOf<O>> {
    const answer = (this.#next.get(operation)?.shift() ?? this.#always.get(operation) ?? 'OK') as Answer<O>;
    const usual = (): Promise<ResultOf<O>> => Reflect.apply(this[operation], this, [request]);
    if (answer === 'OK') return usual();
    if (typeof answer === 'function') return answer(request, usual);
    throw typeof answer === 'string' ? new DriverError(answer, `${operation} failed, as scripted`) : answer;
  }

  /** Gives the VM that the Machine's id names. */
  #checkTags({ machine }: MachineRequest): VirtualVm | undefined {
    const vm = this.ledger.inAccount(machine.metadata.namespace, machine.spec?.providerID);
    if (!vm || vm.deletedAt !== undefined || !this.ledger.untagged.has(vm)) return vm;
    throw new DriverError(
      'FailedPrecondition',
      `${vm.providerID} lacks the tags kubernetes.io/cluster and kubernetes.io/role`,
    );
  }

  #resolve(named: NamedVm): VirtualVm {
    const vm = typeof named === 'string' ? this.liveVms.find(({ machine }) => machine === named) : named;
    if (!vm) throw new Error(`${named} has no VM`);
    return vm;
  }
}
