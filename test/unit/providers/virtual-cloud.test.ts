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

const noGuests = { prepare: () => () => {}, halt: async () => {} };

async function findings(providerSpec, flaws = (_cloud) => ({})) {
  const time = jumpingTime();
  const cloud = new VirtualCloud(time, noGuests);
  const operations = ['traits', 'create', 'initialize', 'status', 'delete', 'list', 'volumeIds'];
  const driver = { ...Object.fromEntries(operations.map((name) => [name, cloud[name].bind(cloud)])), ...flaws(cloud) };
  const all = [];
  await checkContract({ ...aRequest('any', providerSpec), driver, time, runId: 'run' }, (each) => all.push(each));
  const named = (wanted) => all.filter(({ verdict }) => verdict === wanted).map(({ name }) => name);
  return { failed: named('failed'), skipped: named('skipped'), live: cloud.ledger.ofNamespace('default') };
}

t.test('the virtual cloud keeps the contract', async (t) => {
  for (const spec of [{}, { readLag: '90s', createDelay: '1m', needsInitialize: true, nodeNamePrefix: 'ip-' }]) {
    t.same(await findings(spec), { failed: [], skipped: [], live: [] });
  }
});

t.test('the contract checks catch each way of breaking it, and clean up', async (t) => {
  const fail = (code) => () => Promise.reject(new DriverError(code, 'no'));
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
