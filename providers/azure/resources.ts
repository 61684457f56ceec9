/** How a machine's VM, NIC and disks are named, tagged and judged. Azure ignores letter case, and changes it at will. */
import type { MachineIdentity, Vm, VmState } from '../driver.ts';
import { DriverError } from '../errors.ts';
import { requireTags } from '../shared/ownership.ts';
import type { AzureError } from './errors.ts';
import type { Essentials } from './provider-spec.ts';

export const kinds = {
  VM: { type: 'Microsoft.Compute/virtualMachines', version: '2024-03-01', service: 'virtual_machine' },
  NIC: { type: 'Microsoft.Network/networkInterfaces', version: '2023-09-01', service: 'nic' },
  disk: { type: 'Microsoft.Compute/disks', version: '2023-10-02', service: 'disk' },
};

export type Kind = keyof typeof kinds;

export interface Ref {
  readonly kind: Kind;
  readonly name: string;
}

export interface Tagged {
  readonly tags?: Readonly<Record<string, string>> | null;
}

export interface Resource extends Tagged {
  /** The VM that a disk is attached to. */
  readonly managedBy?: string;
  readonly properties: {
    readonly provisioningState?: string;
    /** The VM that a NIC is attached to. */
    readonly virtualMachine?: { readonly id: string };
    readonly instanceView?: { readonly statuses?: readonly { readonly code: string; readonly message?: string }[] };
  };
}

/** A tag's name may have no slash. */
const namespaceTag = 'machine.sapcloud.io_namespace';
/** A data disk's name does not say where its VM's ends. */
const machineTag = 'machine.sapcloud.io_machine';
const mostTags = 50;

export const lastSegment = (id: string): string => id.slice(id.lastIndexOf('/') + 1).toLowerCase();

export function vmNameOf({ metadata, spec }: MachineIdentity): string {
  if (!spec?.providerID) return metadata.name;
  const name = lastSegment(spec.providerID);
  if (/^\w[\w.-]*$/.test(name)) return name;
  throw new DriverError(
    'InvalidArgument',
    `spec.providerID is not of the form azure:///LOCATION/VM: ${spec.providerID}`,
  );
}

export function vmOf({ location }: Essentials, name: string): Vm {
  return { providerID: `azure:///${location}/${name}`, nodeName: name };
}

export const nicOf = (vm: string): Ref => ({ kind: 'NIC', name: `${vm}-nic` });
export const osDiskOf = (vm: string): Ref => ({ kind: 'disk', name: `${vm}-os-disk` });

export function dataDiskOf(vm: string, { name, lun }: Essentials['dataDisks'][number]): Ref {
  return { kind: 'disk', name: `${vm}-${name ? `${name}-` : ''}${lun}-data-disk` };
}

export function companionsOf(vm: string, { dataDisks }: Essentials): Ref[] {
  return [nicOf(vm), osDiskOf(vm), ...dataDisks.map((disk) => dataDiskOf(vm, disk))];
}

/** The name of the VM that a resource is, or was made for. Undefined for any other, such as a volume's disk. */
export function vmBehind(resource: Ref & Tagged, essentials: Essentials): string | undefined {
  const name = resource.name.toLowerCase();
  if (resource.kind === 'VM') return name;
  const tagged = machineOf(resource);
  if (tagged && name.startsWith(`${tagged}-`) && name.endsWith('-data-disk')) return tagged;
  const suffixes = companionsOf('', essentials).filter(({ kind }) => kind === resource.kind);
  // The longest, since `-0-data-disk` also ends the name of the disk `logs-0`.
  const lengths = suffixes.filter((suffix) => name.endsWith(suffix.name.toLowerCase())).map((each) => each.name.length);
  return (lengths.length > 0 && name.slice(0, -Math.max(...lengths))) || undefined;
}

/** Ours give way where a class already has as many as Azure allows. */
export function tagsFor(classTags: Record<string, string>, { metadata }: MachineIdentity): Record<string, string> {
  const own = [
    [namespaceTag, metadata.namespace],
    [machineTag, metadata.name],
  ];
  return { ...classTags, ...Object.fromEntries(own.slice(0, Math.max(0, mostTags - Object.keys(classTags).length))) };
}

function tagOf({ tags }: Tagged, key: string): string | undefined {
  return Object.entries(tags ?? {}).find(([each]) => each.toLowerCase() === key.toLowerCase())?.[1];
}

export const namespaceOf = (resource: Tagged): string | undefined => tagOf(resource, namespaceTag) || undefined;
export const machineOf = (resource: Tagged): string | undefined => tagOf(resource, machineTag) || undefined;

/** What has no namespace tag, as upstream makes it, is foreign to nobody. */
export function isForeign(resource: Tagged, namespace: string): boolean {
  return (namespaceOf(resource) ?? namespace) !== namespace;
}

export function isOwned(resource: Tagged, { ownershipKeys }: Essentials, namespace: string): boolean {
  return ownershipKeys.every((key) => tagOf(resource, key) !== undefined) && !isForeign(resource, namespace);
}

export function requireOwned(what: string, resource: Tagged, { ownershipKeys }: Essentials): void {
  const present = ownershipKeys.filter((key) => tagOf(resource, key) !== undefined);
  requireTags(what, ownershipKeys, present);
}

/** In lower case: `creating`, `updating`, `succeeded`, `failed` or `deleting`. */
export const provisioningOf = ({ properties }: Resource): string => properties.provisioningState?.toLowerCase() ?? '';

/** The parts of a status code such as `ProvisioningState/failed/AllocationFailed`, after the first. */
function statusOf({ properties }: Resource, name: string): { parts: string[]; message: string | undefined } {
  const status = properties.instanceView?.statuses?.find(({ code }) => code.startsWith(`${name}/`));
  return { parts: status?.code.split('/').slice(1) ?? [], message: status?.message };
}

export function failureOf(vm: Resource): AzureError {
  const { parts, message } = statusOf(vm, 'ProvisioningState');
  return { code: parts[1] ?? 'Failed', message };
}

export function stateOf(vm: Resource): VmState {
  if (provisioningOf(vm) === 'deleting') return 'gone';
  const [power = ''] = statusOf(vm, 'PowerState').parts;
  return ['stopping', 'stopped', 'deallocating', 'deallocated'].includes(power) ? 'stopped' : 'running';
}

/** A VM of our making that Azure accepted and could not start. One that is `Failed` and runs may still join. */
export function failedToStart(vm: Resource): boolean {
  const [power] = statusOf(vm, 'PowerState').parts;
  // With no status at all, its power is unknown rather than off.
  const isOff = stateOf(vm) === 'stopped' || (!power && statusOf(vm, 'ProvisioningState').parts[0] === 'failed');
  return provisioningOf(vm) === 'failed' && isOff && namespaceOf(vm) !== undefined;
}
