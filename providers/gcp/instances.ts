/** How instances are named, labelled and judged. */
import type { PersistentVolumeSpec } from '../../kube/kinds/core.ts';
import type { Vm, VmState } from '../driver.ts';
import { DriverError } from '../errors.ts';
import type { Instance, Place } from './compute.ts';
import { projectId } from './credentials.ts';
import { resourceName } from './provider-spec.ts';

/** A label's key may have neither dots nor slashes. */
export const namespaceLabel = 'machine-sapcloud-io-namespace';

export function providerIdOf({ project, zone }: Place, name: string): string {
  return `gce:///${project}/${zone}/${name}`;
}

/** A Node's id has two slashes where a Machine's has three. */
export function parseProviderId(providerID: string): Place & { readonly name: string } {
  const [project = '', zone = '', name = ''] = providerID.toLowerCase().split('/').slice(-3);
  if (projectId.test(project) && resourceName.test(zone) && resourceName.test(name)) return { project, zone, name };
  throw new DriverError(
    'InvalidArgument',
    `spec.providerID is not of the form gce:///PROJECT/ZONE/NAME: ${providerID}`,
  );
}

/** An instance with no namespace label, as upstream makes them, is foreign to nobody. */
export function isForeign({ labels }: Instance, namespace: string): boolean {
  return (labels?.[namespaceLabel] || namespace) !== namespace;
}

export function isOwned(instance: Instance, tags: readonly string[], namespace: string): boolean {
  return tags.every((tag) => instance.tags?.items?.includes(tag)) && !isForeign(instance, namespace);
}

/** Its insert can still fail, as when the zone has no capacity, and then it vanishes. */
export function isStarting({ status }: Instance): boolean {
  return ['PENDING', 'PROVISIONING', 'STAGING'].includes(status);
}

/** `TERMINATED` only means powered off. Compute Engine shows no instance that has ended for good. */
export function stateOf({ status }: Instance): VmState {
  return ['STOPPING', 'STOPPED', 'SUSPENDING', 'SUSPENDED', 'TERMINATED'].includes(status) ? 'stopped' : 'running';
}

export function vmOf(place: Place, { name, networkInterfaces = [] }: Instance): Vm {
  const addresses = networkInterfaces.flatMap(({ networkIP }) =>
    networkIP ? { type: 'InternalIP', address: networkIP } : [],
  );
  return { providerID: providerIdOf(place, name), nodeName: name, addresses };
}

export function diskIdOf(volume: PersistentVolumeSpec): string | undefined {
  const { csi, gcePersistentDisk } = volume as PersistentVolumeSpec & { gcePersistentDisk?: { pdName?: string } };
  return (csi?.driver === 'pd.csi.storage.gke.io' ? csi.volumeHandle : gcePersistentDisk?.pdName) || undefined;
}
