/** Finds the VMs of a class that no Machine accounts for, and deletes them. */
import type { Machine } from '../../kube/kinds/machine.ts';
import type { MachineClass } from '../../kube/kinds/machine-class.ts';
import { Machines, Nodes } from '../../kube/kinds/resources.ts';
import { formatTime } from '../../kube/kinds/time.ts';
import { keyFor, parseKey } from '../../kube/rules/key.ts';
import { instanceOf, isBeingCreated, phaseOf } from '../../kube/rules/machine-state.ts';
import { createdAt } from '../../kube/rules/metadata.ts';
import type { ListedVm } from '../../providers/driver.ts';
import { DriverError, hasCode } from '../../providers/errors.ts';
import { machinesAnywhere } from '../runtime/machines-anywhere.ts';
import type { Pass } from '../runtime/pass.ts';
import { type Cloud, openCloud } from './cloud.ts';
import { attemptOf, doubtUntil, hasOpenAttempt, vmAbandoned } from './create-attempt.ts';
import { describeError } from './failures.ts';

interface Circumstances {
  /** Whether a create call for the machine may still be running. */
  readonly createInFlight: boolean;
  /** Whether this is the only VM under the machine's name, or the last of several. */
  readonly isLastVm: boolean;
}

function isOrphan(vm: ListedVm, machine: Machine | undefined, { createInFlight, isLastVm }: Circumstances): boolean {
  if (!machine) return true;
  const providerID = machine.spec?.providerID;
  if (providerID === vm.providerID || isBeingCreated(machine) || createInFlight) return false;
  // Only through a VM can the machine's deletion learn of its Node, and drain and delete that.
  if (isLastVm && hasOpenAttempt(machine) && machine.status?.lastOperation?.description !== vmAbandoned) return false;
  // A living machine that has lost its id is about to adopt this VM again.
  return Boolean(providerID) || phaseOf(machine) === 'Failed' || phaseOf(machine) === 'Terminating';
}

/**
 * Gives the driver's failures; one VM's does not spare the others. Classes often list the same VMs, so those in
 * `judged` are passed over, and the rest are added to it.
 */
export async function collectOrphans(
  pass: Pass,
  machineClass: MachineClass,
  judged = new Set<string>(),
): Promise<DriverError[]> {
  const cloud = await openCloud(pass, machineClass);
  const failures: DriverError[] = [];
  const note = (error: unknown): void => {
    if (!(error instanceof DriverError)) throw error;
    pass.log.warn({ class: machineClass.metadata.name, cause: describeError(error) }, 'orphan sweep met an error');
    failures.push(error);
  };

  const listed = await cloud.list().catch((error): ListedVm[] => {
    if (!hasCode(error, 'Unimplemented')) note(error);
    return [];
  });
  const { namespace } = machineClass.metadata;
  const fresh = listed.filter((vm) => (vm.namespace || namespace) === namespace && !judged.has(vm.providerID));
  for (const vm of fresh) judged.add(vm.providerID);
  const suspects = await withoutRestored(pass, machineClass, await suspectsAmong(pass, namespace, fresh));
  const lastByName = new Map(suspects.map((vm) => [vm.machineName, vm]));
  for (const vm of suspects) await deleteIfOrphan(pass, cloud, vm, lastByName.get(vm.machineName) === vm).catch(note);
  return failures;
}

/** Reads the Machines after the VMs, so that every listed VM's Machine is among them. */
async function suspectsAmong(pass: Pass, namespace: string, vms: readonly ListedVm[]): Promise<ListedVm[]> {
  if (vms.length === 0) return [];
  const ids = new Set<string | undefined>();
  for await (const machine of pass.cluster.control.scan(Machines, { namespace })) ids.add(machine.spec?.providerID);
  // A VM whose name could be no Machine's was not made for one.
  const suspects = vms.filter(
    (vm) => !ids.has(vm.providerID) && parseKey(keyFor('Machine', namespace, vm.machineName)),
  );
  if (suspects.every((vm) => vm.namespace)) return suspects;

  // Upstream does not tag a VM with its namespace.
  const others = (await machinesAnywhere(pass)).filter(({ metadata }) => metadata.namespace !== namespace);
  const taken = new Set(others.flatMap(({ metadata, spec }) => [metadata.name, spec?.providerID]));
  return suspects.filter((vm) => vm.namespace || !(taken.has(vm.machineName) || taken.has(vm.providerID)));
}

/**
 * When a namespace is restored or moved, its classes may arrive before its Machines, and the whole fleet looks stray.
 * So while a class is new, a VM is spared if its Node is older than the class.
 */
async function withoutRestored(pass: Pass, machineClass: MachineClass, vms: ListedVm[]): Promise<ListedVm[]> {
  const newUntil = createdAt(machineClass) + pass.settings.machineCreationTimeout;
  if (vms.length === 0 || !pass.cluster.target || pass.clock.now() >= newUntil) return vms;
  const elders = new Set<string | undefined>();
  for await (const node of pass.cluster.target.scan(Nodes)) {
    if (createdAt(node) < createdAt(machineClass)) elders.add(instanceOf(node.spec?.providerID));
  }
  const rest = vms.filter((vm) => !elders.has(instanceOf(vm.providerID)));
  if (rest.length < vms.length) {
    const message = `VMs with a Node that is older than this class have no Machine (${vms.length - rest.length} in all). Restore their Machines by ${formatTime(newUntil)}, or a sweep deletes them.`;
    await pass.events.warn(machineClass, 'OrphanVmsSpared', message);
  }
  return rest;
}

async function deleteIfOrphan(pass: Pass, cloud: Cloud, vm: ListedVm, isLastVm: boolean): Promise<void> {
  const { providerID, machineName: name } = vm;
  const { namespace } = cloud.machineClass.metadata;
  const traits = await cloud.traits();
  const machine = await pass.cluster.control.get(Machines, { namespace, name });
  const inFlight = machine && !machine.spec?.providerID && pass.clock.now() < doubtUntil(attemptOf(machine), traits);
  if (!isOrphan(vm, machine, { createInFlight: inFlight === true, isLastVm })) return;

  try {
    await cloud.delete({ metadata: { namespace, name }, spec: { providerID } });
  } catch (error) {
    if (!hasCode(error, 'NotFound')) throw error;
  }
  pass.log.info({ providerID, machine: name }, 'deleted a VM that no Machine accounts for');
  const why = machine ? `Machine ${name} does not own it` : `there is no Machine ${name}`;
  await pass.events.inform(cloud.machineClass, 'OrphanVmDeleted', `Deleted the VM ${providerID}, since ${why}.`);
}
