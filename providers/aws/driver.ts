import type { Instance } from '@aws-sdk/client-ec2';
import { LRUCache } from 'lru-cache';
import type { PersistentVolumeSpec } from '../../kube/kinds/core.ts';
import { hour, second } from '../../kube/kinds/duration.ts';
import { formatTime, parseTime } from '../../kube/kinds/time.ts';
import { Label } from '../../kube/kinds/wire-keys.ts';
import type {
  ClassRequest,
  CreateRequest,
  Driver,
  ListedVm,
  MachineIdentity,
  MachineRequest,
  Traits,
  Vm,
  VmStatus,
} from '../driver.ts';
import { Deferred, DriverError, hasCode } from '../errors.ts';
import { requireTags } from '../shared/ownership.ts';
import type { Priority } from '../shared/rate-limit.ts';
import { Ec2 } from './ec2.ts';
import {
  asksForSetUp,
  ebsVolumeId,
  hasEnded,
  isForeign,
  namespaceTag,
  nameTag,
  parseProviderId,
  providerIdOf,
  stateOf,
  stepsLeft,
  tagKeysOf,
  tagOf,
  vmOf,
} from './instances.ts';
import { launchRequest } from './launch-request.ts';
import { awaitInstance, launchedWith, lookUp, named, only, owned } from './look-up.ts';
import { readOwnershipKeys, readRegion, readSetUp, readSpec } from './provider-spec.ts';
import { Sessions } from './sessions.ts';
import type { AwsServices } from './settings.ts';

const callDeadlineMs = 20 * second;
const visibilityPollMs = 10 * second;
const launchNote = 'launched at ';

export class AwsDriver implements Driver {
  readonly #services: AwsServices;
  readonly #sessions: Sessions;
  readonly #readLagMs: number;
  readonly #rootDevices = new LRUCache<string, string, () => Promise<string | undefined>>({
    max: 1000,
    ttl: hour,
    ignoreFetchAbort: true,
    fetchMethod: (_key, _stale, { context: describe }) => describe(),
  });
  /** UIDs of machines that status has just found no instance for, which spares their create the same look-up. */
  readonly #justMissed = new LRUCache<string, true>({ max: 1000, ttl: 2 * second });

  constructor(services: AwsServices) {
    this.#services = services;
    this.#sessions = new Sessions(services.settings);
    this.#readLagMs = services.settings.readLagMs;
  }

  async traits(): Promise<Traits> {
    return { idempotentCreate: true, callDeadlineMs, readLagMs: this.#readLagMs };
  }

  async create(request: CreateRequest): Promise<Vm> {
    const spec = readSpec(request.machineClass.providerSpec);
    const ec2 = await this.#connect(request, 'follow-up');
    const uid = request.machine.metadata.uid ?? '';
    const wasMissing = this.#justMissed.has(uid);
    this.#justMissed.delete(uid);
    // The token knows nothing of an instance that upstream launched, or of one launched under the Machine's old UID.
    const existing = wasMissing ? undefined : only(await named(ec2, request));
    if (existing) return this.#launched(ec2, existing);

    const input = launchRequest(spec, request, await this.#rootDeviceOf(ec2, spec.ami));
    const instance = await ec2.launch(input).catch((error: unknown) => {
      if (!hasCode(error, 'AlreadyExists')) throw error;
      return launchedWith(ec2, request.token);
    });
    if (hasEnded(instance)) {
      throw new DriverError('Aborted', `the instance ${instance.InstanceId} ended at once`, { inDoubt: false });
    }
    return this.#launched(ec2, instance);
  }

  async initialize(request: MachineRequest): Promise<Vm> {
    const setUp = readSetUp(request.machineClass.providerSpec);
    // With nothing to do, the machine need not wait until EC2's reads show its instance.
    const recorded = recordedVm(request.machine);
    if (recorded?.nodeName && !asksForSetUp(setUp)) return recorded;
    const ec2 = await this.#connect(request, 'follow-up');
    try {
      const instance = await lookUp(ec2, request);
      if (!instance || hasEnded(instance)) {
        if (recorded && !asksForSetUp(setUp)) return recorded;
        if (instance) throw new DriverError('Aborted', `the instance ${instance.InstanceId} has ended`);
        throw new DriverError('NotFound', 'EC2 does not show the instance');
      }
      if (!instance.NetworkInterfaces?.length && asksForSetUp(setUp))
        throw new DriverError('NotFound', 'EC2 shows no interface');
      for (const step of stepsLeft(setUp, instance)) await ec2.setUp(step);
      return vmOf(ec2.region, instance);
    } catch (error) {
      if (hasCode(error, 'NotFound') && this.#mayBeHidden(request.machine)) throw awaitInstance();
      throw error instanceof DriverError ? new DriverError('Uninitialized', error.message) : error;
    }
  }

  async status(request: MachineRequest): Promise<VmStatus> {
    const { machine, machineClass } = request;
    const { uid, name, deletionTimestamp } = machine.metadata;
    const setUp = readSetUp(machineClass.providerSpec);
    if (uid) this.#justMissed.delete(uid);
    const ec2 = await this.#connect(request, deletionTimestamp ? 'urgent' : 'routine');
    const instance = await lookUp(ec2, request);
    const recorded = recordedVm(machine);
    if (instance && recorded && hasEnded(instance)) return { ...recorded, state: 'gone' };
    if (instance) {
      const uninitialized = stepsLeft(setUp, instance).length > 0;
      return {
        ...vmOf(ec2.region, instance),
        state: stateOf(instance),
        machineName: tagOf(instance, nameTag),
        uninitialized,
      };
    }

    // Told "not found", the controller would trust the recorded id and never come back to initialize.
    if (recorded && asksForSetUp(setUp) && this.#mayBeHidden(machine)) return { ...recorded, uninitialized: true };
    if (uid) this.#justMissed.set(uid, true);
    throw new DriverError('NotFound', `EC2 shows no instance for ${name}`);
  }

  async delete(request: MachineRequest): Promise<object> {
    const { machine, machineClass } = request;
    const ec2 = await this.#connect(request, 'urgent');
    if (!machine.spec?.providerID) {
      for (const { InstanceId } of await named(ec2, request)) await ec2.terminate(InstanceId);
      return {};
    }
    const { instanceId } = parseProviderId(machine.spec.providerID);
    const instance = await ec2.instance(instanceId);
    if (instance && (hasEnded(instance) || isForeign(instance, machine.metadata.namespace))) return {};
    if (instance)
      requireTags(machine.spec.providerID, readOwnershipKeys(machineClass.providerSpec), tagKeysOf(instance));
    if (!(instance && (await ec2.terminate(instanceId))) && this.#mayBeHidden(machine)) {
      throw new Deferred(`EC2 does not show the new instance ${instanceId} yet`, visibilityPollMs);
    }
    return {};
  }

  async list(request: ClassRequest): Promise<ListedVm[]> {
    const ec2 = await this.#connect(request, 'follow-up');
    return (await owned(ec2, request)).map((instance) => ({
      providerID: providerIdOf(ec2.region, instance),
      machineName: tagOf(instance, nameTag) ?? '',
      namespace: tagOf(instance, namespaceTag) || undefined,
    }));
  }

  async volumeIds({ volumes }: { readonly volumes: readonly PersistentVolumeSpec[] }): Promise<string[]> {
    return volumes.flatMap((volume) => ebsVolumeId(volume) ?? []);
  }

  #launched(ec2: Ec2, instance: Instance): Vm {
    if (instance.InstanceId && !instance.PrivateDnsName) throw awaitInstance();
    return { ...vmOf(ec2.region, instance), lastKnownState: launchNote + formatTime(this.#services.clock.now()) };
  }

  async #connect(request: ClassRequest & Partial<MachineRequest>, priority: Priority): Promise<Ec2> {
    const { machine, machineClass } = request;
    // Sought in a class's edited region, an instance would seem to be gone and be left running.
    const providerID = machine?.spec?.providerID;
    const region = (providerID && parseProviderId(providerID).region) || readRegion(machineClass.providerSpec);
    return new Ec2(this.#services, await this.#sessions.get(request, region), region, { request, priority });
  }

  #rootDeviceOf(ec2: Ec2, ami: string): Promise<string | undefined> {
    const describe = async (): Promise<string | undefined> => {
      const image = await ec2.image(ami);
      if (!image) throw new DriverError('NotFound', `there is no image ${ami} in ${ec2.region}`);
      return image.RootDeviceName;
    };
    return this.#rootDevices.fetch(`${ec2.scope}:${ami}`, { context: describe });
  }

  #mayBeHidden({ metadata, status }: MachineIdentity): boolean {
    const launchedAt =
      parseTime(status?.lastKnownState?.replace(launchNote, '')) ?? parseTime(metadata.creationTimestamp);
    // The time is rounded down to a second.
    return launchedAt !== undefined && this.#services.clock.now() < launchedAt + second + this.#readLagMs;
  }
}

function recordedVm({ metadata, spec }: MachineIdentity): Vm | undefined {
  return spec?.providerID ? { providerID: spec.providerID, nodeName: metadata.labels?.[Label.node] ?? '' } : undefined;
}
