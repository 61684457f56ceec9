/**
 * Microsoft Entra ID and Azure Resource Manager on loopback, with Azure's habits: every write takes time, a VM that
 * cannot be allocated stays behind as `Failed`, a refused VM reserves its NIC, names come back in another letter case,
 * and Resource Graph lags and sends empty pages.
 *
 *   const azure = await startFakeAzure({ vmMs: 2000 });   // --azure-endpoint and --azure-login-endpoint are azure.url
 */
import { randomUUID } from 'node:crypto';
import { agenda, Reply, serveRoutes } from './fake-rest.ts';

export const azureKeys = {
  tenantID: '7e7a7700-0000-4000-8000-00000000000a',
  subscriptionID: '5ab5c71b-0000-4000-8000-00000000000b',
  clientID: 'c11e7700-0000-4000-8000-00000000000c',
  clientSecret: 'Zq8~not.a.real.secret.Xw1',
};
export const federatedToken = 'eyJmZWRlcmF0ZWQi.not-a-real-token.c2lnbmVk';

export const azureTags = (cluster = 'test') => ({
  [`kubernetes.io-cluster-${cluster}`]: '1',
  'kubernetes.io-role-node': '1',
});

/** The least that a valid class has, with a key, which spares making one. `properties` are merged one level deep. */
export function azureSpec(cluster = 'test', { properties, ...overrides } = {}) {
  return {
    location: 'westeurope',
    resourceGroup: 'shoot',
    subnetInfo: { vnetName: 'vnet', subnetName: 'nodes' },
    tags: azureTags(cluster),
    ...overrides,
    properties: {
      zone: 1,
      hardwareProfile: { vmSize: 'Standard_D2s_v5' },
      osProfile: { adminUsername: 'core', linuxConfiguration: { ssh: { publicKeys: { keyData: 'ssh-rsa AAAA' } } } },
      storageProfile: azureStorage(),
      ...properties,
    },
  };
}

export const azureStorage = (overrides = {}) => ({
  imageReference: { communityGalleryImageID: '/CommunityGalleries/g/Images/linux/Versions/1.0.0' },
  osDisk: { createOption: 'FromImage', diskSizeGB: 50 },
  ...overrides,
});

export const refusal = (status, code, message = `${code} happened.`, headers = {}) =>
  new Reply(status, { error: { code, message } }, { 'x-ms-request-id': 'request-1', ...headers });

const types = {
  Vm: 'Microsoft.Compute/virtualMachines',
  Nic: 'Microsoft.Network/networkInterfaces',
  Disk: 'Microsoft.Compute/disks',
};
const subscription = `/subscriptions/${azureKeys.subscriptionID}`;
const under = (path) => new RegExp(`^/subscriptions/[^/]+${path.replaceAll('*', '([^/]+)')}$`, 'i');
const versions =
  '/providers/Microsoft.Compute/locations/[^/]+/publishers/*/artifacttypes/vmimage/offers/*/skus/*/versions';
const agreement = under(
  '/providers/Microsoft.MarketplaceOrdering/offerTypes/virtualmachine/publishers/*/offers/*/plans/*/agreements/current',
);

export async function startFakeAzure({ clock = Date, ...knobs } = {}) {
  const { after, catchUp } = agenda(clock);
  const resources = new Map();
  const indexed = new Map();
  const tokens = new Set();
  const azure = {
    /** How long a VM, and a NIC or disk, take to be made or deleted. */
    vmMs: 0,
    companionMs: 0,
    graphLagMs: 0,
    nicReservedMs: 0,
    pageSize: 1000,
    groups: ['shoot'],
    /** `{code, message, power}` for each coming VM that is accepted and then fails. */
    vmFailures: [],
    /** The same for deletions of VMs. */
    deleteFailures: [],
    agreementAccepted: false,
    ...knobs,
    /** The names of what exists now. */
    vms: () => namesOf('Vm'),
    companions: () => [...namesOf('Nic'), ...namesOf('Disk')].sort(),
    get(kind, name) {
      catchUp();
      return resources.get(idOf(kind, 'shoot', name).toLowerCase());
    },
    /** Something that another party made. */
    add: (kind, name, fields = {}, group = 'shoot') => store(kind, group, name, fields, 'Succeeded'),
    remove: (name) => removeVm(azure.get('Vm', name)),
    expireTokens: () => tokens.clear(),
  };

  const idOf = (kind, group, name) => `${subscription}/resourceGroups/${group}/providers/${types[kind]}/${name}`;
  const byId = (id) => resources.get(id.toLowerCase());

  function namesOf(kind) {
    catchUp();
    return [...resources.values()].filter(({ type }) => type === types[kind]).map(({ name }) => name);
  }

  function store(kind, group, name, body, provisioningState) {
    const id = idOf(kind, group.toUpperCase(), name);
    const resource = { ...body, id, name, type: types[kind], properties: { ...body.properties, provisioningState } };
    resources.set(id.toLowerCase(), resource);
    after(azure.graphLagMs, () => indexed.set(id.toLowerCase(), resource));
    return resource;
  }

  function drop({ id }) {
    resources.delete(id.toLowerCase());
    after(azure.graphLagMs, () => indexed.delete(id.toLowerCase()));
  }

  function find(kind, group, name) {
    if (!azure.groups.includes(group.toLowerCase())) {
      throw refusal(404, 'ResourceGroupNotFound', `Resource group '${group}' could not be found.`);
    }
    return byId(idOf(kind, group, name));
  }

  function read(kind, group, name) {
    const found = find(kind, group, name);
    if (!found) throw refusal(404, 'ResourceNotFound', `The Resource '${types[kind]}/${name}' was not found.`);
    return found;
  }

  function checkTags({ tags = {} }) {
    const bad = Object.keys(tags).find((key) => /[<>%&\\?/]/.test(key));
    if (bad) throw refusal(400, 'InvalidTagNameCharacters', `The tag names '${bad}' have reserved characters.`);
    if (Object.keys(tags).length > 50) throw refusal(400, 'InvalidTagCount', 'Too many tags.');
  }

  function putCompanion(kind, { body }, group, name) {
    checkTags(body);
    find(kind, group, name);
    const subnet = body.properties.ipConfigurations?.[0].properties.subnet.id;
    if (subnet && !subnet.endsWith('/virtualNetworks/vnet/subnets/nodes')) {
      throw refusal(
        400,
        'InvalidResourceReference',
        `Resource ${subnet} referenced by resource ${name} was not found.`,
      );
    }
    const made = store(kind, group, name, body, azure.companionMs ? 'Updating' : 'Succeeded');
    after(azure.companionMs, () => {
      if (made.properties.provisioningState === 'Updating') made.properties.provisioningState = 'Succeeded';
    });
    // Disks answer with no body.
    return kind === 'Disk' ? new Reply(202, '') : new Reply(201, made);
  }

  function deleteCompanion(kind, group, name) {
    const found = find(kind, group, name);
    if (!found) return new Reply(204, '');
    if (found.managedBy)
      throw refusal(409, 'OperationNotAllowed', `Disk ${name} is attached to VM ${found.managedBy}.`);
    if (found.properties.virtualMachine) throw refusal(400, 'NicInUse', `Network Interface ${name} is in use.`);
    if (clock.now() < found.reservedUntil) {
      throw refusal(400, 'NicReservedForAnotherVm', 'Nic(s) in request is reserved for another Virtual Machine.');
    }
    found.properties.provisioningState = 'Deleting';
    after(azure.companionMs, () => byId(found.id) === found && drop(found));
    return new Reply(202, '');
  }

  function partsOf({ properties: { networkProfile, storageProfile = {} }, id }) {
    const group = id.split('/')[4];
    const disks = [storageProfile.osDisk ?? [], storageProfile.dataDisks ?? []].flat();
    return [
      ...(networkProfile?.networkInterfaces ?? []).map((nic) => ({ id: nic.id, ...nic.properties })),
      ...disks.map((disk) => ({ ...disk, id: disk.managedDisk?.id ?? idOf('Disk', group, disk.name) })),
    ];
  }

  function putVm({ body, headers }, group, name) {
    checkTags(body);
    if (find('Vm', group, name)) {
      throw headers['if-none-match'] === '*'
        ? refusal(412, 'PreconditionFailed')
        : refusal(409, 'PropertyChangeNotAllowed', "Changing property 'osProfile.customData' is not allowed.");
    }
    const parts = partsOf({ ...body, id: idOf('Vm', group, name) });
    for (const { id, createOption = 'Attach' } of parts) {
      const state = byId(id)?.properties.provisioningState;
      if (createOption !== 'Attach' && state) throw refusal(409, 'ConflictingUserInput', `Disk ${id} already exists.`);
      if (createOption === 'Attach' && !state) throw refusal(404, 'NotFound', `Resource ${id} not found.`);
      if (state && state !== 'Succeeded') throw refusal(429, 'RetryableError', `${id} is in the state ${state}.`);
    }
    byId(parts[0].id).reservedUntil = clock.now() + azure.nicReservedMs;
    if (body.properties.hardwareProfile.vmSize === 'Standard_M416ms_v2') {
      const text =
        'Operation could not be completed as it results in exceeding approved standardMSv2Family Cores quota.';
      throw refusal(409, 'OperationNotAllowed', text);
    }
    if (body.properties.storageProfile.imageReference.offer === 'paid' && !(body.plan && azure.agreementAccepted)) {
      throw refusal(400, 'ResourcePurchaseValidationFailed', 'You have not accepted the legal terms.');
    }
    const vm = store('Vm', group, name, body, 'Creating');
    for (const { id } of parts) {
      const part = byId(id) ?? store('Disk', group, id.split('/').at(-1), { tags: body.tags }, 'Succeeded');
      if (part.type === types.Disk) part.managedBy = vm.id.toUpperCase();
      else Object.assign(part, { reservedUntil: 0 }).properties.virtualMachine = { id: vm.id };
    }
    const failure = azure.vmFailures.shift();
    after(azure.vmMs, () => {
      if (vm.properties.provisioningState !== 'Creating') return;
      Object.assign(vm, { failure, power: failure ? failure.power : 'running' });
      vm.properties.provisioningState = failure ? 'Failed' : 'Succeeded';
    });
    return new Reply(201, shownVm(vm), { 'retry-after': '10' });
  }

  function shownVm({ failure, power, ...vm }, withView) {
    const state = vm.properties.provisioningState;
    const statuses = [
      state === 'Failed'
        ? { code: `ProvisioningState/failed/${failure.code}`, level: 'Error', message: failure.message }
        : { code: `ProvisioningState/${state.toLowerCase()}` },
      ...(power ? [{ code: `PowerState/${power}` }] : []),
    ];
    const properties = { ...vm.properties, osProfile: undefined, instanceView: withView ? { statuses } : undefined };
    return { ...vm, properties };
  }

  function removeVm(vm) {
    drop(vm);
    for (const { id, deleteOption } of partsOf(vm)) {
      const part = byId(id);
      if (!part) continue;
      part.managedBy = part.properties.virtualMachine = undefined;
      if (deleteOption === 'Delete') drop(part);
    }
  }

  function deleteVm(_, group, name) {
    const vm = find('Vm', group, name);
    if (!vm) return new Reply(204, '');
    vm.properties.provisioningState = 'Deleting';
    const failure = azure.deleteFailures.shift();
    after(azure.vmMs, () => {
      if (failure) Object.assign(vm, { failure }).properties.provisioningState = 'Failed';
      else if (byId(vm.id) === vm) removeVm(vm);
    });
    return new Reply(202, '');
  }

  /** Of a query, only its resource group is read. Every other page is empty. */
  function query({ body }) {
    const group = JSON.parse(/resourceGroup =~ ("(?:[^"\\]|\\.)*")/.exec(body.query)?.[1] ?? '""').toLowerCase();
    const rows = [...indexed.values()].filter(({ id }) => !group || id.split('/')[4].toLowerCase() === group);
    const page = Number(body.options?.$skipToken ?? 0);
    const from = (page / 2) * azure.pageSize;
    const data = (page % 2 ? [] : rows.slice(from, from + azure.pageSize)).map(
      ({ id, name, type, location, tags = null }) => ({
        id,
        location,
        name: name.toUpperCase(),
        type: type.toLowerCase(),
        tags,
      }),
    );
    const $skipToken = page % 2 || from + azure.pageSize < rows.length ? String(page + 1) : undefined;
    return { totalRecords: rows.length, count: data.length, data, resultTruncated: 'false', $skipToken };
  }

  function grant({ body }, tenant) {
    const isProven = body.client_secret === azureKeys.clientSecret || body.client_assertion === federatedToken;
    if (tenant !== azureKeys.tenantID || body.client_id !== azureKeys.clientID || !isProven) {
      const error_description = `AADSTS7000215: Invalid client secret provided: ${body.client_secret ?? body.client_assertion}`;
      return new Reply(401, { error: 'invalid_client', error_description, error_codes: [7000215] });
    }
    const token = randomUUID();
    tokens.add(`Bearer ${token}`);
    return { token_type: 'Bearer', expires_in: 3599, ext_expires_in: 3599, access_token: token };
  }

  function image({ path }, publisher, offer, sku, version) {
    if (!/^\d+\.\d+\.\d+$/.test(version)) throw refusal(400, 'InvalidParameter', 'The value of version is invalid.');
    if (offer === 'missing') throw refusal(404, 'NotFound', 'Artifact: VMImage was not found.');
    const plan = offer === 'paid' ? { publisher, product: offer, name: sku } : undefined;
    return { id: path, name: version, properties: { plan } };
  }

  const terms = () => ({ name: 'plan', properties: { accepted: azure.agreementAccepted, signature: 'signed' } });
  const at = (kind) => under(`/resourceGroups/*/providers/${types[kind]}/*`);
  const routes = {
    token: ['POST', /^\/([^/]+)\/oauth2\/v2\.0\/token$/, grant],
    query: ['POST', /^\/providers\/Microsoft.ResourceGraph\/resources$/i, query],
    getVm: ['GET', at('Vm'), ({ query }, ...name) => shownVm(read('Vm', ...name), query.$expand === 'instanceView')],
    putVm: ['PUT', at('Vm'), putVm],
    deleteVm: ['DELETE', at('Vm'), deleteVm],
    listImages: ['GET', under(versions), () => ['1.9.0', '1.10.0', '1.2.0'].map((name) => ({ name }))],
    getImage: ['GET', under(`${versions}/*`), image],
    getAgreement: ['GET', agreement, terms],
    putAgreement: [
      'PUT',
      agreement,
      ({ body: { properties } }) => {
        azure.agreementAccepted = properties.accepted && properties.signature === 'signed';
        return terms();
      },
    ],
  };
  for (const kind of ['Nic', 'Disk']) {
    routes[`get${kind}`] = ['GET', at(kind), (_, ...name) => read(kind, ...name)];
    routes[`put${kind}`] = ['PUT', at(kind), (...args) => putCompanion(kind, ...args)];
    routes[`delete${kind}`] = ['DELETE', at(kind), (_, ...name) => deleteCompanion(kind, ...name)];
  }

  function before({ name, path, query, headers, body }) {
    catchUp();
    if (name === 'token') return;
    if (!tokens.has(headers.authorization)) throw refusal(401, 'ExpiredAuthenticationToken');
    if (!query['api-version']) throw refusal(400, 'MissingApiVersionParameter');
    const named = name === 'query' ? body.subscriptions[0] : path.split('/')[2];
    if (named !== azureKeys.subscriptionID) {
      throw name === 'query' ? refusal(403, 'AccessDenied') : refusal(404, 'SubscriptionNotFound');
    }
  }

  return Object.assign(azure, await serveRoutes(routes, { before }));
}
