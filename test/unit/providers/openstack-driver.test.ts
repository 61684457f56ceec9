import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { parse } from 'yaml';
import { Deferred, InProgress } from '../../../providers/errors.ts';
import { guardedLookup, parseServiceUrl } from '../../../providers/openstack/addresses.ts';
import { openStack } from '../../../providers/openstack/descriptor.ts';
import { loopbackCertificate } from '../../../sandbox/loopback.ts';
import { runScenarios } from '../../openstack/scenarios.ts';
import { aRequest, jumpingTime, recorded } from '../../support/driver-requests.ts';
import {
  applicationCredential,
  fault,
  neutronError,
  openStackSpec,
  openStackTags,
  startFakeOpenStack,
  withCompanions,
} from '../../support/fake-openstack.ts';
import { Reply } from '../../support/fake-rest.ts';
import { finisher, loadDriver, outcomeOf, scriptedBuckets } from '../../support/long-operations.ts';
import { upstreamData, withoutUpstreamData } from '../../support/upstream.ts';

async function setUp(t, knobs = {}) {
  const time = jumpingTime();
  const cloud = await startFakeOpenStack({ clock: time, serverMs: 40_000, volumeMs: 12_000, ...knobs });
  t.teardown(() => cloud.close());
  const buckets = scriptedBuckets();
  const driver = await loadDriver(openStack, { time, buckets });
  const request = (name, overrides = {}, { secret, ...options } = {}) =>
    aRequest(name, openStackSpec('test', overrides), { ...options, secret: { ...cloud.secret, ...secret } });
  return { time, cloud, buckets, driver, request, finish: finisher(driver, time) };
}

await t.test('on a slow cloud whose lists lag and come in small pages', async (t) => {
  const { cloud, time } = await setUp(t, { lagMs: 8000, pageSize: 2 });
  await runScenarios(t, cloud, time, openStack.readLagMs);
});

await t.test('every field of a class reaches Nova, Neutron or Cinder', async (t) => {
  const { cloud, request, finish } = await setUp(t);
  const subnetID = cloud.networks.nodes.subnetId;
  const all = { ...withCompanions(), subnetID, rootDiskSize: 50, useConfigDrive: true, serverGroupID: 'group-1' };
  await finish('create', request('m', all));
  const metadata = { ...openStackTags(), 'machine.sapcloud.io-namespace': 'default' };
  const bodies = ['createPort', 'createVolume', 'createServer'].flatMap((name) =>
    cloud.sent(name).map(({ body }) => body),
  );
  t.strictSame(bodies, [
    {
      port: {
        name: 'm',
        description: 'machine.sapcloud.io-namespace=default',
        network_id: cloud.networks.nodes.id,
        fixed_ips: [{ subnet_id: subnetID }],
        security_groups: ['nodes-id'],
      },
    },
    {
      volume: {
        name: 'm',
        size: 50,
        volume_type: 'fast',
        imageRef: cloud.imageId,
        availability_zone: 'nova',
        metadata,
      },
    },
    {
      server: {
        name: 'm',
        flavorRef: 'medium-id',
        imageRef: '',
        block_device_mapping_v2: [
          {
            source_type: 'volume',
            uuid: cloud.volumes()[0].id,
            destination_type: 'volume',
            boot_index: 0,
            delete_on_termination: false,
          },
        ],
        networks: [{ port: cloud.ports()[0].id }],
        availability_zone: 'nova',
        key_name: 'nodes',
        security_groups: [{ name: 'nodes' }],
        metadata,
        user_data: Buffer.from('#cloud-config for a test').toString('base64'),
        config_drive: true,
      },
      'os:scheduler_hints': { group: 'group-1' },
    },
  ]);

  await finish('create', request('n', { rootDiskSize: 20 }));
  t.match(cloud.sent('createServer')[1].body.server.block_device_mapping_v2, [
    { source_type: 'image', uuid: cloud.imageId, volume_size: 20, delete_on_termination: true },
  ]);
});

for (const lost of ['createPort', 'tagPort', 'createVolume', 'createServer', 'updatePort']) {
  for (const then of ['create', 'delete']) {
    await t.test(`after a lost reply to ${lost}, ${then} leaves nothing over`, async (t) => {
      const { cloud, request, finish } = await setUp(t);
      const asked = request('m', withCompanions());
      cloud.failNext(lost, new Reply(504, 'Gateway Timeout'), { afterEffect: true });
      await t.rejects(finish('create', asked), { code: 'Unavailable', inDoubt: true });
      await finish(then, asked);
      t.same([cloud.vms(), cloud.companions()], then === 'create' ? [['m'], ['m', 'm']] : [[], []]);
    });
  }
}

await t.test('two creates that raced end with one server', async (t) => {
  const { cloud, driver, request, finish, time } = await setUp(t, { lagMs: 8000 });
  await outcomeOf(driver.create(request('m')));
  await time.sleep(2000);
  const { handle } = await outcomeOf(driver.create(request('m')));
  const [older] = cloud.servers();
  t.same(cloud.vms(), ['m', 'm']);
  await time.sleep(10_000);
  const { providerID } = await finish('create', { ...request('m'), handle });
  await time.sleep(60_000);
  t.same([providerID, cloud.vms()], [`openstack:///RegionOne/${older.id}`, ['m']]);
});

await t.test("deleting a duplicate leaves its twin's port and volume", async (t) => {
  const { cloud, driver, request, finish, time } = await setUp(t);
  const asked = request('m', withCompanions());
  const gone = { providerID: 'openstack:///RegionOne/0000-dead' };
  await outcomeOf(driver.create(asked));
  await time.sleep(12_000);
  await outcomeOf(driver.create(asked));
  for (const status of ['BUILD', 'ACTIVE']) {
    t.equal(cloud.servers()[0].status, status);
    await finish('delete', recorded(asked, gone));
    t.same(cloud.companions(), ['m', 'm']);
    await time.sleep(60_000);
  }
});

await t.test("another namespace's port and volume are neither used nor deleted", async (t) => {
  const { cloud, driver, request, finish } = await setUp(t);
  await outcomeOf(driver.create(request('m', withCompanions(), { namespace: 'other' })));
  await finish('create', request('m', withCompanions()));
  t.equal(cloud.companions().length, 4);
  await finish('delete', request('m', withCompanions()));
  t.match(
    [...cloud.ports(), ...cloud.volumes()],
    [{ description: /other/ }, { metadata: { 'machine.sapcloud.io-namespace': 'other' } }],
  );
});

await t.test('a handle that names a stranger does not adopt it', async (t) => {
  const { cloud, driver, request, finish } = await setUp(t);
  await finish('create', request('theirs'));
  await t.rejects(driver.create({ ...request('m'), handle: `server:${cloud.servers()[0].id}` }), { code: 'Internal' });
  await finish('create', { ...request('m'), handle: 'server:../../os-keypairs' });
  t.same(cloud.vms(), ['theirs', 'm']);
});

await t.test('status tells a server that is being built, has crashed or is being deleted', async (t) => {
  const { cloud, driver, request, finish } = await setUp(t);
  const asked = request('m');
  await outcomeOf(driver.create(asked));
  await t.rejects(driver.status(asked), { code: 'NotFound' }, 'it is not adopted before it runs');
  const deleting = request('m', {}, { machine: { metadata: { deletionTimestamp: '2027-01-01T00:00:00Z' } } });
  t.match(await driver.status(deleting), { nodeName: 'm' }, 'but its deletion finds it');
  const vm = await finish('create', asked);
  cloud.servers()[0].status = 'ERROR';
  t.equal((await finish('create', asked)).providerID, vm.providerID, 'one that has run is never thrown away');
  await outcomeOf(driver.delete(asked));
  t.match(await driver.status(recorded(asked, vm)), { state: 'gone' });
  await t.rejects(driver.status(asked), { code: 'NotFound' });
});

await t.test("a server is sought in its own region once the class's is edited, and by a Node's id", async (t) => {
  const { cloud, driver, request, finish } = await setUp(t);
  const vm = await finish('create', request('m'));
  const ofNode = { providerID: `openstack:///${cloud.servers()[0].id.toUpperCase()}` };
  t.match(await driver.status(recorded(request('m'), ofNode)), vm);
  await finish('delete', recorded(request('m', { region: 'RegionTwo' }), vm));
  t.same(cloud.vms(), []);
});

await t.test("a server that is being built is seen through in its region once the class's is edited", async (t) => {
  const { cloud, driver, request, finish } = await setUp(t);
  const { handle } = await outcomeOf(driver.create(request('m')));
  const { providerID } = await finish('create', { ...request('m', { region: 'RegionTwo' }), handle });
  t.same([providerID, cloud.vms()], [`openstack:///RegionOne/${cloud.servers()[0].id}`, ['m']]);
});

await t.test('a failed volume or build is reported, and the next attempt succeeds', async (t) => {
  const { cloud, request, finish } = await setUp(t, { failingVolumes: 1, buildFaults: ['Build aborted.'] });
  const asked = request('m', withCompanions());
  await t.rejects(finish('create', asked), { code: 'Internal', message: /boot volume/ });
  await t.rejects(finish('create', asked), { code: 'Internal', message: /Build aborted/ });
  await finish('create', asked);
  t.same([cloud.vms(), cloud.companions()], [['m'], ['m', 'm']]);
});

await t.test('a failed deletion is reported, and a soft one is made final', async (t) => {
  const { cloud, request, finish } = await setUp(t, { deleteFaults: ['libvirt is stuck'], softDelete: true });
  const asked = request('m', withCompanions());
  const vm = await finish('create', asked);
  await t.rejects(finish('delete', recorded(asked, vm)), { code: 'Internal', message: /libvirt is stuck/ });
  await finish('delete', recorded(asked, vm));
  t.same([cloud.vms(), cloud.companions()], [[], []]);
});

await t.test('a deletion that stalls is asked for again', async (t) => {
  const { cloud, request, finish } = await setUp(t, { lostDeletions: 1 });
  await finish('create', request('m'));
  await finish('delete', request('m'));
  t.same([cloud.vms(), cloud.sent('deleteServer').length], [[], 2]);
});

await t.test('only a class that makes volumes needs Cinder', async (t) => {
  const { request, finish } = await setUp(t, { withoutCinder: true });
  await t.resolves(finish('delete', request('m')));
  await t.rejects(finish('delete', request('m', withCompanions())), { message: /no public Cinder/ });
});

await t.test('an answer that is not a list, or not Nova\'s "not found", proves nothing', async (t) => {
  const { cloud, driver, request, finish } = await setUp(t, { pageSize: 1 });
  const vm = await finish('create', request('m'));
  for (const reply of [new Reply(200, '<html>'), new Reply(200, {}), new Reply(404, '<html>'), new Reply(302, '')]) {
    for (const [operation, route] of [
      ['list', 'listServers'],
      ['status', 'getServer'],
      ['delete', 'getServer'],
    ]) {
      cloud.failNext(route, reply);
      await t.rejects(
        driver[operation](recorded(request('m'), vm)),
        { code: 'Unavailable' },
        `${operation}, ${reply.status}`,
      );
    }
  }
});

await t.test('errors have their codes, and the words that Gardener looks for', async (t) => {
  const { cloud, request, finish } = await setUp(t);
  for (const [route, reply, code, message] of [
    [
      'createServer',
      fault(403, 'forbidden', 'Quota exceeded for cores'),
      'ResourceExhausted',
      /Quota.*exceeded.*req-1/,
    ],
    [
      'createServer',
      fault(403, 'forbidden', 'Maximum number of ports exceeded'),
      'ResourceExhausted',
      /ports exceeded/,
    ],
    [
      'createServer',
      fault(403, 'forbidden', "Policy doesn't allow x to be performed."),
      'PermissionDenied',
      /Policy doesn't/,
    ],
    ['createServer', fault(409, 'conflictingRequest'), 'Internal', /conflict/i],
    ['createServer', fault(500, 'computeFault'), 'Unavailable', /computeFault/],
    ['createPort', neutronError(409, 'OverQuota'), 'ResourceExhausted', /Quota exceeded/],
    ['createPort', neutronError(409, 'IpAddressGenerationFailure'), 'ResourceExhausted', /IpAddress/],
  ]) {
    cloud.failNext(route, reply);
    const asked = request(route, { subnetID: cloud.networks.nodes.subnetId });
    await t.rejects(finish('create', asked), { code, message, inDoubt: code === 'Unavailable' });
  }
  const secret = { userData: 'x'.repeat(50_000) };
  await t.rejects(finish('create', request('m', {}, { secret })), {
    code: 'InvalidArgument',
    message: /userData has 66668/,
  });
});

await t.test('throttling is a wait, and is progress once a port is made', async (t) => {
  const { cloud, buckets, driver, request } = await setUp(t);
  cloud.failNext('listServers', new Reply(429, 'slow down', { 'retry-after': '7' }));
  const held = await outcomeOf(driver.create(request('m')));
  t.same([held.constructor, held.waitMs, buckets.slowed], [Deferred, 7000, [buckets.taken[0]]]);
  t.match(buckets.taken[0], /^openstack:[0-9a-f]{32}:RegionOne:nova$/);
  cloud.failNext('createServer', fault(413, 'overLimit', 'This request was rate-limited.', { 'retry-after': '3' }));
  t.type(await outcomeOf(driver.create(request('m', { subnetID: cloud.networks.nodes.subnetId }))), InProgress);
});

await t.test('every form of the Secret logs in, and shares the rate limit of its project', async (t) => {
  const { cloud, buckets, driver, request } = await setUp(t);
  const { id, name, secret: applicationCredentialSecret } = applicationCredential;
  const application = { password: '', applicationCredentialSecret };
  for (const secret of [
    { authURL: `${cloud.url}/identity\n`, password: ` ${cloud.secret.password}\r\n`, insecure: 'false' },
    { domainName: '', domainID: 'default', tenantName: '', tenantID: 'project-1' },
    { domainName: 'Projects', userDomainName: 'Default', tenantName: '', tenantID: 'project-1' },
    { domainName: '', userDomainID: 'default', tenantName: '', tenantID: 'project-1' },
    { ...application, applicationCredentialID: id, username: '' },
    { ...application, applicationCredentialName: name },
  ]) {
    t.same(await driver.list(request('m', {}, { secret })), [], Object.keys(secret).join());
  }
  t.equal(new Set(buckets.taken.filter((bucket) => bucket.endsWith(':nova'))).size, 1);
});

await t.test('a broken Secret names the key, and the environment is no substitute', async (t) => {
  const { cloud, driver, request } = await setUp(t);
  process.env.OS_PASSWORD = cloud.secret.password;
  t.teardown(() => delete process.env.OS_PASSWORD);
  for (const [secret, message] of [
    [{ password: '' }, /exactly one of password and applicationCredentialSecret/],
    [{ applicationCredentialSecret: 'too' }, /exactly one of/],
    [{ password: '', applicationCredentialSecret: 'alone' }, /applicationCredentialID or applicationCredentialName/],
    [{ authURL: '' }, /authURL/],
    [{ authURL: 'file:///keystone' }, /authURL .* not an http/],
    [{ authURL: `${cloud.url}/identity?a=b` }, /authURL .* query/],
    [{ username: ' ' }, /username/],
    [{ tenantName: '' }, /tenantName or tenantID/],
    [{ domainName: '' }, /domainName or domainID/],
    [{ insecure: 'yes' }, /insecure/],
    [{ clientCert: 'pem' }, /clientKey/],
    [{ clientCert: 'pem', clientKey: 'pem' }, /not a pair/],
    [{ caCert: 'ca.crt' }, /caCert/],
  ]) {
    await t.rejects(driver.list(request('m', {}, { secret })), { code: 'InvalidArgument', message });
  }
  t.same(cloud.requests, []);
});

await t.test('machines share one login, renew it when it ends, and do not repeat a wrong password', async (t) => {
  const { cloud, driver, request } = await setUp(t);
  const listFive = (secret) => Promise.all([1, 2, 3, 4, 5].map(() => driver.list(request('m', {}, { secret }))));
  await listFive();
  cloud.expireTokens();
  await listFive();
  t.equal(cloud.sent('logIn').length, 2);
  for (const _ of [1, 2]) await t.rejects(listFive({ password: 'Wr0ng-Pa55-Xy' }), { code: 'Unauthenticated' });
  t.equal(cloud.sent('logIn').length, 3);
});

await t.test("the Secret's certificates are used", async (t) => {
  const [server, client] = [await loopbackCertificate(), await loopbackCertificate()];
  const { driver, request } = await setUp(t, { tls: { ...server, ca: client.cert, requestCert: true } });
  const list = (secret) => driver.list(request('m', {}, { secret }));
  const own = { clientCert: client.cert, clientKey: client.key };
  t.same(await list({ ...own, caCert: server.cert }), []);
  t.same(await list({ ...own, insecure: 'true' }), []);
  await t.rejects(list(own), { code: 'Unavailable', message: /self-signed/ });
  await t.rejects(list({ caCert: server.cert }), { code: 'Unavailable' });
});

await t.test('link-local addresses are refused, however they are written or named', async (t) => {
  // Only text is judged here, and the resolver is a stub: nothing connects.
  const resolve = (address) =>
    new Promise((done) => guardedLookup((_name, _options, answer) => answer(null, [{ address }]))('name', {}, done));
  for (const host of ['169.254.1.1', '0xa9fe0101', '[::ffff:169.254.1.1]', '[fe80::1]']) {
    t.throws(() => parseServiceUrl('authURL', `http://${host}/v3`), /link-local/);
  }
  t.equal(parseServiceUrl('authURL', 'http://192.0.2.1:5000/v3/'), 'http://192.0.2.1:5000/v3');
  t.match(await resolve('169.254.1.1'), { message: /link-local/ });
  t.equal(await resolve('192.0.2.1'), null);
});

await t.test('volume ids', async (t) => {
  const { driver } = await setUp(t);
  const volumes = [
    { cinder: { volumeID: 'a' } },
    { csi: { driver: 'cinder.csi.openstack.org', volumeHandle: 'b' } },
    { nfs: {} },
  ];
  t.same(await driver.volumeIds({ volumes }), ['a', 'b']);
});

await t.test('a broken class is refused by field', async (t) => {
  const fieldsOf = (spec) => openStack.checkClass(spec).problems.map(({ field }) => field);
  for (const [overrides, field] of [
    [{ region: '' }, 'region'],
    [{ keyName: null }, 'keyName'],
    [{ flavorName: undefined, FlavorName: 'medium' }, 'flavorName'],
    [{ imageName: '' }, 'imageName'],
    [{ networkID: '' }, 'networkID'],
    [{ networks: [{ id: 'a' }] }, 'networks'],
    [{ networkID: '', networks: [{ id: 'a', name: 'b' }] }, 'networks[0]'],
    [{ podNetworkCIDRs: null }, 'podNetworkCIDRs'],
    [{ rootDiskSize: -1 }, 'rootDiskSize'],
    [{ tags: { 'kubernetes.io-cluster-a': '1' } }, 'tags'],
    [{ tags: { ...openStackTags(), pool: 1 } }, 'tags.pool'],
  ]) {
    t.same(fieldsOf(openStackSpec('test', overrides)), [`providerSpec.spec.${field}`]);
  }
  t.same(fieldsOf({ ...openStackSpec(), kind: 'Other' }), ['providerSpec.kind']);
  t.same(fieldsOf(undefined), ['providerSpec']);
  t.same(openStack.checkClass(openStackSpec('test', { subnetIDs: null, unknown: 1 })), { problems: [], warnings: [] });
  t.match(openStack.checkClass(openStackSpec('test', { rootDiskType: 'fast' })).warnings, [
    /rootDiskType has no effect/,
  ]);
});

await t.test("upstream's published class passes", { skip: withoutUpstreamData }, async (t) => {
  const { providerSpec } = parse(readFileSync(join(upstreamData, 'manifests/openstack-machine-class.yaml'), 'utf8'));
  t.same(openStack.checkClass(providerSpec).problems, []);
});
