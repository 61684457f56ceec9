import type { PersistentVolumeSpec } from '../../kube/kinds/core.ts';
import { minute, second } from '../../kube/kinds/duration.ts';
import type { ClassRequest, CreateRequest, Driver, ListedVm, MachineRequest, Traits, Vm, VmStatus } from '../driver.ts';
import { DriverError } from '../errors.ts';
import { advance, withoutEffect } from '../shared/long-operation.ts';
import { requireTags } from '../shared/ownership.ts';
import type { Priority } from '../shared/rate-limit.ts';
import { Compute, type Instance, type Operation, type Place } from './compute.ts';
import { readCredentials } from './credentials.ts';
import { failureOf } from './errors.ts';
import { insertRequest } from './insert-request.ts';
import {
  diskIdOf,
  isForeign,
  isOwned,
  isStarting,
  namespaceLabel,
  parseProviderId,
  providerIdOf,
  stateOf,
  vmOf,
} from './instances.ts';
import { inProgress, parseHandle, resume } from './operations.ts';
import { readOwnershipTags, readSpec, readZone, resourceName } from './provider-spec.ts';
import { Sessions } from './sessions.ts';
import type { GcpServices } from './settings.ts';

const callDeadlineMs = 20 * second;
const creating = 'Compute Engine is creating the instance';
const deleting = 'Compute Engine is deleting the instance';

/** An instance has its Machine's name, which is unique in a zone, so no repeat can make a second one. */
export class GcpDriver implements Driver {
  readonly #services: GcpServices;
  readonly #sessions = new Sessions();

  constructor(services: GcpServices) {
    this.#services = services;
  }

  async traits(): Promise<Traits> {
    return { idempotentCreate: true, callDeadlineMs, readLagMs: this.#services.settings.readLagMs };
  }

  create(request: CreateRequest): Promise<Vm> {
    return advance(request.handle, ({ step }) => this.#create({ ...request, handle: step }));
  }

  async #create(request: CreateRequest): Promise<Vm> {
    const { machine, machineClass, handle, token } = request;
    const compute = await this.#connect(request, 'follow-up', { zone: parseHandle(handle).zone }).catch(withoutEffect);
    const { project, zone } = compute.place;
    const operation =
      (await resume(compute, handle, 'insert', machine.metadata.name)) ??
      (await compute.insert(insertRequest({ ...readSpec(machineClass.providerSpec), zone }, project, request), token));

    if (operation && operation.status !== 'DONE') throw inProgress(creating, compute, operation);
    const errors = operation?.error?.errors ?? [];
    const isTaken = errors.some(
      ({ code, message }) => code === 'RESOURCE_ALREADY_EXISTS' && message.includes('/instances/'),
    );
    if (errors.length > 0 && !isTaken) throw failureOf(errors);
    return this.#created(compute, request, operation);
  }

  /** The insert has succeeded, or the name is taken. */
  async #created(compute: Compute, request: CreateRequest, operation: Operation | undefined): Promise<Vm> {
    const { name, namespace } = request.machine.metadata;
    const instance = await compute.instance(name).catch((error: unknown) => {
      // Without a handle, `advance` would not know that an instance exists.
      if (!request.handle) throw inProgress(creating, compute, operation);
      return withoutEffect(error);
    });
    if (instance && !isOwned(instance, readOwnershipTags(request.machineClass.providerSpec), namespace)) {
      throw new DriverError('AlreadyExists', `an instance of another cluster or namespace has the name ${name}`);
    }
    if (instance && !isStarting(instance)) return vmOf(compute.place, instance);
    const { clock, settings } = this.#services;
    if (!instance && clock.now() > Date.parse(operation?.endTime ?? '') + settings.readLagMs) {
      throw new DriverError('Aborted', `the instance ${name} was deleted as soon as it was made`, { inDoubt: false });
    }
    throw inProgress(creating, compute, operation);
  }

  async initialize(): Promise<Vm> {
    throw new DriverError('Unimplemented', 'an instance needs no set-up');
  }

  async status(request: MachineRequest): Promise<VmStatus> {
    const { metadata, spec } = request.machine;
    const { compute, name } = await this.#locate(request, metadata.deletionTimestamp ? 'urgent' : 'routine');
    const instance = await find(compute, name, request);
    // Only create learns how the insert ends, so a Machine must not record an instance that may yet vanish.
    if (!instance || (isStarting(instance) && !spec?.providerID && !metadata.deletionTimestamp)) {
      throw new DriverError('NotFound', `Compute Engine has no instance ${name}`);
    }
    return { ...vmOf(compute.place, instance), state: stateOf(instance), machineName: instance.name };
  }

  /** Disks go with their instance, and a failed insert leaves none. */
  delete(request: MachineRequest): Promise<object> {
    return advance(request.handle, ({ step }) => this.#delete({ ...request, handle: step }));
  }

  async #delete(request: MachineRequest): Promise<object> {
    const { compute, name } = await this.#locate(request, 'urgent');
    const begun = await resume(compute, request.handle, 'delete', name);
    if (begun && begun.status !== 'DONE') throw inProgress(deleting, compute, begun);
    // An operation that has ended proves nothing: it may have been about an earlier instance of this name.
    const instance = await find(compute, name, request).catch(withoutEffect);
    if (!instance) return {};
    if (begun?.error) throw failureOf(begun.error.errors);
    // The minute lets a deletion that has failed be tried anew.
    const key = `${instance.id}/${Math.floor(this.#services.clock.now() / minute)}`;
    throw inProgress(deleting, compute, await compute.delete(name, key));
  }

  async list(request: ClassRequest): Promise<ListedVm[]> {
    const { metadata, providerSpec } = request.machineClass;
    const tags = readOwnershipTags(providerSpec);
    const compute = await this.#connect(request, 'follow-up');
    return (await compute.instances())
      .filter((instance) => isOwned(instance, tags, metadata.namespace))
      .map(({ name, labels }) => ({
        providerID: providerIdOf(compute.place, name),
        machineName: name,
        namespace: labels?.[namespaceLabel] || undefined,
      }));
  }

  async volumeIds({ volumes }: { readonly volumes: readonly PersistentVolumeSpec[] }): Promise<string[]> {
    return volumes.flatMap((volume) => diskIdOf(volume) ?? []);
  }

  /** Sought in a class's edited zone, or in another project, a recorded instance would seem to be gone. */
  async #locate(request: MachineRequest, priority: Priority): Promise<{ compute: Compute; name: string }> {
    const { metadata, spec } = request.machine;
    const recorded = spec?.providerID ? parseProviderId(spec.providerID) : undefined;
    return { compute: await this.#connect(request, priority, recorded), name: recorded?.name ?? metadata.name };
  }

  async #connect(request: ClassRequest, priority: Priority, known: Partial<Place> = {}): Promise<Compute> {
    const { account, project } = readCredentials(request.secret);
    const place = {
      project: known.project ?? project,
      zone: known.zone ?? readZone(request.machineClass.providerSpec),
    };
    return new Compute(this.#services, await this.#sessions.get(account, request, this.#services.settings), place, {
      request,
      priority,
    });
  }
}

/** The machine's instance. A mere namesake without the ownership tags is nobody's; a recorded one is refused. */
async function find(
  compute: Compute,
  name: string,
  { machine, machineClass }: MachineRequest,
): Promise<Instance | undefined> {
  const { metadata, spec } = machine;
  const tags = readOwnershipTags(machineClass.providerSpec);
  const instance = resourceName.test(name) ? await compute.instance(name) : undefined;
  if (!instance || isForeign(instance, metadata.namespace)) return undefined;
  if (spec?.providerID) requireTags(spec.providerID, tags, instance.tags?.items ?? []);
  return isOwned(instance, tags, metadata.namespace) ? instance : undefined;
}
