import t from 'tap';
import { azure as descriptor } from '../../../providers/azure/descriptor.ts';
import { aRequest, jumpingTime, recorded } from '../../support/driver-requests.ts';
import { azureKeys, azureSpec, azureTags, refusal, startFakeAzure } from '../../support/fake-azure.ts';
import { finisher, loadDriver, outcomeOf } from '../../support/long-operations.ts';

async function setUp(t, knobs = {}) {
  const time = jumpingTime();
  const azure = await startFakeAzure({ clock: time, vmMs: 30_000, groups: ['shoot', 'next', 'third'], ...knobs });
  t.teardown(() => azure.close());
  const endpoints = { endpoint: new URL(azure.url), 'login-endpoint': new URL(azure.url) };
  const driver = await loadDriver(descriptor, { time, endpoints });
  return { azure, driver, finish: finisher(driver, time), left: () => [...azure.vms(), ...azure.companions()] };
}

const inGroup = (resourceGroup) => aRequest('m', azureSpec('test', { resourceGroup }), { secret: azureKeys });
const unnoted = { providerID: 'azure:///westeurope/m', nodeName: 'm' };
const ours = { location: 'westeurope', tags: azureTags() };

for (const group of ['next', 'mistyped']) {
  await t.test(`a VM is found and deleted, without Resource Graph, once its class names ${group}`, async (t) => {
    const { azure, driver, finish, left } = await setUp(t);
    const vm = await finish('create', inGroup('shoot'));
    t.match(await driver.status(recorded(inGroup(group), vm)), { ...vm, state: 'running' });
    await finish('delete', recorded(inGroup(group), vm));
    t.same([left(), azure.sent('query')], [[], []]);
  });
}

for (const lastKnownState of [undefined, 'made in [redacted]', 'made in ..', 'made in a/b']) {
  await t.test(`the subscription is searched for a VM whose note is ${lastKnownState}`, async (t) => {
    const { azure, driver, finish, left } = await setUp(t);
    azure.add('Vm', 'm', ours);
    azure.add('Nic', 'm-nic', ours);
    const asked = recorded(inGroup('next'), { ...unnoted, lastKnownState });
    t.match(await driver.status(asked), { ...unnoted, state: 'running' });
    await finish('delete', asked);
    t.same(left(), [], 'also the NIC, which did not go with its VM');
    t.equal(azure.sent('query').length, 2, 'the polls of a deletion do not search again');
  });
}

await t.test('a search that fails, or finds two, is no proof that the VM is gone', async (t) => {
  const { azure, finish, left } = await setUp(t);
  azure.add('Vm', 'm', ours);
  azure.add('Vm', 'm', ours, 'third');
  azure.failNext('query', refusal(503, 'ServiceUnavailable'));
  await t.rejects(finish('delete', recorded(inGroup('next'), unnoted)), { code: 'Unavailable' });
  await t.rejects(finish('delete', recorded(inGroup('next'), unnoted)), { code: 'OutOfRange' });
  t.same(left(), ['m', 'm']);
});

const ofOrphan = (asked) => ({
  ...asked,
  machine: { ...asked.machine, metadata: { name: 'm', namespace: 'default' } },
});
const gone = recorded(inGroup('shoot'), unnoted);
for (const [what, kind, name, fields, asked] of [
  ["another cluster's VM", 'Vm', 'm', { tags: azureTags('other') }, gone],
  ["another namespace's VM", 'Vm', 'm', { tags: { ...azureTags(), 'machine.sapcloud.io_namespace': 'x' } }, gone],
  ['a replica in another location', 'Vm', 'm', { location: 'northeurope' }, gone],
  ['a VM with a longer name', 'Vm', 'm-2', {}, gone],
  ['a copy of a disk', 'Disk', 'm-os-disk', {}, gone],
  ['a copy of a noted VM', 'Vm', 'm', {}, recorded(gone, { ...unnoted, lastKnownState: 'made in shoot' })],
  ["an orphan's namesake", 'Vm', 'm', {}, ofOrphan(gone)],
]) {
  await t.test(`${what} stays in its own group`, async (t) => {
    const { azure, finish, left } = await setUp(t);
    azure.add(kind, name, { ...ours, ...fields }, 'third');
    await finish('delete', asked);
    t.same(left(), [name]);
  });
}

await t.test('a VM that was moved to the group that its class now names is deleted there', async (t) => {
  const { azure, finish, left } = await setUp(t);
  azure.add('Vm', 'm', ours, 'next');
  await finish('delete', recorded(inGroup('next'), { ...unnoted, lastKnownState: 'made in shoot' }));
  t.same(left(), []);
});

await t.test('an edit during a create makes no second VM, even after a failed poll', async (t) => {
  const { azure, driver, finish } = await setUp(t);
  const { handle } = await outcomeOf(driver.create(inGroup('shoot')));
  azure.failNext('getVm', refusal(503, 'ServiceUnavailable'));
  t.match(await finish('create', { ...inGroup('next'), handle }), { lastKnownState: 'made in shoot' });
  t.same(azure.vms(), ['m']);
});

for (const [what, companionMs] of [
  ['VM', 0],
  ['NIC', 4000],
]) {
  await t.test(`the ${what} of an unfinished create goes with its machine after an edit`, async (t) => {
    const { driver, finish, left } = await setUp(t, { companionMs });
    await outcomeOf(driver.create(inGroup('shoot')));
    t.not(left().length, 0);
    await finish('delete', inGroup('next'));
    t.same(left(), []);
  });
}

await t.test('a new machine spends no query', async (t) => {
  const { azure, driver } = await setUp(t);
  await t.rejects(driver.status(inGroup('shoot')), { code: 'NotFound' });
  t.same(azure.sent('query'), []);
});
