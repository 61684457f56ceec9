/** What the OpenStack driver must do on the real services and on their fake alike, so that the fake cannot drift. */
import { openStack } from '../../providers/openstack/descriptor.ts';
import { aRequest, recorded } from '../support/driver-requests.ts';
import { openStackSpec, openStackTags, withCompanions } from '../support/fake-openstack.ts';
import { contractFindings, finisher, loadDriver, outcomeOf } from '../support/long-operations.ts';
import { logIn } from '../support/openstack-client.ts';

/** `cloud` has a `secret`, an `imageId` and `networks`. */
export async function runScenarios(t, cloud, time, readLagMs) {
  const driver = await loadDriver(openStack, { time, readLagMs });
  const finish = finisher(driver, time);
  const call = await logIn(cloud.secret);
  const request = (name, overrides = {}, { secret, ...options } = {}) =>
    aRequest(name, openStackSpec('test', overrides, cloud), { ...options, secret: { ...cloud.secret, ...secret } });
  const companions = withCompanions(cloud);
  const idOf = ({ providerID }) => providerID.split('/').at(-1);
  const portsOf = async (filter) => (await call('network', `GET /v2.0/ports?${filter}`)).ports;
  const volumesOf = async (name) => (await call('volumev3', `GET /volumes/detail?name=${name}`)).volumes;
  const serversOf = async (name) => (await call('compute', `GET /servers/detail?name=^${name}$`)).servers;
  const leftOf = async (name) => [await serversOf(name), await portsOf(`name=${name}`), await volumesOf(name)].flat();

  async function until(isSo) {
    for (let tries = 0; !(await isSo()); tries++) {
      if (tries > 120) throw new Error(`never came true: ${isSo}`);
      await time.sleep(1000);
    }
  }

  /** As upstream, or a person, makes one. */
  async function addServer(name, metadata) {
    const { flavors } = await call('compute', 'GET /flavors');
    const flavorRef = flavors.find((flavor) => flavor.name !== 'enormous').id;
    const networks = [{ uuid: cloud.networks.nodes.id }];
    const fields = { name, metadata, flavorRef, imageRef: cloud.imageId, networks };
    const { server } = await call('compute', 'POST /servers', { server: fields });
    await until(async () => (await serversOf(name)).some(({ id, status }) => id === server.id && status === 'ACTIVE'));
    return { providerID: `openstack:///RegionOne/${server.id}`, nodeName: name };
  }

  await t.test('the driver keeps the contract', async (t) => {
    const { failed, skipped } = await contractFindings(driver, request('any', companions), time);
    t.same(failed, []);
    t.same(skipped, ['create with the same token gives the same VM: create is not said to be idempotent']);
    t.same(
      [(await portsOf('')).filter(({ name }) => name), (await call('volumev3', 'GET /volumes/detail')).volumes],
      [[], []],
    );
  });

  await t.test(
    'a server gets its port and typed volume, lets pods through, can stop, and leaves nothing',
    async (t) => {
      const asked = request('whole', { ...companions, podNetworkCidr: '10.1.0.0/16' });
      const vm = await finish('create', asked);
      const [port, ...morePorts] = await portsOf(`device_id=${idOf(vm)}`);
      t.same(morePorts, []);
      t.same(vm, {
        providerID: `openstack:///RegionOne/${(await serversOf('whole'))[0].id}`,
        nodeName: 'whole',
        addresses: [{ type: 'InternalIP', address: port.fixed_ips[0].ip_address }],
      });
      t.same([port.name, port.tags.toSorted()], ['whole', Object.keys(openStackTags())]);
      t.same(port.allowed_address_pairs.map(({ ip_address }) => ip_address).sort(), ['10.1.0.0/16', '100.96.0.0/11']);
      t.match(await volumesOf('whole'), [
        { status: 'in-use', volume_type: 'fast', size: 1, metadata: openStackTags() },
      ]);

      await call('compute', `POST /servers/${idOf(vm)}/action`, { 'os-stop': null });
      await until(async () => (await serversOf('whole'))[0].status === 'SHUTOFF');
      t.match(await driver.status(recorded(asked, vm)), { state: 'stopped', machineName: 'whole' });
      await finish('delete', recorded(request('whole', { flavorName: 7 }), vm));
      t.same(await leftOf('whole'), [], 'even once the class is broken, and names no port or volume');
    },
  );

  await t.test('of several networks, only the pod network lets pods through', async (t) => {
    const networks = [{ name: 'nodes', podNetwork: true }, { id: cloud.networks.storage.id }];
    const asked = request('two', { networkID: null, networks, imageID: cloud.imageId, rootDiskSize: 1 });
    const vm = await finish('create', asked);
    const pairs = (await portsOf(`device_id=${idOf(vm)}`)).map((port) => [
      port.network_id,
      port.allowed_address_pairs.length,
    ]);
    t.same(Object.fromEntries(pairs), { [cloud.networks.nodes.id]: 1, [cloud.networks.storage.id]: 0 });
    t.equal(vm.addresses, undefined);
    await finish('delete', asked);
  });

  await t.test(
    'a server that finds no host is reported and removed, and its port and volume go with the machine',
    async (t) => {
      const asked = request('homeless', { ...companions, flavorName: 'enormous' });
      await t.rejects(finish('create', asked), {
        code: 'ResourceExhausted',
        message: /No valid host was found/,
        inDoubt: false,
      });
      await until(async () => (await serversOf('homeless')).length === 0);
      t.equal((await leftOf('homeless')).length, 2);
      await finish('delete', asked);
      t.same(await leftOf('homeless'), []);
    },
  );

  await t.test("upstream's server is adopted, its twin is deleted by id, and look-alikes are left alone", async (t) => {
    const first = await addServer('old-1', openStackTags());
    await time.sleep(1000);
    const twin = await addServer('old-1', openStackTags());
    const stranger = await addServer('old-1', openStackTags('another'));
    const longer = await addServer('old-10', openStackTags());
    const asked = request('old-1');
    t.match(await driver.status(asked), { providerID: first.providerID, uninitialized: true });
    const [{ id: portId }] = await portsOf(`device_id=${idOf(first)}`);
    await call('network', `PUT /v2.0/ports/${portId}`, {
      port: { allowed_address_pairs: [{ ip_address: '10.9.0.1' }] },
    });
    await driver.initialize(recorded(asked, first));
    t.equal(
      (await portsOf(`device_id=${idOf(first)}`))[0].allowed_address_pairs.length,
      2,
      'a pair that was there stays',
    );
    t.match(await driver.status(asked), { uninitialized: false });

    const listed = async () => (await driver.list(asked)).map(({ providerID }) => providerID).sort();
    t.same(await listed(), [first, twin, longer].map(({ providerID }) => providerID).sort());
    await finish('delete', recorded(asked, twin));
    await t.rejects(finish('delete', recorded(asked, stranger)), {
      code: 'FailedPrecondition',
      message: /cluster-test/,
    });
    t.same(await listed(), [first, longer].map(({ providerID }) => providerID).sort());
    await finish('delete', asked);
    t.same([await listed(), (await serversOf('old-1')).map(({ id }) => id)], [[longer.providerID], [idOf(stranger)]]);
    await t.rejects(driver.status(recorded(asked, first)), { code: 'NotFound' });
  });

  for (const [what, overrides] of Object.entries({
    port: { subnetIDs: companions.subnetIDs },
    volume: { rootDiskSize: 1, rootDiskType: 'fast' },
  })) {
    await t.test(`the orphan sweep, which deletes only what is listed, gets a server's ${what} too`, async (t) => {
      const asked = request('orphan', overrides);
      await finish('create', asked);
      const swept = until(async () => {
        const listed = (await driver.list(asked)).filter(({ machineName }) => machineName === 'orphan');
        for (const vm of listed) await outcomeOf(driver.delete(recorded(asked, vm)));
        return (await leftOf('orphan')).length === 0;
      });
      await t.resolves(swept);
    });
  }

  await t.test('a port or volume that merely has the name stays', async (t) => {
    await call('network', 'POST /v2.0/ports', { port: { name: 'namesake', network_id: cloud.networks.nodes.id } });
    await call('volumev3', 'POST /volumes', { volume: { name: 'namesake', size: 1 } });
    await finish('delete', request('namesake', companions));
    t.equal((await leftOf('namesake')).length, 2);
  });

  for (const [what, overrides, secret, code, message] of [
    ['a wrong password', {}, { password: 'Wr0ng-Pa55-Xy' }, 'Unauthenticated', /Authentication failed/],
    ['an unknown flavor', { flavorName: 'none' }, {}, 'ResourceExhausted', /error resolving flavor/],
    ['an unknown image', { imageName: 'none' }, {}, 'NotFound', /no image named none/],
    ['an unknown key pair', { keyName: 'none' }, {}, 'InvalidArgument', /Invalid key_name/],
    ['an unknown subnet', { subnetID: cloud.imageId }, {}, 'NotFound', /SubnetNotFound/],
    ['an unknown region', { region: 'Nowhere' }, {}, 'InvalidArgument', /no public Nova in the region Nowhere/],
    [
      'a volume past the quota',
      { rootDiskSize: 5000, rootDiskType: 'fast' },
      {},
      'ResourceExhausted',
      /Quota exceeded/,
    ],
  ]) {
    await t.test(`${what} is ${code}`, async (t) => {
      t.match(await outcomeOf(finish('create', request('refused', overrides, { secret }))), {
        code,
        message,
        inDoubt: false,
      });
      t.same(await leftOf('refused'), []);
    });
  }
  return { driver, finish, request };
}
