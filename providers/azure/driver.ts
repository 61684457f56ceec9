import type { PersistentVolumeSpec } from '../../kube/kinds/core.ts';
import { second } from '../../kube/kinds/duration.ts';
import type { ClassRequest, CreateRequest, Driver, ListedVm, MachineRequest, Traits, Vm, VmStatus } from '../driver.ts';
import { DriverError } from '../errors.ts';
import { advance, type Progress } from '../shared/long-operation.ts';
import type { Priority } from '../shared/rate-limit.ts';
import { Arm } from './arm.ts';
import { createVm } from './create.ts';
import { deleteVm } from './delete.ts';
import { Images } from './images.ts';
import { locate, notedVm } from './locate.ts';
import { readEssentials } from './provider-spec.ts';
import {
  failedToStart,
  isForeign,
  isOwned,
  machineOf,
  namespaceOf,
  provisioningOf,
  requireOwned,
  stateOf,
  vmBehind,
  vmNameOf,
  vmOf,
} from './resources.ts';
import { Sessions } from './sessions.ts';
import type { AzureServices } from './settings.ts';

export class AzureDriver implements Driver {
  readonly #services: AzureServices;
  readonly #sessions: Sessions;
  readonly #images = new Images();

  constructor(services: AzureServices) {
    this.#services = services;
    this.#sessions = new Sessions(services.settings);
  }

  async traits(): Promise<Traits> {
    return { idempotentCreate: true, callDeadlineMs: 30 * second, readLagMs: this.#services.settings.readLagMs };
  }

  create(request: CreateRequest): Promise<Vm> {
    return advance(request.handle, async (progress) =>
      createVm({ arm: await this.#connect(request, 'follow-up', progress), images: this.#images, request, progress }),
    );
  }

  async initialize(): Promise<Vm> {
    throw new DriverError('Unimplemented', 'an Azure VM needs no set-up after its creation');
  }

  async status(request: MachineRequest): Promise<VmStatus> {
    const { metadata, spec } = request.machine;
    const name = vmNameOf(request.machine);
    const ofClass = await this.#connect(request, metadata.deletionTimestamp ? 'urgent' : 'routine');
    const { arm, vm } = await locate(ofClass, request.machine);
    if (!vm || isForeign(vm, metadata.namespace)) throw new DriverError('NotFound', `Azure shows no VM ${name}`);
    const found = notedVm(arm, name);
    requireOwned(found.providerID, vm, arm.essentials);
    const state = stateOf(vm);
    // Adopted now, a VM that then fails to start would never be reported or made anew. Create sees it through.
    const isUnfinished = !metadata.deletionTimestamp && (provisioningOf(vm) === 'creating' || failedToStart(vm));
    if (!spec?.providerID && (state === 'gone' || isUnfinished)) {
      throw new DriverError('NotFound', `the VM ${name} is ${provisioningOf(vm)}`);
    }
    return { ...found, state, machineName: machineOf(vm) ?? name };
  }

  delete(request: MachineRequest): Promise<object> {
    return advance(request.handle, async (progress) => {
      await deleteVm(await this.#connect(request, 'urgent', progress), request, progress);
      return {};
    });
  }

  /** A NIC or disk without a VM is listed as that VM, so that the orphan sweep removes it. */
  async list(request: ClassRequest): Promise<ListedVm[]> {
    const arm = await this.#connect(request, 'follow-up');
    const { essentials } = arm;
    const all = await arm.search();
    const isOurs = (resource: (typeof all)[number]): boolean =>
      isOwned(resource, essentials, request.machineClass.metadata.namespace);
    // Where there is a VM, its own tags decide.
    const deciding = new Map<string | undefined, (typeof all)[number]>();
    for (const resource of all) {
      const name = vmBehind(resource, essentials);
      if (resource.kind === 'VM' || (!deciding.has(name) && isOurs(resource))) deciding.set(name, resource);
    }
    return [...deciding].flatMap(([name, resource]) =>
      name && isOurs(resource)
        ? { providerID: vmOf(essentials, name).providerID, machineName: name, namespace: namespaceOf(resource) }
        : [],
    );
  }

  async volumeIds({ volumes }: { readonly volumes: readonly PersistentVolumeSpec[] }): Promise<string[]> {
    return volumes.flatMap(({ csi, azureDisk }) => {
      const inTree = (azureDisk as { diskName?: string } | undefined)?.diskName;
      return (csi?.driver === 'disk.csi.azure.com' ? csi.volumeHandle : inTree) || [];
    });
  }

  async #connect(request: ClassRequest, priority: Priority, progress?: Progress): Promise<Arm> {
    const essentials = readEssentials(request.machineClass.providerSpec);
    const session = await this.#sessions.get(request, essentials.cloud);
    return new Arm(this.#services, { request, priority, essentials, session, progress });
  }
}
