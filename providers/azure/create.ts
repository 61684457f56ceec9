/** Each call looks at what exists, begins the next step and returns: first the NIC and disks, then the VM. */
import { second } from '../../kube/kinds/duration.ts';
import type { CreateRequest, Vm } from '../driver.ts';
import { DriverError, InProgress } from '../errors.ts';
import type { Progress } from '../shared/long-operation.ts';
import { requireUserData } from '../shared/user-data.ts';
import type { Arm } from './arm.ts';
import { diskBody, nicBody, type Order, vmBody } from './bodies.ts';
import { toDriverError } from './errors.ts';
import type { Images } from './images.ts';
import { asGroup, notedVm } from './locate.ts';
import { readSpec } from './provider-spec.ts';
import {
  dataDiskOf,
  failedToStart,
  failureOf,
  isForeign,
  nicOf,
  provisioningOf,
  type Ref,
  type Resource,
  requireOwned,
  tagsFor,
} from './resources.ts';
import { throwawayKey } from './throwaway-key.ts';

/** Compute allows a VM to be read twelve times a minute. */
export const vmPollMs = 10 * second;
export const companionPollMs = 3 * second;

export interface Creation {
  readonly arm: Arm;
  readonly images: Images;
  readonly request: CreateRequest;
  readonly progress: Progress;
}

export async function createVm(creation: Creation): Promise<Vm> {
  const { arm, images, request, progress } = creation;
  const { name } = request.machine.metadata;
  // A VM that was begun before the class's group was edited is seen through, or it would belong to no machine.
  const begunIn = arm.inGroup(asGroup(progress.place) ?? arm.essentials.resourceGroup);
  const begun = begunIn === arm ? undefined : await begunIn.get({ kind: 'VM', name });
  if (begun) return finish({ ...creation, arm: begunIn }, begun);

  progress.place = arm.essentials.resourceGroup;
  const existing = await arm.get({ kind: 'VM', name });
  if (existing) return finish(creation, existing);

  const spec = readSpec(request.machineClass.providerSpec);
  const userData = requireUserData(request.secret);
  const order: Order = { spec, name, tags: tagsFor(spec.tags, request.machine), idOf: arm.idOf.bind(arm) };
  const { storageProfile, osProfile } = spec.properties;
  const plan = await images.purchase(arm, storageProfile.imageReference);

  const areReady = [await provide(creation, nicOf(name), nicBody(order))];
  for (const disk of storageProfile.dataDisks) {
    if (!disk.imageRef) continue;
    const image = disk.imageRef.urn ? { id: (await images.find(arm, disk.imageRef.urn)).id } : disk.imageRef;
    areReady.push(await provide(creation, dataDiskOf(name, disk), diskBody(order, disk, image)));
  }
  if (areReady.includes(false)) {
    throw new InProgress("Azure is creating the VM's NIC and disks", 'companions', companionPollMs);
  }

  const keyData = osProfile.linuxConfiguration?.ssh?.publicKeys?.keyData ?? (await throwawayKey());
  await arm.put({ kind: 'VM', name }, vmBody(order, { userData, keyData, plan }));
  throw new InProgress('Azure is creating the VM', 'vm', vmPollMs);
}

/** Says whether the NIC or disk is ready. */
async function provide(creation: Creation, ref: Ref, body: object): Promise<boolean> {
  const { arm } = creation;
  const existing = await arm.get(ref);
  if (existing) claim(creation, ref, existing);
  const resource = existing ?? (await arm.put(ref, body));
  const state = resource && provisioningOf(resource);
  if (state !== 'failed') return state === 'succeeded';
  await discard(arm, ref);
  throw new DriverError('Internal', `Azure could not create the ${ref.kind} ${ref.name}; its activity log says why`);
}

async function finish(creation: Creation, vm: Resource): Promise<Vm> {
  const { arm, request } = creation;
  const ref = { kind: 'VM', name: request.machine.metadata.name } as const;
  claim(creation, ref, vm);
  const state = provisioningOf(vm);
  if (state === 'creating') throw new InProgress('Azure is creating the VM', 'vm', vmPollMs);
  if (state === 'deleting') throw new InProgress('Azure is deleting an earlier VM of this name', 'earlier', vmPollMs);
  if (!failedToStart(vm)) return notedVm(arm, ref.name);
  // It holds quota, and is in the way of the next attempt. Its NIC and disks go with it.
  await discard(arm, ref);
  const { code, message } = toDriverError('create the VM', failureOf(vm));
  throw new DriverError(code, message, { inDoubt: false });
}

/** A name is unique in its resource group, so what has it already is either this machine's or in its way. */
function claim({ arm, request }: Creation, { kind, name }: Ref, resource: Resource): void {
  if (isForeign(resource, request.machine.metadata.namespace)) {
    throw new DriverError('AlreadyExists', `the ${kind} ${name} exists, and belongs to another namespace`);
  }
  requireOwned(`the ${kind} ${name}`, resource, arm.essentials);
}

/** Why it failed matters more than why it cannot go yet. The next attempt, or the machine's deletion, tries again. */
async function discard(arm: Arm, ref: Ref): Promise<void> {
  await arm.delete(ref).catch((error: unknown) => {
    if (!(error instanceof DriverError)) throw error;
  });
}
