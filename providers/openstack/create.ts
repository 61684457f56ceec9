/** Each call looks at what exists, begins the next step and returns: the port, the volume, the server, its ports. */
import type { CreateRequest, Vm } from '../driver.ts';
import { DriverError, InProgress } from '../errors.ts';
import type { Progress } from '../shared/long-operation.ts';
import { requireUserData } from '../shared/user-data.ts';
import type { OpenStack } from './api.ts';
import { toServerError } from './errors.ts';
import type { Names } from './names.ts';
import { openPorts, providePort } from './ports.ts';
import { type ProviderSpec, readSpec } from './provider-spec.ts';
import {
  bestOf,
  faultOf,
  hasNeverRun,
  isOwned,
  namedServers,
  namespaceKey,
  namespaceOf,
  type Server,
  stateOf,
  vmOf,
} from './servers.ts';
import { pollMs, provideVolume } from './volumes.ts';

export interface Creation {
  readonly api: OpenStack;
  readonly names: Names;
  readonly request: CreateRequest;
  readonly progress: Progress;
  readonly readLagMs: number;
}

/** Nova's limit, once it is encoded. */
const longestUserData = 65_535;

const building = ({ id }: Server, waitMs: number): InProgress =>
  new InProgress('OpenStack is building the server', `server:${id}`, waitMs);

export async function createServer(creation: Creation): Promise<Vm> {
  const { api, names, request, readLagMs } = creation;
  const servers = await findServers(creation);
  const server = bestOf(servers);
  if (!server) {
    // It may still hold the port or the volume.
    if (servers.length > 0)
      throw new InProgress('OpenStack is deleting an earlier server of this name', 'earlier', pollMs);
    // The next call may come without the handle, and must see this server by then.
    throw building(await launch(creation), Math.max(pollMs, readLagMs));
  }

  // A duplicate that has run may have a Node, so it is left to the orphan sweep, which can look.
  for (const other of servers) {
    if (other !== server && isDisposable(other)) await api.delete('server', other.id);
  }
  if (server.status === 'BUILD') throw building(server, 2 * pollMs);
  if (hasNeverRun(server)) {
    const fault = await faultOf(api, server);
    // It holds quota, and is in the way of the next attempt.
    await api.delete('server', server.id).catch((error: unknown) => {
      if (!(error instanceof DriverError)) throw error;
    });
    throw toServerError('build the server', fault);
  }
  await openPorts(api, names, request, server);
  return vmOf(api.essentials, server);
}

function isDisposable(server: Server): boolean {
  return hasNeverRun(server) && stateOf(server) !== 'gone' && namespaceOf(server) !== undefined;
}

/** A list leaves out, without a word, the servers of a cell that is down. Asked for by its id, such a one is an error. */
async function findServers({ api, request: { machine }, progress }: Creation): Promise<Server[]> {
  const servers = await namedServers(api, machine);
  const [, id] = /^server:([\w-]+)$/.exec(progress.step ?? '') ?? [];
  if (!id || servers.length > 0) return servers;
  const server = await api.get<Server>('server', id);
  if (server?.name === machine.metadata.name && isOwned(server, api.essentials, machine.metadata.namespace))
    return [server];
  throw new DriverError('Internal', `the server ${id} was deleted while it was being built`);
}

async function launch(creation: Creation): Promise<Server> {
  const { api, names, request } = creation;
  const { name, namespace } = request.machine.metadata;
  const spec = readSpec(request.machineClass.providerSpec);
  const userData = requireUserData(request.secret).toString('base64');
  if (userData.length > longestUserData) {
    throw new DriverError(
      'InvalidArgument',
      `userData has ${userData.length} bytes in base64, and Nova takes ${longestUserData}`,
    );
  }
  const flavorRef = await names.idOf(api, 'flavor', spec.flavorName);
  const image = spec.imageID ?? (await names.idOf(api, 'image', spec.imageName ?? ''));
  const networks = await networksOf(creation, spec);
  const boot = await bootSource(creation, spec, image);
  const fields = {
    name,
    flavorRef,
    ...boot,
    networks,
    availability_zone: spec.availabilityZone,
    key_name: spec.keyName,
    security_groups: spec.securityGroups.length > 0 ? spec.securityGroups.map((group) => ({ name: group })) : undefined,
    metadata: { ...spec.tags, [namespaceKey]: namespace },
    user_data: userData,
    config_drive: spec.useConfigDrive,
  };
  return api.create<Server>(
    'server',
    fields,
    spec.serverGroupID ? { 'os:scheduler_hints': { group: spec.serverGroupID } } : {},
  );
}

async function networksOf({ api, names, request }: Creation, spec: ProviderSpec): Promise<object[]> {
  if (!spec.networkID) return (await names.networkIds(api, spec.networks)).map((uuid) => ({ uuid }));
  if (spec.subnets.length === 0) return [{ uuid: spec.networkID }];
  return [{ port: await providePort(api, names, spec, request.machine) }];
}

async function bootSource({ api, request }: Creation, spec: ProviderSpec, image: string): Promise<object> {
  if (!spec.rootDiskSize) return { imageRef: image };
  const source =
    spec.rootDiskType === undefined
      ? { source_type: 'image', uuid: image, volume_size: spec.rootDiskSize, delete_on_termination: true }
      : {
          source_type: 'volume',
          uuid: await provideVolume(api, spec, request.machine, image),
          delete_on_termination: false,
        };
  return { imageRef: '', block_device_mapping_v2: [{ ...source, destination_type: 'volume', boot_index: 0 }] };
}
