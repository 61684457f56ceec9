/** How servers are found, tagged and judged. Their names are not unique, so only a name with the tags means anything. */
import type { MachineIdentity, Vm, VmState } from '../driver.ts';
import { DriverError } from '../errors.ts';
import { requireTags } from '../shared/ownership.ts';
import type { OpenStack } from './api.ts';
import type { Essentials } from './provider-spec.ts';

export interface Tagged {
  readonly id: string;
  readonly name: string;
  readonly status: string;
  readonly metadata?: Readonly<Record<string, string>>;
}

export interface Server extends Tagged {
  readonly created?: string;
  readonly updated?: string;
  readonly fault?: { readonly message?: string };
  readonly addresses?: Readonly<Record<string, readonly { readonly addr: string }[]>>;
  readonly 'OS-EXT-STS:task_state'?: string | null;
  readonly 'OS-SRV-USG:launched_at'?: string | null;
}

/** A metadata key may have no slash. */
export const namespaceKey = 'machine.sapcloud.io-namespace';

export const namespaceOf = ({ metadata }: Tagged): string | undefined => metadata?.[namespaceKey] || undefined;

/** What has no namespace key, as upstream makes it, is foreign to nobody. */
export function isForeign(resource: Tagged, namespace: string): boolean {
  return (namespaceOf(resource) ?? namespace) !== namespace;
}

export function isOwned(resource: Tagged, { ownershipKeys }: Essentials, namespace: string): boolean {
  return ownershipKeys.every((key) => Object.hasOwn(resource.metadata ?? {}, key)) && !isForeign(resource, namespace);
}

export function stateOf(server: Server): VmState {
  const isEnding = ['deleting', 'soft-deleting'].includes(server['OS-EXT-STS:task_state'] ?? '');
  if (isEnding || ['DELETED', 'SOFT_DELETED'].includes(server.status)) return 'gone';
  return ['SHUTOFF', 'PAUSED', 'SUSPENDED', 'SHELVED', 'SHELVED_OFFLOADED'].includes(server.status)
    ? 'stopped'
    : 'running';
}

/** It is being built, or its build has failed, so it cannot have a Node. A server that once ran can be in `ERROR` too. */
export function hasNeverRun(server: Server): boolean {
  return server.status === 'BUILD' || (server.status === 'ERROR' && server['OS-SRV-USG:launched_at'] === null);
}

/** Of several with one name, every caller must choose the same: one that has run, else one that still may, the oldest. */
export function bestOf(servers: readonly Server[]): Server | undefined {
  const rank = (server: Server): string =>
    [Number(hasNeverRun(server)), Number(server.status === 'ERROR'), server.created, server.id].join();
  return servers.filter((server) => stateOf(server) !== 'gone').sort((a, b) => (rank(a) < rank(b) ? -1 : 1))[0];
}

/** The region is absent from a Node's id. */
export function parseProviderId(providerID: string): { region: string | undefined; id: string } {
  const [, region, id] = /^openstack:\/\/\/?(?:([^/]+)\/)?([\w-]+)$/.exec(providerID) ?? [];
  if (id) return { region, id: id.toLowerCase() };
  throw new DriverError('InvalidArgument', `spec.providerID is not of the form openstack:///REGION/ID: ${providerID}`);
}

export const providerIdOf = ({ region }: Essentials, { id }: Pick<Server, 'id'>): string =>
  `openstack:///${region}/${id}`;

export function vmOf(essentials: Essentials, server: Server): Vm {
  const [only, ...others] = Object.values(server.addresses ?? {});
  const addresses = others.length === 0 ? only?.map(({ addr }) => ({ type: 'InternalIP', address: addr })) : undefined;
  return { providerID: providerIdOf(essentials, server), nodeName: server.name, addresses };
}

/** Those that are being deleted too. Nova takes the name for a regular expression, and matches it anywhere. */
export function namedServers(api: OpenStack, { metadata: { name, namespace } }: MachineIdentity): Promise<Server[]> {
  return api.list<Server>('server', { name }, (each) => each.name === name && isOwned(each, api.essentials, namespace));
}

/** Why a server is in `ERROR`. Nova's lists leave that out for one that never found a host. */
export async function faultOf(api: OpenStack, server: Server): Promise<string | undefined> {
  return (server.fault ?? (await api.get<Server>('server', server.id))?.fault)?.message;
}

/** The server that a provider id names, if it may be touched. */
export async function recordedServer(
  api: OpenStack,
  providerID: string,
  namespace: string,
): Promise<Server | 'foreign' | undefined> {
  const server = await api.get<Server>('server', parseProviderId(providerID).id);
  if (server && isForeign(server, namespace)) return 'foreign';
  if (server) requireTags(providerID, api.essentials.ownershipKeys, Object.keys(server.metadata ?? {}));
  return server;
}
