/** A cloud that exists only as a ledger. It knows neither HTTP nor the wall clock. */
import type { PersistentVolumeSpec } from '../../kube/kinds/core.ts';
import type { ClassRequest, CreateRequest, Driver, ListedVm, MachineRequest, Traits, Vm, VmStatus } from '../driver.ts';
import { DriverError } from '../errors.ts';
import type { Time } from '../shared/time.ts';
import { type Knobs, parseKnobs, salvageKnobs } from './knobs.ts';
import { Ledger, type VirtualVm } from './ledger.ts';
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
      callDeadlineMs: Math.max(knobs.createDelay, knobs.deleteDelay) + knobs.callSlack,
      readLagMs: knobs.readLag,
    };
  }

  async create(request: CreateRequest): Promise<Vm> {
    const { namespace, name } = request.machine.metadata;
    this.#count('create', request);
    const knobs = parseKnobs(this.#specOf(request));
    const refusal = injected('create', knobs);
    if (refusal) {
      await this.#pause(knobs.createDelay);
      if (knobs.leaveDisk) this.disks.add(`${namespace}/${name}`);
      throw refusal;
    }
    const vm = await (knobs.idempotent ? this.#launchOnce(request, knobs) : this.#launch(request, knobs));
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
    const vm = this.#find(request);
    return { ...describe(vm), uninitialized: !vm.initialized };
  }

  async delete(request: MachineRequest): Promise<object> {
    const { metadata, spec } = request.machine;
    await this.#pause(this.#begin('delete', request).deleteDelay);
    const doomed = spec?.providerID ? [this.#recorded(request) ?? []].flat() : this.#named(request);
    for (const vm of doomed) {
      await this.#guests.halt(vm);
      this.ledger.end(vm, this.#time.now());
    }
    this.disks.delete(`${metadata.namespace}/${metadata.name}`);
    return {};
  }

  async list(request: ClassRequest): Promise<ListedVm[]> {
    this.#begin('list', request);
    return this.ledger
      .ofNamespace(request.machineClass.metadata.namespace)
      .filter((vm) => this.#shows(vm))
      .map(({ providerID, machine, namespace }) => ({ providerID, machineName: machine, namespace }));
  }

  async volumeIds({ volumes }: { readonly volumes: readonly PersistentVolumeSpec[] }): Promise<string[]> {
    return volumes.flatMap((volume) => virtualVolumeId(volume) ?? []);
  }

  /** Enters a VM that someone else made. Nothing runs on it. */
  plant(vm: Pick<VirtualVm, 'providerID' | 'namespace' | 'machine' | 'nodeName'>): VirtualVm {
    const now = this.#time.now();
    const planted = { ...vm, createdAt: now, visibleAt: now, initialized: true };
    this.ledger.add(planted);
    return planted;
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
      const vm = {
        providerID: `virtual:///${namespace}/${name}-vm${this.ledger.history.length + 1}`,
        namespace,
        machine: name,
        nodeName: knobs.nodeNamePrefix + name,
        createdAt,
        visibleAt: createdAt + knobs.readLag,
        initialized: !knobs.needsInitialize,
      };
      this.ledger.add(vm);
      boot(vm);
      return vm;
    };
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

  #recorded({ machine }: MachineRequest): VirtualVm | undefined {
    return this.ledger.withId(machine.metadata.namespace, machine.spec?.providerID ?? '');
  }

  #named({ machine: { metadata } }: MachineRequest): VirtualVm[] {
    return this.ledger.ofMachine(metadata.namespace, metadata.name).filter((vm) => this.#shows(vm));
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

function describe({ providerID, nodeName }: VirtualVm): Vm {
  return { providerID, nodeName, addresses: [{ type: 'InternalDNS', address: `${nodeName}.virtual.internal` }] };
}
