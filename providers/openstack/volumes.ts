/** The boot volume that is made ahead for a class with a `rootDiskType`. */
import { second } from '../../kube/kinds/duration.ts';
import type { MachineIdentity } from '../driver.ts';
import { DriverError, InProgress } from '../errors.ts';
import type { OpenStack } from './api.ts';
import type { ProviderSpec } from './provider-spec.ts';
import { isOwned, namespaceKey, namespaceOf, type Tagged } from './servers.ts';

export interface Volume extends Tagged {
  readonly attachments?: readonly { readonly server_id: string }[];
}

export const pollMs = 5 * second;

export function namedVolumes(api: OpenStack, { metadata: { name, namespace } }: MachineIdentity): Promise<Volume[]> {
  return api.list<Volume>('volume', { name }, (each) => each.name === name && isOwned(each, api.essentials, namespace));
}

/** Those that we made for the namespace, and that no server holds. */
export function looseVolumes(api: OpenStack, namespace: string): Promise<Volume[]> {
  const isLoose = (volume: Volume): boolean =>
    namespaceOf(volume) === namespace && ['available', 'error'].includes(volume.status);
  const filter = { metadata: JSON.stringify({ [namespaceKey]: namespace }) };
  return api.list<Volume>('volume', filter, (each) => isLoose(each) && isOwned(each, api.essentials, namespace));
}

export async function provideVolume(
  api: OpenStack,
  spec: ProviderSpec,
  machine: MachineIdentity,
  imageRef: string,
): Promise<string> {
  const existing = await namedVolumes(api, machine);
  const volume =
    existing.find(({ status }) => status === 'available') ??
    existing[0] ??
    (await api.create<Volume>('volume', {
      name: machine.metadata.name,
      size: spec.rootDiskSize,
      volume_type: spec.rootDiskType || undefined,
      imageRef,
      availability_zone: spec.availabilityZone,
      metadata: { ...spec.tags, [namespaceKey]: machine.metadata.namespace },
    }));
  if (volume.status === 'available') return volume.id;
  if (!volume.status.startsWith('error')) throw new InProgress(`The boot volume is ${volume.status}`, 'volume', pollMs);
  await api.delete('volume', volume.id);
  throw new DriverError('Internal', `Cinder could not create the boot volume ${volume.id}; its messages say why`);
}
