import type { PersistentVolumeSpec } from '../../kube/kinds/core.ts';
import { second } from '../../kube/kinds/duration.ts';
import type { ClassRequest, CreateRequest, Driver, ListedVm, MachineRequest, Traits, Vm, VmStatus } from '../driver.ts';
import { DriverError } from '../errors.ts';
import { advance, type Progress } from '../shared/long-operation.ts';
import type { Priority } from '../shared/rate-limit.ts';
import { OpenStack } from './api.ts';
import { createServer } from './create.ts';
import { deleteServer } from './delete.ts';
import { listServers } from './list.ts';
import { Names } from './names.ts';
import { closedPorts, openPorts } from './ports.ts';
import { readEssentials } from './provider-spec.ts';
import {
  bestOf,
  hasNeverRun,
  namedServers,
  parseProviderId,
  recordedServer,
  type Server,
  stateOf,
  vmOf,
} from './servers.ts';
import { Sessions } from './sessions.ts';
import type { OpenStackServices } from './settings.ts';

export class OpenStackDriver implements Driver {
  readonly #services: OpenStackServices;
  readonly #sessions = new Sessions();
  readonly #names = new Names();

  constructor(services: OpenStackServices) {
    this.#services = services;
  }

  async traits(): Promise<Traits> {
    return { idempotentCreate: false, callDeadlineMs: 30 * second, readLagMs: this.#services.settings.readLagMs };
  }

  create(request: CreateRequest): Promise<Vm> {
    const { readLagMs } = this.#services.settings;
    return advance(request.handle, async (progress) => {
      // Left behind in a class's old region, a server that is being built would belong to no machine.
      const isBuilding = progress.step?.startsWith('server:') && /^[\w. -]+$/.test(progress.place ?? '');
      const api = await this.#connect(request, 'follow-up', progress, isBuilding ? progress.place : undefined);
      progress.place = api.essentials.region;
      return createServer({ api, names: this.#names, request, progress, readLagMs });
    });
  }

  /** Create does this too. It is for a server that was adopted before its create got so far. */
  async initialize(request: MachineRequest): Promise<Vm> {
    const api = await this.#connect(request, 'follow-up');
    try {
      const server = await findServer(api, request);
      await openPorts(api, this.#names, request, server);
      return vmOf(api.essentials, server);
    } catch (error) {
      throw error instanceof DriverError ? new DriverError('Uninitialized', error.message) : error;
    }
  }

  async status(request: MachineRequest): Promise<VmStatus> {
    const { metadata, spec, status } = request.machine;
    const api = await this.#connect(request, metadata.deletionTimestamp ? 'urgent' : 'routine');
    const server = await findServer(api, request);
    const state = stateOf(server);
    const found = { ...vmOf(api.essentials, server), state, machineName: server.name };
    const isBeingCreated = ['', 'CrashLoopBackOff'].includes(status?.currentStatus?.phase ?? '');
    if (metadata.deletionTimestamp || state === 'gone' || (spec?.providerID && !isBeingCreated)) return found;
    // Adopted now, a server whose build then fails would never be reported or made anew. Create sees it through.
    if (!spec?.providerID && hasNeverRun(server)) {
      throw new DriverError('NotFound', `the server ${server.id} has not run yet`);
    }
    return { ...found, uninitialized: (await closedPorts(api, this.#names, request, server)).length > 0 };
  }

  delete(request: MachineRequest): Promise<object> {
    return advance(request.handle, async (progress) => {
      const api = await this.#connect(request, 'urgent', progress);
      await deleteServer(api, request, progress, this.#services.clock.now());
      return {};
    });
  }

  async list(request: ClassRequest): Promise<ListedVm[]> {
    return listServers(await this.#connect(request, 'follow-up'), request.machineClass.metadata.namespace);
  }

  async volumeIds({ volumes }: { readonly volumes: readonly PersistentVolumeSpec[] }): Promise<string[]> {
    return volumes.flatMap(({ csi, cinder }) => {
      const inTree = (cinder as { volumeID?: string } | undefined)?.volumeID;
      return (csi?.driver === 'cinder.csi.openstack.org' ? csi.volumeHandle : inTree) || [];
    });
  }

  async #connect(
    request: ClassRequest & Partial<MachineRequest>,
    priority: Priority,
    progress?: Progress,
    begunIn?: string,
  ): Promise<OpenStack> {
    const ofClass = readEssentials(request.machineClass.providerSpec);
    // Sought in a class's edited region, a server would seem to be gone and be left running.
    const providerID = request.machine?.spec?.providerID;
    const region = (providerID && parseProviderId(providerID).region) || begunIn || ofClass.region;
    const essentials = { ...ofClass, region };
    const sessions = this.#sessions;
    const session = await sessions.get(request.secret);
    return new OpenStack(this.#services, { request, priority, essentials, sessions, session, progress });
  }
}

async function findServer(api: OpenStack, { machine }: MachineRequest): Promise<Server> {
  const { name, namespace } = machine.metadata;
  const providerID = machine.spec?.providerID;
  const server = providerID
    ? await recordedServer(api, providerID, namespace)
    : bestOf(await namedServers(api, machine));
  if (!server || server === 'foreign') throw new DriverError('NotFound', `OpenStack shows no server for ${name}`);
  return server;
}
