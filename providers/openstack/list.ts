import type { ListedVm } from '../driver.ts';
import type { OpenStack } from './api.ts';
import { loosePorts } from './ports.ts';
import { isOwned, namespaceOf, providerIdOf, type Server } from './servers.ts';
import { looseVolumes } from './volumes.ts';

/**
 * A port or volume of our making that has no server is listed as one, under its own id. The orphan sweep deletes only
 * what is listed, and a server leaves the list before its port and volume can go.
 */
export async function listServers(api: OpenStack, namespace: string): Promise<ListedVm[]> {
  const { essentials } = api;
  const servers = await api.list<Server>('server', {}, (server) => isOwned(server, essentials, namespace));
  const listed = servers.map((server) => ({
    providerID: providerIdOf(essentials, server),
    machineName: server.name,
    namespace: namespaceOf(server),
  }));
  const names = new Set(servers.map(({ name }) => name));
  const volumes = essentials.makesVolumes ? await looseVolumes(api, namespace) : [];
  for (const companion of [...volumes, ...(await loosePorts(api, namespace))]) {
    if (names.has(companion.name)) continue;
    names.add(companion.name);
    listed.push({ providerID: providerIdOf(essentials, companion), machineName: companion.name, namespace });
  }
  return listed;
}
