import { createPublicKey } from 'node:crypto';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { parse } from 'yaml';
import { azure as descriptor } from '../../../providers/azure/descriptor.ts';
import { Deferred, InProgress } from '../../../providers/errors.ts';
import { aRequest, jumpingTime, recorded, recordingMeter } from '../../support/driver-requests.ts';
import {
  azureKeys,
  azureSpec,
  azureStorage,
  azureTags,
  federatedToken,
  refusal,
  startFakeAzure,
} from '../../support/fake-azure.ts';
import { Reply } from '../../support/fake-rest.ts';
import { contractFindings, finisher, loadDriver, outcomeOf, scriptedBuckets } from '../../support/long-operations.ts';
import { upstreamData, withoutUpstreamData } from '../../support/upstream.ts';

const habits = { vmMs: 90_000, companionMs: 4000, graphLagMs: 20_000, nicReservedMs: 180_000, pageSize: 2 };

async function setUp(t, knobs = {}, settings = {}) {
  const time = jumpingTime();
  const azure = await startFakeAzure({ clock: time, ...habits, ...knobs });
  t.teardown(() => azure.close());
  const buckets = scriptedBuckets();
  const endpoints = { endpoint: new URL(azure.url), 'login-endpoint': new URL(azure.url) };
  const driver = await loadDriver(descriptor, { time, buckets, endpoints, ...settings });
  return { time, azure, buckets, driver, finish: finisher(driver, time) };
}

const request = (name, overrides = {}, { secret, ...options } = {}) =>
  aRequest(name, azureSpec('test', overrides), { ...options, secret: { ...azureKeys, ...secret } });
const withStorage = (overrides, properties) => ({
  properties: { storageProfile: azureStorage(overrides), ...properties },
});
const disk = { diskSizeGB: 10, storageAccountType: 'Premium_LRS' };
const dataDisks = [
  { ...disk, lun: 0 },
  { ...disk, name: 'images', lun: 1, caching: 'ReadOnly', imageRef: { id: '/images/cache' } },
];
const withDisks = withStorage({ dataDisks });
const tooLarge = { hardwareProfile: { vmSize: 'Standard_M416ms_v2' } };
const vmOf = (name) => ({ providerID: `azure:///westeurope/${name}`, nodeName: name, lastKnownState: 'made in shoot' });
const inGroup = (path, group = 'shoot') =>
  `/subscriptions/${azureKeys.subscriptionID}/resourceGroups/${group}/providers/${path}`;
const everything = (azure) => [...azure.vms(), ...azure.companions()];

await t.test('the driver keeps the contract', async (t) => {
  const { azure, driver, time } = await setUp(t);
  const { failed, skipped } = await contractFindings(driver, request('any', withDisks), time);
  t.same(failed, []);
  t.same(skipped, ['initialize finishes the VM, and may be repeated: not offered']);
  t.same(everything(azure), []);
});

await t.test('every field of a class reaches Azure', async (t) => {
  const { azure, finish } = await setUp(t);
  const reservation = inGroup('Microsoft.Compute/capacityReservationGroups/reserved');
  const managedDisk = {
    storageAccountType: 'StandardSSD_LRS',
    securityProfile: { securityEncryptionType: 'VMGuestStateOnly' },
  };
  const osDisk = { createOption: 'FromImage', diskSizeGB: 50, caching: 'None', managedDisk };
  const publicKeys = { path: '/home/core/keys', keyData: 'ssh-rsa AAAA' };
  const properties = {
    identityID: '/identities/nodes',
    networkProfile: { acceleratedNetworking: true },
    osProfile: { adminUsername: 'core', adminPassword: 'unused', linuxConfiguration: { ssh: { publicKeys } } },
    diagnosticsProfile: { enabled: true, storageURI: 'https://logs.example' },
    securityProfile: { securityType: 'ConfidentialVM', uefiSettings: { vtpmEnabled: true, secureBootEnabled: false } },
    capacityReservation: { capacityReservationGroupID: reservation },
  };
  const storage = { imageReference: { urn: 'sap:paid:greatest:1.2.0' }, diskControllerType: 'NVMe', osDisk, dataDisks };
  const subnetInfo = { vnetName: 'vnet', subnetName: 'nodes', vnetResourceGroup: 'network' };
  t.same(await finish('create', request('m', { subnetInfo, ...withStorage(storage, properties) })), vmOf('m'));

  const tags = { ...azureTags(), 'machine.sapcloud.io_namespace': 'default', 'machine.sapcloud.io_machine': 'm' };
  const common = { location: 'westeurope', tags };
  const subnet = { id: inGroup('Microsoft.Network/virtualNetworks/vnet/subnets/nodes', 'network') };
  const [nic, copied, vm, ...more] = ['putNic', 'putDisk', 'putVm'].flatMap((name) =>
    azure.sent(name).map(({ body }) => body),
  );
  t.same(more, []);
  t.strictSame(nic, {
    ...common,
    properties: {
      nicType: 'Standard',
      enableIPForwarding: true,
      enableAcceleratedNetworking: true,
      ipConfigurations: [{ name: 'm-nic', properties: { privateIPAllocationMethod: 'Dynamic', subnet } }],
    },
  });
  const creationData = { createOption: 'FromImage', imageReference: { id: '/images/cache' } };
  t.strictSame(copied, {
    ...common,
    zones: ['1'],
    sku: { name: 'Premium_LRS' },
    properties: { osType: 'Linux', diskSizeGB: 10, creationData },
  });
  const attached = { diskSizeGB: 10, deleteOption: 'Delete', managedDisk: { storageAccountType: 'Premium_LRS' } };
  t.strictSame(vm, {
    ...common,
    zones: ['1'],
    plan: { name: 'greatest', product: 'paid', publisher: 'sap' },
    identity: { type: 'UserAssigned', userAssignedIdentities: { '/identities/nodes': {} } },
    properties: {
      hardwareProfile: { vmSize: 'Standard_D2s_v5' },
      storageProfile: {
        imageReference: { publisher: 'sap', offer: 'paid', sku: 'greatest', version: '1.2.0' },
        diskControllerType: 'NVMe',
        osDisk: { ...osDisk, name: 'm-os-disk', deleteOption: 'Delete' },
        dataDisks: [
          { ...attached, name: 'm-0-data-disk', lun: 0, caching: 'None', createOption: 'Empty' },
          {
            ...attached,
            name: 'm-images-1-data-disk',
            lun: 1,
            caching: 'ReadOnly',
            createOption: 'Attach',
            managedDisk: { ...attached.managedDisk, id: inGroup('Microsoft.Compute/disks/m-images-1-data-disk') },
          },
        ],
      },
      networkProfile: {
        networkInterfaces: [
          {
            id: inGroup('Microsoft.Network/networkInterfaces/m-nic'),
            properties: { primary: true, deleteOption: 'Delete' },
          },
        ],
      },
      osProfile: {
        computerName: 'm',
        adminUsername: 'core',
        customData: Buffer.from('#cloud-config for a test').toString('base64'),
        linuxConfiguration: { disablePasswordAuthentication: true, ssh: { publicKeys: [publicKeys] } },
      },
      capacityReservation: { capacityReservationGroup: { id: reservation } },
      diagnosticsProfile: { bootDiagnostics: { enabled: true, storageUri: 'https://logs.example' } },
      securityProfile: {
        securityType: 'ConfidentialVM',
        uefiSettings: { secureBootEnabled: false, vTpmEnabled: true },
      },
    },
  });
});

await t.test('the other ways to place a VM and to name an image', async (t) => {
  const { azure, finish } = await setUp(t, { vmMs: 0 });
  const image = (imageReference) => ({ storageProfile: azureStorage({ imageReference }) });
  for (const [index, [properties, expected]] of [
    [{ zone: null, availabilitySet: { id: '/a' } }, { availabilitySet: { id: '/a' } }],
    [{ zone: null, virtualMachineScaleSet: { id: '/s' } }, { virtualMachineScaleSet: { id: '/s' } }],
    [{ zone: null, machineSet: { id: '/a', Kind: 'availabilityset' } }, { availabilitySet: { id: '/a' } }],
    [{ zone: null, machineSet: { id: '/s', kind: 'vmo' } }, { virtualMachineScaleSet: { id: '/s' } }],
    [image({ id: '/i' }), { storageProfile: { imageReference: { id: '/i' } } }],
    [image({ sharedGalleryImageID: '/g' }), { storageProfile: { imageReference: { sharedGalleryImageId: '/g' } } }],
    [
      image({ communityGalleryImageID: '/c' }),
      { storageProfile: { imageReference: { communityGalleryImageId: '/c' } } },
    ],
    [
      image({ urn: 'a:b:c:1.0.0', skipMarketPlaceAgreement: true }),
      { storageProfile: { imageReference: { sku: 'c' } } },
    ],
  ].entries()) {
    await finish('create', request(`m${index}`, { properties }));
    t.has(azure.sent('putVm').at(-1).body.properties, expected);
  }
  t.same(azure.sent('getImage'), []);

  const latest = { urn: 'sap:paid:greatest:latest' };
  for (const name of ['a', 'b'])
    await finish(
      'create',
      request(name, withStorage({ imageReference: latest, dataDisks: [{ ...disk, imageRef: latest }] })),
    );
  t.match(azure.sent('putDisk')[0].body.properties.creationData.imageReference.id, /versions\/1\.10\.0$/);
  t.same(
    ['getImage', 'getAgreement', 'putAgreement'].map((name) => azure.sent(name).length),
    [1, 1, 1],
    'an image is read once',
  );
  await t.rejects(finish('create', request('c', { properties: image({ urn: 'a:missing:c:1.0.0' }) })), {
    code: 'NotFound',
  });
});

await t.test('a class without a key gets a well-formed one, and one with 50 tags gets no more', async (t) => {
  const { azure, finish } = await setUp(t);
  const tags = { ...azureTags(), ...Object.fromEntries(Array.from({ length: 48 }, (_, n) => [`tag${n}`, ''])) };
  await finish('create', request('m', { tags, properties: { osProfile: { adminUsername: 'core' } } }));
  const { body } = azure.sent('putVm')[0];
  const [{ path, keyData }] = body.properties.osProfile.linuxConfiguration.ssh.publicKeys;
  t.same([path, body.tags], ['/home/core/.ssh/authorized_keys', tags]);
  t.match(keyData, /^ssh-rsa AAAAB3NzaC1yc2EAAAADAQABAAABgQ/);
  const n = Buffer.from(keyData.slice(8), 'base64').subarray(23).toString('base64url');
  t.equal(
    createPublicKey({ format: 'jwk', key: { kty: 'RSA', e: 'AQAB', n } }).asymmetricKeyDetails.modulusLength,
    3072,
  );
});

for (const lost of ['putNic', 'putDisk', 'putVm']) {
  for (const then of ['create', 'delete']) {
    await t.test(`after a lost reply to ${lost}, ${then} leaves nothing over`, async (t) => {
      const { azure, finish } = await setUp(t);
      azure.failNext(lost, 'hang-up', { afterEffect: true });
      await t.rejects(finish('create', request('m', withDisks)), { code: 'Unavailable', inDoubt: true });
      await finish(then, request('m', withDisks, { secret: { userData: 'with a new bootstrap token' } }));
      t.same(
        everything(azure),
        then === 'create' ? ['m', 'm-0-data-disk', 'm-images-1-data-disk', 'm-nic', 'm-os-disk'] : [],
      );
    });
  }
}

await t.test('a VM that a read has missed is not written over', async (t) => {
  const { azure, finish } = await setUp(t);
  await finish('create', request('m'));
  azure.failNext('getVm', refusal(404, 'ResourceNotFound'));
  t.same(await finish('create', request('m')), vmOf('m'));
});

await t.test('a VM that cannot be allocated is reported and removed, and the next attempt succeeds', async (t) => {
  const { azure, driver, finish, time } = await setUp(t, {
    vmFailures: [{ code: 'ZonalAllocationFailed', message: 'No capacity.' }],
  });
  const asked = request('m', withDisks);
  while (azure.vms().length === 0) await time.sleep((await outcomeOf(driver.create(asked))).waitMs);
  for (const state of ['creating', 'failed']) {
    await t.rejects(driver.status(asked), { code: 'NotFound', message: new RegExp(state) }, 'it is not adopted');
    await time.sleep(habits.vmMs);
  }
  const deleting = request('m', {}, { machine: { metadata: { deletionTimestamp: '2027-01-01T00:00:00Z' } } });
  t.match(await driver.status(deleting), vmOf('m'), 'but its deletion finds it');
  await t.rejects(driver.create(asked), {
    code: 'ResourceExhausted',
    message: /ZonalAllocationFailed: No capacity/,
    inDoubt: false,
  });
  t.equal(azure.sent('deleteVm').length, 1);
  t.same(await finish('create', asked), vmOf('m'));
  t.equal(azure.get('Vm', 'm').power, 'running');
});

await t.test("create never deletes a failed VM that runs, or one of upstream's", async (t) => {
  const { azure, finish } = await setUp(t, { vmFailures: [{ code: 'OSProvisioningTimedOut', power: 'running' }] });
  azure.add('Vm', 'old', { tags: azureTags(), failure: { code: 'AllocationFailed' } }).properties.provisioningState =
    'Failed';
  for (const name of ['m', 'old']) t.same(await finish('create', request(name)), vmOf(name));
  t.same(azure.sent('deleteVm'), []);
});

await t.test('a NIC or disk that fails is reported, and made anew', async (t) => {
  const { azure, driver, finish } = await setUp(t);
  await outcomeOf(driver.create(request('m')));
  azure.get('Nic', 'm-nic').properties.provisioningState = 'Failed';
  await t.rejects(driver.create(request('m')), { code: 'Internal', message: /NIC m-nic/ });
  t.same(await finish('create', request('m')), vmOf('m'));
});

await t.test(
  'the NIC and disks of a VM that never came to be are listed and deleted, even once the class is edited',
  async (t) => {
    const { azure, driver, finish, time } = await setUp(t);
    const refused = finish('create', request('m', withStorage({ dataDisks }, tooLarge)));
    await t.rejects(refused, {
      code: 'ResourceExhausted',
      message: /Quota exceeded.*exceeding approved/,
      inDoubt: false,
    });
    t.same(everything(azure), ['m-images-1-data-disk', 'm-nic']);
    await time.sleep(habits.graphLagMs);
    const broken = request(
      'm',
      { subnetInfo: 7, properties: { storageProfile: 'none' } },
      { secret: { userData: '' } },
    );
    t.same(await driver.list(broken), [{ providerID: vmOf('m').providerID, machineName: 'm', namespace: 'default' }]);
    await finish('delete', broken);
    t.same(everything(azure), []);
  },
);

await t.test(
  "what upstream made goes whole, though it does not cascade, and volumes and others' things stay",
  async (t) => {
    const { azure, driver, finish, time } = await setUp(t);
    const tags = { 'Kubernetes.io-Cluster-Test': '1', 'kubernetes.io-role-node': '1' };
    azure.add('Vm', 'Old', { tags });
    for (const name of ['old-nic', 'old-2-nic']) azure.add('Nic', name, { tags });
    for (const name of ['old-os-disk', 'old-images-1-data-disk', 'pv-1']) azure.add('Disk', name, { tags });
    azure.add('Disk', 'old-0-data-disk', { tags, managedBy: inGroup('Microsoft.Compute/virtualMachines/rescue') });
    azure.add('Nic', 'bastion-nic', { tags });
    azure.add('Vm', 'bastion');
    azure.add('Disk', 'stray-os-disk', { tags: azureTags('another') });
    await time.sleep(habits.graphLagMs);
    t.same(
      (await driver.list(request('any', withDisks))).map(({ machineName }) => machineName),
      ['old', 'old-2'],
    );

    const ofNode = { providerID: `azure://${inGroup('Microsoft.Compute/virtualMachines/OLD')}` };
    await finish('delete', recorded(request('old', withDisks), ofNode));
    await finish('delete', request('stray'));
    for (const operation of ['create', 'status', 'delete']) {
      await t.rejects(finish(operation, request('bastion')), {
        code: 'FailedPrecondition',
        message: /kubernetes.io-cluster-test/,
      });
    }
    t.same(everything(azure), ['bastion', 'bastion-nic', 'old-0-data-disk', 'old-2-nic', 'pv-1', 'stray-os-disk']);
  },
);

await t.test("another namespace's NIC is neither used nor deleted", async (t) => {
  const { azure, driver, finish } = await setUp(t);
  await outcomeOf(driver.create(request('m', {}, { namespace: 'other' })));
  await t.rejects(finish('create', request('m')), { code: 'AlreadyExists' });
  await finish('delete', request('m'));
  t.same(everything(azure), ['m-nic']);
});

await t.test('status tells running, stopped and gone', async (t) => {
  const { azure, driver, finish } = await setUp(t);
  const asked = recorded(request('m'), await finish('create', request('m')));
  for (const [power, state] of [
    ['running', 'running'],
    [undefined, 'running'],
    ['stopped', 'stopped'],
    ['deallocated', 'stopped'],
  ]) {
    azure.get('Vm', 'm').power = power;
    t.same(await driver.status(asked), { ...vmOf('m'), state, machineName: 'm' });
  }
  await outcomeOf(driver.delete(asked));
  t.match(await driver.status(asked), { state: 'gone' });
  await t.rejects(driver.status(request('m')), { code: 'NotFound' });
});

await t.test('a deletion that Azure accepts and then fails is reported, and tried again', async (t) => {
  const { azure, finish } = await setUp(t, { deleteFailures: [{ code: 'InternalDiskManagementError' }] });
  await finish('create', request('m'));
  await t.rejects(finish('delete', request('m')), { code: 'Internal', message: /InternalDiskManagementError/ });
  await finish('delete', request('m'));
  t.same(everything(azure), []);
});

await t.test('only Azure\'s own "not found" proves that a VM is absent', async (t) => {
  const { azure, driver, finish } = await setUp(t);
  await t.resolves(finish('delete', request('m', { resourceGroup: 'deleted' })));
  const elsewhere = request('m', {}, { secret: { subscriptionID: '00000000-1111-4222-8333-444444444444' } });
  for (const operation of ['status', 'delete']) {
    await t.rejects(driver[operation](elsewhere), { code: 'InvalidArgument', message: /SubscriptionNotFound/ });
    for (const reply of [new Reply(404, '<html>'), new Reply(200, '<html>'), new Reply(200, {})]) {
      azure.failNext('getVm', reply);
      await t.rejects(driver[operation](request('m')), { code: 'Unavailable' });
    }
  }
  for (const body of [{}, { data: [], resultTruncated: 'true' }]) {
    azure.failNext('query', new Reply(200, body));
    await t.rejects(driver.list(request('m')), { code: 'Unavailable' });
  }
});

await t.test('names stay text in paths and queries', async (t) => {
  const { azure, driver } = await setUp(t);
  const resourceGroup = 'a" or name != "?#';
  t.same(await driver.list(request('m', { resourceGroup })), []);
  t.match(azure.sent('query')[0].body.query, 'resourceGroup =~ "a\\" or name != \\"?#" |');
  await t.rejects(driver.status(request('m', { resourceGroup })), { code: 'NotFound' });
  t.match(azure.sent('getVm')[0].path, /%3F%23\/providers\/Microsoft.Compute\/virtualMachines\/m$/);
  await t.rejects(driver.delete(recorded(request('m'), { providerID: 'azure:///westeurope/..' })), {
    code: 'InvalidArgument',
  });
});

await t.test("errors have their codes, and keep Azure's for Gardener to match", async (t) => {
  const { azure, finish } = await setUp(t);
  for (const [status, azureCode, text, code] of [
    [409, 'SkuNotAvailable', undefined, 'ResourceExhausted'],
    [409, 'AllocationFailed', undefined, 'ResourceExhausted'],
    [409, 'OverconstrainedZonalAllocationRequest', undefined, 'ResourceExhausted'],
    [400, 'ResourceQuotaExceeded', undefined, 'ResourceExhausted'],
    [400, 'BadRequest', 'The size is Not  Supported here.', 'ResourceExhausted'],
    [400, 'BadRequest', undefined, 'Internal'],
    [409, 'OperationNotAllowed', undefined, 'Internal'],
    [400, 'InvalidParameter', undefined, 'InvalidArgument'],
    [401, 'InvalidAuthenticationTokenTenant', undefined, 'Unauthenticated'],
    [403, 'AuthorizationFailed', undefined, 'PermissionDenied'],
    [500, 'InternalServerError', undefined, 'Unavailable'],
  ]) {
    azure.failNext('putVm', refusal(status, azureCode, text));
    const message = new RegExp(`^create the VM: ${azureCode}: .*request-1`);
    await t.rejects(finish('create', request('m')), { code, message, inDoubt: status === 500 });
  }
  t.equal(azure.sent('token').length, 2, 'only the refused token is renewed');
});

await t.test('throttling is a wait, and is progress once something is made', async (t) => {
  const { azure, buckets, driver } = await setUp(t, { companionMs: 0 });
  azure.failNext('getVm', refusal(429, 'SubscriptionRequestsThrottled', undefined, { 'retry-after': '17' }));
  const held = await outcomeOf(driver.create(request('m')));
  t.same([held.constructor, held.waitMs, buckets.slowed], [Deferred, 17_000, [buckets.taken[0]]]);
  t.match(buckets.taken[0], /^azure:[0-9a-f]{32}:read$/);
  azure.failNext('putNic', refusal(429, 'RetryableError'));
  t.type(await outcomeOf(driver.create(request('m'))), Deferred);
  t.equal(buckets.slowed.length, 1, 'a busy subnet slows nobody down');
  buckets.refuseNext = 'write';
  const begun = await outcomeOf(driver.create(request('m')));
  t.same([begun.constructor, begun.waitMs, everything(azure)], [InProgress, 700, ['m-nic']]);
});

await t.test('a few failed polls are no failure, and more leave the outcome in doubt', async (t) => {
  const { azure, driver, finish } = await setUp(t, { companionMs: 0 });
  const failPolls = (count, reply = refusal(503, 'ServerBusy')) =>
    Array.from({ length: count }, () => azure.failNext('getVm', reply));
  const asked = { ...request('m'), handle: (await outcomeOf(driver.create(request('m')))).handle };
  failPolls(4);
  await t.rejects(finish('create', asked), { code: 'Unavailable', inDoubt: true });
  failPolls(1, refusal(403, 'AuthorizationFailed'));
  await t.rejects(finish('create', asked), { code: 'PermissionDenied', inDoubt: true });
  failPolls(3);
  t.same(await finish('create', asked), vmOf('m'));
});

await t.test('both spellings of the Secret work, and share one login and one rate limit', async (t) => {
  const { azure, buckets, driver } = await setUp(t);
  const { tenantID, subscriptionID, clientID, clientSecret } = azureKeys;
  const other = {
    azureTenantId: `${tenantID}\n`,
    azureSubscriptionId: subscriptionID,
    azureClientId: clientID,
    azureClientSecret: clientSecret,
  };
  await Promise.all(
    [azureKeys, other, { ...other, clientID: '' }].map((secret) => driver.list(aRequest('m', azureSpec(), { secret }))),
  );
  t.match(azure.sent('token'), { length: 1, 0: { body: { scope: /^https:\/\/management.azure.com\/.default/ } } });
  t.equal(new Set(buckets.taken).size, 1);
  for (const [name, host] of [
    ['AzureChina', 'chinacloudapi.cn'],
    ['AzureGovernment', 'usgovcloudapi.net'],
  ]) {
    await driver.list(request('m', { cloudConfiguration: { name } }));
    t.match(azure.sent('token').at(-1).body.scope, `https://management.${host}/.default`);
  }
});

await t.test('a broken Secret names the key, and the environment is no substitute', async (t) => {
  const { azure, driver } = await setUp(t);
  process.env.AZURE_CLIENT_SECRET = azureKeys.clientSecret;
  t.teardown(() => delete process.env.AZURE_CLIENT_SECRET);
  const list = (secret) => driver.list(request('m', {}, { secret }));
  for (const [secret, message] of [
    [{ clientSecret: '' }, /exactly one of clientSecret and workloadIdentityTokenFile/],
    [{ workloadIdentityTokenFile: '/token' }, /exactly one of/],
    [{ clientID: '' }, /clientID or azureClientId/],
    [{ tenantID: 'a/../b' }, /tenantID .* not an id/],
    [{ subscriptionID: '..' }, /subscriptionID .* not an id/],
  ]) {
    await t.rejects(list(secret), { code: 'InvalidArgument', message });
  }
  t.same(azure.requests, []);
  const wrong = await outcomeOf(list({ clientSecret: 'Wr0ng~Secret.Value' }));
  t.match(wrong, { code: 'Unauthenticated', message: /^Authentication failed: invalid_client/ });
  azure.failNext('token', new Reply(503, 'down'));
  await t.rejects(list({}), { code: 'Unavailable', inDoubt: false });
  azure.failNext('token', new Reply(429, {}, { 'retry-after': '5' }));
  t.type(await outcomeOf(list({})), Deferred);
});

await t.test("workload identity takes the Secret's token, or a file of the namespace's own", async (t) => {
  const tokenDir = t.testdir();
  const file = join(tokenDir, 'default', 'token');
  mkdirSync(join(tokenDir, 'default'));
  writeFileSync(file, `${federatedToken}\n`);
  const { azure, driver } = await setUp(t, {}, { tokenDir });
  const list = (namespace, secret) =>
    driver.list(request('m', {}, { namespace, secret: { clientSecret: '', ...secret } }));
  t.same(await list('default', { workloadIdentityTokenFile: file }), []);
  await t.rejects(list('other', { workloadIdentityTokenFile: file }), { code: 'PermissionDenied' });
  t.same(await list('other', { workloadIdentityTokenFile: '/in/upstreams/pod', token: federatedToken }), []);
  t.same(
    azure.sent('token').map(({ body }) => body.client_assertion),
    [federatedToken, federatedToken],
  );

  writeFileSync(join(tokenDir, 'default', 'expired'), 'eyJleHBpcmVkIjp0cnVlfQ');
  const refused = await outcomeOf(list('default', { workloadIdentityTokenFile: join(tokenDir, 'default', 'expired') }));
  t.equal(refused.code, 'Unauthenticated');
  t.notMatch(refused.message, /eyJleHBpcmVk/);
});

await t.test("requests are counted under upstream's labels", async (t) => {
  const meter = recordingMeter();
  const { finish } = await setUp(t, {}, { meter });
  for (const operation of ['create', 'delete']) await finish(operation, request('m'));
  const calls = ['nic_create', 'virtual_machine_create', 'virtual_machine_delete'];
  t.has(meter.counts, Object.fromEntries(calls.map((call) => [`mcm_cloud_api_requests_total{azure,${call}}`, 1])));
});

await t.test('volume ids', async (t) => {
  const { driver } = await setUp(t);
  const volumes = [
    { azureDisk: { diskName: 'a' } },
    { csi: { driver: 'disk.csi.azure.com', volumeHandle: 'b' } },
    { csi: { driver: 'file.csi.azure.com', volumeHandle: 'c' } },
  ];
  t.same(await driver.volumeIds({ volumes }), ['a', 'b']);
});

await t.test('a broken class is refused by field', async (t) => {
  const inStorage = (overrides, field) => [withStorage(overrides), `properties.storageProfile.${field}`];
  for (const [overrides, field] of [
    [{ location: ' ' }, 'location'],
    [{ resourceGroup: 'a/b' }, 'resourceGroup'],
    [{ subnetInfo: { vnetName: 'vnet' } }, 'subnetInfo.subnetName'],
    [{ cloudConfiguration: { name: 'AzureMoon' } }, 'cloudConfiguration.name'],
    [{ tags: { 'kubernetes.io-role-node': '1' } }, 'tags'],
    [{ tags: { ...azureTags(), pool: 1 } }, 'tags.pool'],
    [{ properties: { zone: null } }, 'properties'],
    [{ properties: { zone: '1' } }, 'properties.zone'],
    [{ properties: { availabilitySet: { id: '/a' } } }, 'properties'],
    [{ properties: { machineSet: { id: '/a', kind: 'other' } } }, 'properties.machineSet.kind'],
    [{ properties: { hardwareProfile: {} } }, 'properties.hardwareProfile.vmSize'],
    [{ properties: { osProfile: {} } }, 'properties.osProfile.adminUsername'],
    [{ properties: { securityProfile: { securityType: 'Safe' } } }, 'properties.securityProfile.securityType'],
    [
      { properties: { capacityReservation: { capacityReservationGroupID: 'a' } } },
      'properties.capacityReservation.capacityReservationGroupID',
    ],
    inStorage({ imageReference: { id: '/i', urn: 'a:b:c:d' } }, 'imageReference'),
    inStorage({ imageReference: { urn: 'a:b::d' } }, 'imageReference.urn'),
    inStorage({ osDisk: { createOption: 'FromImage', diskSizeGB: 0 } }, 'osDisk.diskSizeGB'),
    inStorage({ dataDisks: [disk, { ...disk, lun: 0 }] }, 'dataDisks[1].lun'),
    inStorage({ dataDisks: [{ ...disk, imageRef: {} }] }, 'dataDisks[0].imageRef'),
    inStorage({ diskControllerType: 'IDE' }, 'diskControllerType'),
  ]) {
    t.same(
      descriptor.checkClass(azureSpec('test', overrides)).problems.map(({ field }) => field),
      [`providerSpec.${field}`],
    );
  }
  t.same(descriptor.checkClass(azureSpec('test', withDisks)), { problems: [], warnings: [] });
  const unfilled = { identityID: '<string>', osProfile: { adminUsername: 'core', adminPassword: 'a' } };
  t.match(descriptor.checkClass(azureSpec('test', { properties: unfilled })), {
    problems: { length: 0 },
    warnings: [/adminPassword is accepted but never sent/, /identityID is still a placeholder/],
  });
});

await t.test("upstream's published class passes", { skip: withoutUpstreamData }, async (t) => {
  const { providerSpec } = parse(readFileSync(join(upstreamData, 'manifests/azure-machine-class.yaml'), 'utf8'));
  t.same(descriptor.checkClass(providerSpec).problems, []);
});
