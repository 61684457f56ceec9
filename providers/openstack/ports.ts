/** The port that is made ahead for a server which must be in certain subnets, and what lets pods' traffic through. */
import type { MachineIdentity, MachineRequest } from '../driver.ts';
import { DriverError } from '../errors.ts';
import { withoutEffect } from '../shared/long-operation.ts';
import type { OpenStack } from './api.ts';
import type { Names } from './names.ts';
import { type ProviderSpec, readPodNetwork } from './provider-spec.ts';
import { namespaceKey, type Server } from './servers.ts';

export interface Port {
  readonly id: string;
  readonly name: string;
  readonly description?: string;
  readonly network_id: string;
  readonly device_id?: string;
  readonly tags?: readonly string[];
  readonly port_security_enabled?: boolean;
  readonly allowed_address_pairs?: readonly { readonly ip_address: string }[];
}

/** A port can only be tagged by a second request, so its description says from the start whose it is. */
const descriptionFor = (namespace: string): string => `${namespaceKey}=${namespace}`;

const isTagged = ({ essentials }: OpenStack, { tags = [] }: Port): boolean =>
  essentials.ownershipKeys.every((key) => tags.includes(key));

function isOwned(api: OpenStack, port: Port, namespace: string): boolean {
  if (port.description === descriptionFor(namespace)) return isTagged(api, port) || !port.tags?.length;
  return isTagged(api, port) && !port.description?.startsWith(descriptionFor(''));
}

export function namedPorts(api: OpenStack, { metadata: { name, namespace } }: MachineIdentity): Promise<Port[]> {
  return api.list<Port>('port', { name }, (port) => port.name === name && isOwned(api, port, namespace));
}

/** Those that we made for the namespace, and that no server holds. */
export function loosePorts(api: OpenStack, namespace: string): Promise<Port[]> {
  const description = descriptionFor(namespace);
  const isLoose = (port: Port): boolean => port.description === description && !port.device_id;
  return api.list<Port>('port', { description }, (port) => isLoose(port) && isOwned(api, port, namespace));
}

export async function providePort(
  api: OpenStack,
  names: Names,
  spec: ProviderSpec,
  machine: MachineIdentity,
): Promise<string> {
  let port = (await namedPorts(api, machine)).find(({ network_id }) => network_id === spec.networkID);
  if (!port) {
    const groups: string[] = [];
    for (const name of spec.securityGroups) groups.push(await names.idOf(api, 'security_group', name));
    port = await api.create<Port>('port', {
      name: machine.metadata.name,
      description: descriptionFor(machine.metadata.namespace),
      network_id: spec.networkID,
      fixed_ips: spec.subnets.map((subnet_id) => ({ subnet_id })),
      security_groups: groups,
    });
  }
  if (!isTagged(api, port)) await api.update('port', port.id, { tags: api.essentials.ownershipKeys }, '/tags');
  return port.id;
}

/** The server's ports that would still drop packets from pods, each with all the address pairs that it should have. */
export async function closedPorts(
  api: OpenStack,
  names: Names,
  request: MachineRequest,
  server: Server,
): Promise<Port[]> {
  const { cidrs, networks } = readPodNetwork(request.machineClass.providerSpec);
  const podNetworks = await names.networkIds(api, networks);
  const ports = await api.list<Port>('port', { device_id: server.id }, ({ device_id }) => device_id === server.id);
  if (ports.length === 0) {
    withoutEffect(new DriverError('Unavailable', `Neutron shows no port of the server ${server.id}`));
  }
  return ports.flatMap((port) => {
    // Without port security nothing is dropped, and Neutron refuses address pairs.
    if (!podNetworks.includes(port.network_id) || port.port_security_enabled === false) return [];
    const pairs = port.allowed_address_pairs ?? [];
    const missing = cidrs.filter(
      (cidr) => !pairs.some(({ ip_address }) => ip_address.toLowerCase() === cidr.toLowerCase()),
    );
    const allowed_address_pairs = [...pairs, ...missing.map((ip_address) => ({ ip_address }))];
    return missing.length > 0 ? { ...port, allowed_address_pairs } : [];
  });
}

export async function openPorts(api: OpenStack, names: Names, request: MachineRequest, server: Server): Promise<void> {
  for (const { id, allowed_address_pairs } of await closedPorts(api, names, request, server)) {
    await api.update('port', id, { port: { allowed_address_pairs } });
  }
}
