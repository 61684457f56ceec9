/** A cloud that exists only as a ledger. It knows neither HTTP nor the wall clock. */
import type { PersistentVolumeSpec } from '../../kube/kinds/core.ts';
import type { ClassRequest, CreateRequest, Driver, ListedVm, MachineRequest, Traits, Vm, VmStatus } from '../driver.ts';
import { DriverError, InProgress } from '../errors.ts';
import { requireTags } from '../shared/ownership.ts';
import type { Time } from '../shared/time.ts';
import { type Knobs, parseKnobs, salvageKnobs } from './knobs.ts';
import { isSeenFrom, Ledger, type VirtualVm } from './ledger.ts';
import { virtualVolumeId } from './volumes.ts';

/** What runs on the VMs. */
export interface Guests {
  /** Throws if no VM could boot from this request. Otherwise gives the function that boots one. */
  prepare(request: CreateRequest, knobs: Knobs): (vm: VirtualVm) => void;
  /** Once this ends, the VM makes no further request. */
  halt(vm: VirtualVm): Promise<void>;
}

type Call = 'create' | 'initialize' | 'status' | 'delete' | 'list';

export class VirtualCloud implements Driver {
  readonly ledger = new Ledger();
  /** Knobs by namespace, which win over those of its classes. */
  readonly overrides = new Map<string, object>();
  /** By namespace. */
  readonly calls = new Map<string, Record<Call, number>>();
  /** `namespace/machine` for each disk that a failed create left. */
  readonly disks = new Set<string>();
  readonly #launches = new Map<string, Promise<VirtualVm>>();
  /** By provider id: VMs that the cloud itself has ended, and that status still shows. */
  readonly #terminated = new Map<string, VirtualVm>();
  readonly #time: Time;
  readonly #guests: Guests;

  constructor(time: Time, guests: Guests) {
    this.#time = time;
    this.#guests = guests;
  }

  async traits(request: ClassRequest): Promise<Traits> {
    const knobs = salvageKnobs(this.#specOf(request));
    return {
      idempotentCreate: knobs.idempotent,
      callDeadlineMs: (knobs.inProgress ? 0 : Math.max(knobs.createDelay, knobs.deleteDelay)) + knobs.callSlack,
      readLagMs: knobs.readLag,
    };
  }

  async create(request: CreateRequest): Promise<Vm> {
    const { namespace, name } = request.machine.metadata;
    this.#count('create', request);
    const knobs = parseKnobs(this.#specOf(request));
    const refusal = injected('create', knobs);
    if (refusal) {
      const failsAt = Number(request.handle) || this.#time.now() + knobs.createDelay;
      if (knobs.inProgress) this.#pollUntil(failsAt, 'the VM is being created', String(failsAt), knobs);
      else await this.#pause(knobs.createDelay);
      if (knobs.leaveDisk) this.disks.add(`${namespace}/${name}`);
      throw refusal;
    }
    const begun = this.ledger.ofMachine(namespace, name).find(({ providerID }) => providerID === request.handle);
    const vm = begun ?? (await (knobs.idempotent ? this.#launchOnce(request, knobs) : this.#launch(request, knobs)));
    this.#pollUntil(vm.readyAt ?? 0, 'the VM is being created', vm.providerID, knobs);
    if (knobs.loseCreateReply) throw new DriverError('Unavailable', 'the reply was lost, as loseCreateReply asks');
    return describe(vm);
  }

  async initialize(request: MachineRequest): Promise<Vm> {
    this.#begin('initialize', request);
    const vm = this.#recorded(request) ?? this.#find(request);
    vm.initialized = true;
    return describe(vm);
  }

  async status(request: MachineRequest): Promise<VmStatus> {
    this.#begin('status', request);
    const { metadata, spec } = request.machine;
    const ended = this.#terminated.get(spec?.providerID ?? '');
    if (ended && isSeenFrom(metadata.namespace, ended)) return { ...describe(ended), state: 'gone' };
    const vm = this.#find(request);
    const state = vm.stopped ? 'stopped' : 'running';
    return { ...describe(vm), state, machineName: vm.machine, uninitialized: !vm.initialized };
  }

  async delete(request: MachineRequest): Promise<object> {
    const { metadata, spec } = request.machine;
    const knobs = this.#begin('delete', request);
    if (!knobs.inProgress) await this.#pause(knobs.deleteDelay);
    const doomed = spec?.providerID ? [this.#recorded(request) ?? []].flat() : this.#named(request);
    if (knobs.inProgress) {
      for (const vm of doomed) vm.endsAt ??= this.#time.now() + knobs.deleteDelay;
      for (const vm of doomed) this.#pollUntil(vm.endsAt ?? 0, 'the VM is being deleted', vm.providerID, knobs);
    }
    for (const vm of doomed) {
      await this.#guests.halt(vm);
      this.ledger.end(vm, this.#time.now());
    }
    this.disks.delete(`${metadata.namespace}/${metadata.name}`);
    return {};
  }

  async list(request: ClassRequest): Promise<ListedVm[]> {
    this.#begin('list', request);
    const tags = this.#ownershipTags(request);
    return this.ledger
      .ofNamespace(request.machineClass.metadata.namespace)
      .filter((vm) => this.#shows(vm) && carries(vm, tags))
      .map(({ providerID, machine, namespace }) => ({ providerID, machineName: machine, namespace }));
  }

  async volumeIds({ volumes }: { readonly volumes: readonly PersistentVolumeSpec[] }): Promise<string[]> {
    return volumes.flatMap((volume) => virtualVolumeId(volume) ?? []);
  }

  /** Enters a VM that someone else made. Nothing runs on it. */
  plant(vm: Pick<VirtualVm, 'providerID' | 'namespace' | 'machine' | 'nodeName' | 'tags'>): VirtualVm {
    const now = this.#time.now();
    const planted = { ...vm, createdAt: now, visibleAt: now, initialized: true };
    this.ledger.add(planted);
    return planted;
  }

  stop(vm: VirtualVm): void {
    vm.stopped = true;
  }

  start(vm: VirtualVm): void {
    vm.stopped = false;
  }

  /** Ends a VM as a cloud ends a spot instance. Status then says `gone`, or with `forget`, `NotFound`. */
  async terminate(vm: VirtualVm, { forget = false } = {}): Promise<void> {
    await this.#guests.halt(vm);
    this.ledger.end(vm, this.#time.now());
    if (!forget) this.#terminated.set(vm.providerID, vm);
  }

  async #launchOnce(request: CreateRequest, knobs: Knobs): Promise<VirtualVm> {
    const key = `${request.machine.metadata.namespace}/${request.token}`;
    const launch = this.#launches.get(key) ?? this.#named(request)[0] ?? this.#launch(request, knobs);
    this.#launches.set(key, Promise.resolve(launch));
    const vm = await launch;
    if (vm.deletedAt === undefined) return vm;
    throw new DriverError('FailedPrecondition', `${vm.providerID}, which this token made, has been deleted`);
  }

  /** Not `async`: a request that cannot boot must throw before its token is spent. */
  #launch(request: CreateRequest, knobs: Knobs): Promise<VirtualVm> {
    const { namespace, name } = request.machine.metadata;
    const boot = this.#guests.prepare(request, knobs);
    const make = (): VirtualVm => {
      const createdAt = this.#time.now();
      const vm: VirtualVm = {
        providerID: `virtual:///${namespace}/${name}-vm${this.ledger.history.length + 1}`,
        namespace,
        machine: name,
        nodeName: knobs.nodeNamePrefix + name,
        createdAt,
        visibleAt: createdAt + knobs.readLag,
        readyAt: knobs.inProgress ? createdAt + knobs.createDelay : undefined,
        tags: Object.keys(knobs.tags),
        initialized: !knobs.needsInitialize,
      };
      this.ledger.add(vm);
      if (!knobs.inProgress) boot(vm);
      else void this.#pause(knobs.createDelay).then(() => vm.deletedAt === undefined && boot(vm));
      return vm;
    };
    if (knobs.inProgress) return Promise.resolve(make());
    const early = knobs.showEarly ? make() : undefined;
    return this.#pause(knobs.createDelay).then(() => early ?? make());
  }

  #find(request: MachineRequest): VirtualVm {
    const recorded = this.#recorded(request);
    const [vm, ...others] = recorded && this.#shows(recorded) ? [recorded] : this.#named(request);
    const { name } = request.machine.metadata;
    if (!vm) throw new DriverError('NotFound', `${name} has no VM`);
    if (others.length === 0) return vm;
    const ids = [vm, ...others].map(({ providerID }) => providerID);
    throw new DriverError('OutOfRange', `${name} has several VMs: ${ids.join(', ')}`);
  }

  #recorded(request: MachineRequest): VirtualVm | undefined {
    const { metadata, spec } = request.machine;
    const vm = this.ledger.withId(metadata.namespace, spec?.providerID ?? '');
    if (vm?.tags) requireTags(vm.providerID, this.#ownershipTags(request), vm.tags);
    return vm;
  }

  #named(request: MachineRequest): VirtualVm[] {
    const { namespace, name } = request.machine.metadata;
    const tags = this.#ownershipTags(request);
    return this.ledger.ofMachine(namespace, name).filter((vm) => this.#shows(vm) && carries(vm, tags));
  }

  #ownershipTags(request: ClassRequest): string[] {
    const { tags } = this.#specOf(request) as { tags?: object };
    return Object.keys(tags ?? {}).filter((key) => /kubernetes\.io\/(cluster|role)\//.test(key));
  }

  #pollUntil(endsAt: number, message: string, handle: string, { pollPeriod }: Knobs): void {
    const leftMs = endsAt - this.#time.now();
    if (leftMs > 0) throw new InProgress(message, handle, Math.min(leftMs, pollPeriod));
  }

  #shows(vm: VirtualVm): boolean {
    return vm.visibleAt <= this.#time.now();
  }

  #begin(call: Call, request: ClassRequest): Knobs {
    this.#count(call, request);
    const knobs = salvageKnobs(this.#specOf(request));
    const refusal = injected(call, knobs);
    if (refusal) throw refusal;
    return knobs;
  }

  #count(call: Call, { machineClass: { metadata } }: ClassRequest): void {
    const counts = this.calls.get(metadata.namespace) ?? noCalls();
    counts[call]++;
    this.calls.set(metadata.namespace, counts);
  }

  #specOf({ machineClass }: ClassRequest): object {
    return { ...machineClass.providerSpec, ...this.overrides.get(machineClass.metadata.namespace) };
  }

  async #pause(ms: number): Promise<void> {
    if (ms > 0) await this.#time.sleep(ms);
  }
}

export function noCalls(): Record<Call, number> {
  return { create: 0, initialize: 0, status: 0, delete: 0, list: 0 };
}

function injected(call: Call, knobs: Knobs): DriverError | undefined {
  const code = knobs[`${call}Error`];
  return code && code !== 'OK' ? new DriverError(code, `${call} failed, as ${call}Error asks`) : undefined;
}

function carries(vm: VirtualVm, tags: readonly string[]): boolean {
  return tags.every((tag) => vm.tags?.includes(tag) ?? true);
}

function describe({ providerID, nodeName }: VirtualVm): Vm {
  return { providerID, nodeName, addresses: [{ type: 'InternalDNS', address: `${nodeName}.virtual.internal` }] };
}
