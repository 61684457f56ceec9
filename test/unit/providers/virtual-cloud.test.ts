import { setImmediate as turn } from 'node:timers/promises';
import t from 'tap';
import { checkContract } from '../../../providers/contract/run.ts';
import { DriverError } from '../../../providers/errors.ts';
import { VirtualCloud } from '../../../providers/virtual/cloud.ts';
import { Kubelets } from '../../../providers/virtual/kubelets.ts';
import { aRequest, jumpingTime, recorded } from '../../support/driver-requests.ts';

/** A cloud whose time moves only by `advance`, with an API server that only takes Nodes. */
function setUp() {
  let now = 0;
  const sleepers = new Set();
  const time = { now: () => now, sleep: (ms) => new Promise((wake) => sleepers.add({ at: now + ms, wake })) };
  const advance = async (ms) => {
    await turn();
    now += ms;
    for (const sleeper of sleepers) if (sleeper.at <= now && sleepers.delete(sleeper)) sleeper.wake();
    await turn();
  };
  const nodes = [];
  const api = { create: async (_resource, node) => nodes.push(node) };
  const cloud = new VirtualCloud(time, new Kubelets(() => api, time, { warn() {} }));
  return { cloud, advance, nodes, api, vms: cloud.ledger.history };
}

const tags = { 'kubernetes.io/cluster/blue': '1' };
const slow = { inProgress: true, createDelay: '2m', deleteDelay: '1m' };
const noGuests = { prepare: () => () => {}, halt: async () => {} };

async function findings(providerSpec, flaws = (_cloud) => ({})) {
  const time = jumpingTime();
  // Only the suite's own waits move the clock, not a VM that boots in the background.
  const cloud = new VirtualCloud(providerSpec.inProgress ? { ...time, sleep: async () => {} } : time, noGuests);
  const operations = ['traits', 'create', 'initialize', 'status', 'delete', 'list', 'volumeIds'];
  const driver = { ...Object.fromEntries(operations.map((name) => [name, cloud[name].bind(cloud)])), ...flaws(cloud) };
  const all = [];
  await checkContract({ ...aRequest('any', providerSpec), driver, time, runId: 'run' }, (each) => all.push(each));
  const named = (wanted) => all.filter(({ verdict }) => verdict === wanted).map(({ name }) => name);
  return { failed: named('failed'), skipped: named('skipped'), live: cloud.ledger.ofNamespace('default') };
}

t.test('the virtual cloud keeps the contract', async (t) => {
  for (const spec of [{}, { readLag: '90s', createDelay: '1m', needsInitialize: true, nodeNamePrefix: 'ip-' }]) {
    t.match(await findings({ ...spec, tags }), { failed: { length: 0 }, skipped: { length: 1 }, live: { length: 0 } });
  }
  t.same(await findings({ ...slow, tags }), { failed: [], skipped: [], live: [] });
});

t.test('the contract checks catch each way of breaking it, and clean up', async (t) => {
  const fail = (code) => () => Promise.reject(new DriverError(code, 'no'));
  const withoutTags = (request) => ({ ...request, machineClass: { ...request.machineClass, providerSpec: {} } });
  const inDefault = (request) => ({
    ...request,
    machine: { ...request.machine, metadata: { ...request.machine.metadata, namespace: 'default' } },
  });
  for (const [expected, spec, flaws] of [
    [/^traits/, {}, () => ({ traits: fail('Unimplemented') })],
    [/^status says NotFound/, {}, () => ({ status: fail('Internal') })],
    [/^create gives/, { loseCreateReply: true }],
    [
      /same token/,
      { idempotent: false },
      () => ({ traits: async () => ({ idempotentCreate: true, callDeadlineMs: 1000, readLagMs: 0 }) }),
    ],
    [
      /^status finds/,
      { readLag: '1m' },
      () => ({ traits: async () => ({ idempotentCreate: true, callDeadlineMs: 1000, readLagMs: 0 }) }),
    ],
    [
      /^list shows/,
      {},
      (cloud) => ({
        list: async (request) => (await cloud.list(request)).map((vm) => ({ ...vm, namespace: undefined })),
      }),
    ],
    [/^status no longer/, { needsInitialize: true }, () => ({ initialize: fail('Unimplemented') })],
    [/new token/, { idempotent: false }],
    [/^another namespace/, {}, (cloud) => ({ delete: (request) => cloud.delete(inDefault(request)) })],
    [
      /no provider id/,
      {},
      (cloud) => ({ delete: async (request) => (request.machine.spec.providerID ? cloud.delete(request) : {}) }),
    ],
    [/ownership tags/, { tags }, (cloud) => ({ delete: (request) => cloud.delete(withoutTags(request)) })],
    [
      /handles are lost/,
      slow,
      (cloud) => ({
        create(request) {
          const { name, namespace } = request.machine.metadata;
          const [begun] = cloud.ledger.ofMachine(namespace, name);
          if (!request.handle && begun && name.endsWith('third'))
            cloud.plant({ ...begun, providerID: `twin-${cloud.ledger.history.length}` });
          return cloud.create(request);
        },
      }),
    ],
    [/^volume ids/, {}, () => ({ volumeIds: async () => ['foreign'] })],
  ]) {
    const { failed, live } = await findings(spec, flaws);
    t.match(failed[0], expected);
    t.same(live, []);
  }
  t.match((await findings({ deleteError: 'Internal' })).failed.at(-1), /^every VM of this check is deleted/);
  const minimal = Object.fromEntries(
    ['initialize', 'status', 'list', 'volumeIds'].map((name) => [name, fail('Unimplemented')]),
  );
  t.has(
    await findings({}, () => minimal),
    { failed: { length: 0 }, live: { length: 0 } },
    'optional operations may be left out',
  );
});

t.test('a VM is made, shown and joined after its delays', async (t) => {
  const { cloud, advance, nodes, vms } = setUp();
  const request = aRequest('web-1', {
    createDelay: '10s',
    joinDelay: '5s',
    readLag: '1m',
    nodeNamePrefix: 'ip-',
    image: 'a',
  });
  const calls = [cloud.create(request), cloud.create(request)];
  await advance(9999);
  t.equal(vms.length, 0);
  await advance(1);
  const [vm, again] = await Promise.all(calls);
  t.same([again, vms.length, nodes.length], [vm, 1, 0]);
  await advance(5000);
  t.match(nodes, [
    {
      metadata: { name: 'ip-web-1' },
      spec: { providerID: vm.providerID },
      status: { conditions: [{ status: 'True' }] },
    },
  ]);
  await t.rejects(cloud.status(recorded(request, vm)), { code: 'NotFound' });
  t.same(await cloud.list(request), []);
  await advance(55_000);
  t.has(await cloud.status(request), vm);

  void cloud.create(aRequest('web-2', { createDelay: '10s', showEarly: true }));
  t.match(await cloud.status(aRequest('web-2', {})), { nodeName: 'web-2' }, 'showEarly shows it before create answers');
});

t.test('a long operation answers "in progress" until it ends, and holds no call', async (t) => {
  const { cloud, advance, nodes, vms } = setUp();
  const request = aRequest('web-1', { ...slow, idempotent: false });
  t.has(await cloud.traits(request), { callDeadlineMs: 4000 });
  const { handle } = await t.rejects(cloud.create(request), { name: 'InProgress', waitMs: 10_000 });
  await advance(119_000);
  await t.rejects(cloud.create({ ...request, handle }), { name: 'InProgress', waitMs: 1000 });
  t.same(nodes, []);
  await advance(1000);
  await advance(0);
  const vm = await cloud.create({ ...request, handle });
  t.same([vms.length, nodes.length], [1, 1]);
  await t.rejects(cloud.delete(recorded(request, vm)), { name: 'InProgress' });
  await advance(60_000);
  await cloud.delete(recorded(request, vm));
  t.equal(vms[0].deletedAt, 180_000);

  const doomed = aRequest('web-2', { ...slow, createError: 'ResourceExhausted' });
  const begun = await t.rejects(cloud.create(doomed), { name: 'InProgress' });
  await advance(120_000);
  await t.rejects(cloud.create({ ...doomed, handle: begun.handle }), { code: 'ResourceExhausted' });
});

t.test('status tells a running, a stopped and a terminated VM apart, and the last is never adopted', async (t) => {
  const { cloud, vms } = setUp();
  const request = aRequest('web-1', {});
  const known = recorded(request, await cloud.create(request));
  t.has(await cloud.status(known), { state: 'running', machineName: 'web-1' });
  cloud.stop(vms[0]);
  t.has(await cloud.status(known), { state: 'stopped' });
  await cloud.terminate(vms[0]);
  t.has(await cloud.status(known), { state: 'gone' });
  await t.rejects(cloud.status(request), { code: 'NotFound' });
  t.same(await cloud.list(request), []);
  const next = await cloud.create({ ...request, token: 'another' });
  await cloud.delete(known);
  t.has(await cloud.status(request), { providerID: next.providerID }, 'its deletion spares a successor');
});

t.test('without idempotency each call makes a VM, and a delete by id takes only that one', async (t) => {
  const { cloud, vms } = setUp();
  const request = aRequest('web-1', { idempotent: false });
  const [one, two] = [await cloud.create(request), await cloud.create(request)];
  await t.rejects(cloud.status(request), { code: 'OutOfRange' });
  await cloud.delete(recorded(request, one));
  t.same(
    vms.map(({ deletedAt }) => deletedAt),
    [0, undefined],
  );
  t.has(await cloud.status(request), two);
});

t.test('a Node registers only while its VM lives', async (t) => {
  const { cloud, advance, nodes, api, vms } = setUp();
  for (const request of [aRequest('late', { joinDelay: '1s' }), aRequest('last-moment', { joinOnDelete: true })]) {
    await cloud.create(request);
    await cloud.delete(request);
  }
  await cloud.create(aRequest('never', { neverJoin: true }));
  await advance(5000);
  t.same(
    nodes.map(({ metadata }) => metadata.name),
    ['last-moment'],
  );

  let answer;
  api.create = () => new Promise((resolve) => (answer = resolve));
  const request = aRequest('in-flight', {});
  await cloud.create(request);
  await advance(0);
  const deletion = cloud.delete(request);
  await advance(0);
  t.equal(vms.at(-1).deletedAt, undefined, 'a delete waits for a registration in flight');
  answer();
  await deletion;
  await t.rejects(cloud.create(request), { code: 'FailedPrecondition' }, 'a spent token makes no new VM');
});

t.test('a failed create can leave a disk, which delete removes', async (t) => {
  const { cloud, vms } = setUp();
  const request = aRequest('web-1', { createError: 'ResourceExhausted', leaveDisk: true });
  await t.rejects(cloud.create(request), { code: 'ResourceExhausted' });
  t.same([[...cloud.disks], vms], [['default/web-1'], []]);
  await cloud.delete(request);
  t.equal(cloud.disks.size, 0);
});

t.test('a bad knob stops creation, by name, but not deletion', async (t) => {
  const { cloud, vms } = setUp();
  await cloud.create(aRequest('web-1', {}));
  for (const spec of [{ createDelay: 'soon' }, { readLag: '-1s' }, { joinDelay: '9999h' }, { createError: 'Oops' }]) {
    await t.rejects(cloud.create(aRequest('web-2', spec)), { code: 'InvalidArgument', message: Object.keys(spec)[0] });
  }
  await cloud.delete(aRequest('web-1', { createDelay: 5 }));
  t.equal(vms[0].deletedAt, 0);
});
