/**
 * Keystone, Nova, Neutron, Cinder and Glance on loopback, with OpenStack's habits: builds take time and may end in
 * `ERROR`, names repeat, Nova matches them as regular expressions, lists lag and omit faults, and links lead to an internal host.
 * `npm run test:openstack` holds the real services to the same scenarios.
 *
 *   const openStack = await startFakeOpenStack({ serverMs: 2000 });   // a class's Secret holds openStack.secret
 */
import { randomUUID } from 'node:crypto';
import { agenda, Reply, serveRoutes } from './fake-rest.ts';

export const openStackTags = (cluster = 'test') => ({
  [`kubernetes.io-cluster-${cluster}`]: '1',
  'kubernetes.io-role-node': '1',
});

const imageId = '1ea6e000-0000-4000-8000-000000000000';
const networks = {
  nodes: { id: 'aaaa0000-0000-4000-8000-000000000001', subnetId: 'bbbb0000-0000-4000-8000-000000000001' },
  storage: { id: 'aaaa0000-0000-4000-8000-000000000002', subnetId: 'bbbb0000-0000-4000-8000-000000000002' },
};

/** The least that a valid class has. `cloud` is where its network is, if that is not a fake. */
export function openStackSpec(cluster = 'test', overrides = {}, cloud = { networks }) {
  const spec = {
    region: 'RegionOne',
    availabilityZone: 'nova',
    flavorName: 'medium',
    imageName: 'linux',
    keyName: 'nodes',
    networkID: cloud.networks.nodes.id,
    podNetworkCIDRs: ['100.96.0.0/11'],
    tags: openStackTags(cluster),
    ...overrides,
  };
  return { apiVersion: 'openstack.machine.gardener.cloud/v1alpha1', kind: 'MachineProviderConfig', spec };
}

/** Overrides that make the driver create a port and a volume of its own. */
export const withCompanions = (cloud = { networks }) => ({
  subnetIDs: [cloud.networks.nodes.subnetId],
  securityGroups: ['nodes'],
  rootDiskSize: 1,
  rootDiskType: 'fast',
});

/** As Nova and Cinder word an error. */
export const fault = (code, name, message = `${name} happened.`, headers = {}) =>
  new Reply(code, { [name]: { code, message } }, { 'x-openstack-request-id': 'req-1', ...headers });
export const neutronError = (code, type, message = `${type} happened.`) =>
  new Reply(code, { NeutronError: { type, message, detail: '' } });

const password = 'Kq7!not-a-real-pw';
export const applicationCredential = { id: 'a991-c4ed-0001', name: 'machines', secret: 'Zp3-not-a-real-secret' };
const bases = { compute: '/compute/v2.1', network: '/network', volumev3: '/volume/v3/project-1', image: '/image' };
const at = (type, path) => new RegExp(`^${bases[type]}${path.replaceAll('*', '([^/]+)')}$`);
const named = (...names) => names.map((name) => ({ id: `${name}-id`, name }));

export async function startFakeOpenStack({ clock = Date, tls, ...knobs } = {}) {
  const { after, catchUp } = agenda(clock);
  const [servers, ports, volumes] = [new Map(), new Map(), new Map()];
  const tokens = new Set();
  const alive = (all) => {
    catchUp();
    return [...all.values()];
  };
  const cloud = {
    /** How long a server, and a volume, take to be made or deleted. */
    serverMs: 0,
    volumeMs: 0,
    /** How long a new server is missing from lists. */
    lagMs: 0,
    pageSize: 1000,
    /** The fault of each coming build, and of each coming deletion, that is accepted and then fails. */
    buildFaults: [],
    deleteFaults: [],
    /** How many deletions are sent to a host that has just died. */
    lostDeletions: 0,
    failingVolumes: 0,
    softDelete: false,
    withoutCinder: false,
    ...knobs,
    imageId,
    networks,
    /** The names of the servers that exist now, and of the ports and volumes that were made ahead of one. */
    vms: () => alive(servers).map(({ name }) => name),
    companions: () => [...alive(ports), ...alive(volumes)].flatMap(({ name }) => name || []).sort(),
    servers: () => alive(servers),
    ports: () => alive(ports),
    volumes: () => alive(volumes),
    expireTokens: () => tokens.clear(),
  };

  function logIn({ body: { auth } }) {
    const isDefault = (domain) => domain?.name === 'Default' || domain?.id === 'default';
    const isShoot = (named) => named?.name === 'shoot' && isDefault(named.domain);
    const { password: { user } = {}, application_credential: credential } = auth.identity;
    const project = auth.scope?.project;
    const { id, name, secret } = applicationCredential;
    const isProven = user
      ? isShoot(user) && user.password === password && (project?.id === 'project-1' || isShoot(project))
      : !auth.scope &&
        credential.secret === secret &&
        (credential.id === id || (credential.name === name && isShoot(credential.user)));
    if (!isProven) throw unauthorized();
    const token = randomUUID();
    tokens.add(token);
    const catalog = Object.entries(bases)
      .filter(([type]) => !(cloud.withoutCinder && type === 'volumev3'))
      .map(([type, path]) => ({
        type,
        endpoints: [
          { interface: 'internal', region: 'RegionOne', region_id: 'RegionOne', url: `${cloud.url}/internal` },
          { interface: 'public', region: 'RegionTwo', region_id: 'RegionTwo', url: `${cloud.url}/elsewhere` },
          { interface: 'public', region: 'RegionOne', region_id: 'RegionOne', url: `${cloud.url}${path}/` },
        ],
      }));
    const [issued_at, expires_at] = [0, 3_600_000].map((ms) => new Date(Date.now() + ms).toISOString());
    const body = { token: { issued_at, expires_at, user: { id: 'user-1' }, project: { id: 'project-1' }, catalog } };
    return new Reply(201, body, { 'x-subject-token': token });
  }

  const unauthorized = () =>
    new Reply(401, {
      error: { code: 401, title: 'Unauthorized', message: 'The request you have made requires authentication.' },
    });

  function page(kind, items, { marker }) {
    const from = marker ? items.findIndex(({ id }) => id === marker) + 1 : 0;
    const shown = items.slice(from, from + cloud.pageSize);
    // A full page has a link even when nothing follows, so the last page may be empty.
    const href = shown.length === cloud.pageSize && `${cloud.url}/internal/${kind}?marker=${shown.at(-1).id}`;
    const links = kind === 'images' ? { next: href } : { [`${kind}_links`]: [{ rel: 'next', href }] };
    return { [kind]: shown, ...(href && links) };
  }

  const filtered =
    (kind, all) =>
    ({ query: { marker, metadata = '{}', ...filter } }) => {
      const has = (item, wanted) => Object.entries(wanted).every(([key, value]) => item[key] === value);
      const matching = [...all.values()].filter(
        (item) => has(item, filter) && has(item.metadata, JSON.parse(metadata)),
      );
      return page(kind, matching, { marker });
    };

  function serverOf(id) {
    if (!servers.has(id)) throw fault(404, 'itemNotFound', `Instance ${id} could not be found.`);
    return servers.get(id);
  }

  function portOf(id) {
    if (!ports.has(id)) throw neutronError(404, 'PortNotFound', `Port ${id} could not be found.`);
    return ports.get(id);
  }

  function addPort({ fixed_ips = [], ...fields }) {
    const network = Object.values(networks).find(({ id }) => id === fields.network_id);
    if (!network) throw neutronError(404, 'NetworkNotFound');
    if (fixed_ips.some(({ subnet_id }) => subnet_id !== network.subnetId)) throw neutronError(404, 'SubnetNotFound');
    const port = { name: '', description: '', device_id: '', tags: [], allowed_address_pairs: [], ...fields };
    port.id = randomUUID();
    port.fixed_ips = [{ subnet_id: network.subnetId, ip_address: `10.250.0.${ports.size + 2}` }];
    ports.set(port.id, port);
    return port;
  }

  function addServer({ body: { server: fields } }) {
    const { name, metadata = {}, networks: wanted, block_device_mapping_v2: [boot] = [] } = fields;
    if (Object.keys(metadata).some((key) => !/^[\w:. -]{1,255}$/.test(key))) {
      throw fault(400, 'badRequest', 'Invalid input for field/attribute metadata.');
    }
    if (fields.key_name && fields.key_name !== 'nodes') throw fault(400, 'badRequest', 'Invalid key_name provided.');
    if (wanted.some(({ port }) => port && portOf(port).device_id))
      throw fault(409, 'conflictingRequest', 'Port is still in use.');
    const volume = boot?.source_type === 'volume' ? volumes.get(boot.uuid) : undefined;
    if (volume && volume.status !== 'available')
      throw fault(400, 'badRequest', "Invalid volume: its status must be 'available'.");

    const created = new Date(clock.now()).toISOString().replace(/\.\d+/, '');
    const server = {
      id: randomUUID(),
      name,
      metadata,
      created,
      status: 'BUILD',
      addresses: {},
      listedAt: clock.now() + cloud.lagMs,
    };
    Object.assign(server, { 'OS-EXT-STS:task_state': 'scheduling', 'OS-SRV-USG:launched_at': null });
    servers.set(server.id, server);
    if (volume) Object.assign(volume, { status: 'reserved', holder: server.id });
    const message = fields.flavorRef === 'enormous-id' ? 'No valid host was found. ' : cloud.buildFaults.shift();
    after(cloud.serverMs, () => {
      if (server['OS-EXT-STS:task_state'] !== 'scheduling') return;
      server['OS-EXT-STS:task_state'] = null;
      const isTaken = wanted.some(({ port }) => port && ports.get(port)?.device_id !== '');
      if (message || isTaken)
        return Object.assign(server, { status: 'ERROR', fault: { message: message ?? 'Port is in use.' } });
      for (const { uuid, port: id } of wanted) {
        const port = id ? ports.get(id) : Object.assign(addPort({ network_id: uuid }), { isNovas: true });
        port.device_id = server.id;
        server.addresses[port.network_id] = [{ version: 4, addr: port.fixed_ips[0].ip_address }];
      }
      if (volume) Object.assign(volume, { status: 'in-use', attachments: [{ server_id: server.id }] });
      Object.assign(server, { status: 'ACTIVE', 'OS-SRV-USG:launched_at': created });
    });
    return new Reply(202, { server: { id: server.id, adminPass: 'unused' } });
  }

  function removeServer({ id }) {
    servers.delete(id);
    for (const port of [...ports.values()].filter(({ device_id }) => device_id === id)) {
      port.device_id = '';
      if (port.isNovas) ports.delete(port.id);
    }
    for (const volume of [...volumes.values()].filter(({ holder }) => holder === id)) {
      Object.assign(volume, { status: 'available', attachments: [], holder: undefined });
    }
  }

  function deleteServer(_, id) {
    const server = serverOf(id);
    server['OS-EXT-STS:task_state'] = 'deleting';
    server.updated = new Date(clock.now()).toISOString();
    if (cloud.lostDeletions-- > 0) return new Reply(204, '');
    const message = cloud.deleteFaults.shift();
    after(cloud.serverMs, () => {
      server['OS-EXT-STS:task_state'] = null;
      if (message) Object.assign(server, { status: 'ERROR', fault: { message } });
      else if (cloud.softDelete) server.status = 'SOFT_DELETED';
      else removeServer(server);
    });
    return new Reply(204, '');
  }

  function act({ body }, id) {
    if ('forceDelete' in body) removeServer(serverOf(id));
    else serverOf(id).status = 'SHUTOFF';
    return new Reply(202, '');
  }

  function addVolume({ body: { volume: fields } }) {
    if (fields.size > 1000) {
      const message = 'VolumeSizeExceedsAvailableQuota: Requested volume or snapshot exceeds allowed gigabytes quota.';
      throw fault(413, 'overLimit', message, { 'retry-after': '0' });
    }
    const volume = { metadata: {}, ...fields, id: randomUUID(), status: 'creating', attachments: [] };
    volumes.set(volume.id, volume);
    const status = cloud.failingVolumes-- > 0 ? 'error' : 'available';
    after(cloud.volumeMs, () => Object.assign(volume, { status }));
    return new Reply(202, { volume });
  }

  function deleteVolume(_, id) {
    const volume = volumes.get(id);
    if (!volume) throw fault(404, 'itemNotFound');
    if (!['available', 'error'].includes(volume.status)) throw fault(400, 'badRequest', 'Invalid volume status.');
    volume.status = 'deleting';
    after(cloud.volumeMs, () => volumes.delete(id));
    return new Reply(202, '');
  }

  function listServers({ query }) {
    const pattern = new RegExp(query.name ?? '');
    const listed = [...servers.values()].filter(
      ({ name, listedAt, status }) => pattern.test(name) && listedAt <= clock.now() && status !== 'SOFT_DELETED',
    );
    const shown = listed.map((server) => (server['OS-SRV-USG:launched_at'] ? server : { ...server, fault: undefined }));
    return page('servers', shown.reverse(), query);
  }

  const allNetworks = Object.entries(networks).map(([name, { id }]) => ({ id, name }));
  const routes = {
    logIn: ['POST', /^\/identity\/v3\/auth\/tokens$/, logIn],
    listFlavors: [
      'GET',
      at('compute', '/flavors'),
      ({ query }) => page('flavors', named('tiny', 'small', 'medium', 'enormous'), query),
    ],
    listServers: ['GET', at('compute', '/servers/detail'), listServers],
    getServer: ['GET', at('compute', '/servers/*'), (_, id) => ({ server: serverOf(id) })],
    createServer: ['POST', at('compute', '/servers'), addServer],
    deleteServer: ['DELETE', at('compute', '/servers/*'), deleteServer],
    act: ['POST', at('compute', '/servers/*/action'), act],
    listImages: [
      'GET',
      at('image', '/v2/images'),
      filtered('images', [{ id: imageId, name: 'linux', status: 'active' }]),
    ],
    listNetworks: ['GET', at('network', '/v2.0/networks'), filtered('networks', allNetworks)],
    listGroups: ['GET', at('network', '/v2.0/security-groups'), filtered('security_groups', named('nodes'))],
    listPorts: ['GET', at('network', '/v2.0/ports'), filtered('ports', ports)],
    createPort: ['POST', at('network', '/v2.0/ports'), ({ body }) => new Reply(201, { port: addPort(body.port) })],
    updatePort: [
      'PUT',
      at('network', '/v2.0/ports/*'),
      ({ body }, id) => ({ port: Object.assign(portOf(id), body.port) }),
    ],
    tagPort: ['PUT', at('network', '/v2.0/ports/*/tags'), ({ body }, id) => Object.assign(portOf(id), body) && body],
    deletePort: [
      'DELETE',
      at('network', '/v2.0/ports/*'),
      (_, id) => ports.delete(portOf(id).id) && new Reply(204, ''),
    ],
    listVolumes: ['GET', at('volumev3', '/volumes/detail'), filtered('volumes', volumes)],
    createVolume: ['POST', at('volumev3', '/volumes'), addVolume],
    deleteVolume: ['DELETE', at('volumev3', '/volumes/*'), deleteVolume],
  };

  function before({ name, headers }) {
    catchUp();
    if (name !== 'logIn' && !tokens.has(headers['x-auth-token'])) throw unauthorized();
  }

  Object.assign(cloud, await serveRoutes(routes, { before, tls }));
  cloud.secret = {
    authURL: `${cloud.url}/identity/v3/`,
    domainName: 'Default',
    tenantName: 'shoot',
    username: 'shoot',
    password,
  };
  return cloud;
}
