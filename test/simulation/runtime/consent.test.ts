/** Nothing is changed in a namespace that is not active, and work goes on where it left off. */
import t from 'tap';
import { minute } from '../../../kube/kinds/duration.ts';
import {
  Deployments,
  MachineClasses,
  MachineDeployments,
  MachineSets,
  Machines,
  Namespaces,
  Nodes,
  Secrets,
} from '../../../kube/kinds/resources.ts';
import { Finalizer } from '../../../kube/kinds/wire-keys.ts';
import { keyOf } from '../../../kube/rules/key.ts';
import {
  aNamespace,
  aNode,
  anUpstreamDeployment,
  anUpstreamLease,
  aPlaceholder,
  aPod,
} from '../../support/builders.ts';
import { isAboutConsent } from '../world/wire.ts';
import { createWorld } from '../world.ts';
import {
  annotate,
  annotation,
  changes,
  fleetIn,
  passesOver,
  running,
  scalePlaceholder,
  stateOf,
  withFleet,
} from './scenes.ts';

const forever = { status: 403, times: Number.POSITIVE_INFINITY };
const scale = (world, replicas) => world.edit(MachineDeployments, 'web', { spec: { replicas } });
const withPlaceholder = (options = {}, replicas = 3) => withFleet({ ...options, objects: [aPlaceholder()] }, replicas);

const stops = {
  stopped: (world) => [scalePlaceholder(world, 0), () => scalePlaceholder(world, 1)][1],
  paused: (world) => [annotate(world, 'paused', ''), () => annotate(world, 'paused', undefined)][1],
  upstream(world) {
    const relabel = (name) =>
      world.edit(Deployments, 'machine-controller-manager', {
        spec: { template: { metadata: { labels: { 'app.kubernetes.io/name': name } } } },
      });
    relabel(undefined);
    return () => relabel('millwright-placeholder');
  },
  unknown(world) {
    const trap = world.fail({ kind: 'Deployment' }, forever);
    return () => trap.remove();
  },
};

for (const [state, stop] of Object.entries(stops)) {
  for (const events of [true, false]) {
    t.test(
      `while ${state}, ${events ? 'with' : 'without'} events, nothing changes, even if Redis is lost`,
      async (t) => {
        const world = await withPlaceholder({ events });
        const resume = stop(world);
        await world.run({ seconds: 3 });
        const [ill, deleted] = world.machines();
        world.setCondition(ill.metadata.name, 'Ready', 'False');
        world.delete(Machines, deleted);
        scale(world, 5);
        t.same(changes(await world.run({ minutes: 30 })), []);
        world.flushRedis();
        t.same(changes(await world.run({ hours: 3 })), []);
        t.equal(stateOf(world), state);

        resume();
        const isPrompt = events && state !== 'unknown';
        await world.until(() => world.cloud.vms.length === 6, { seconds: isPrompt ? 5 : 80 });
        await world.run({ minutes: 9 });
        t.equal(
          world.get(Machines, ill)?.status.currentStatus.phase,
          'Unknown',
          'the ill machine gets a whole timeout',
        );
        await world.until(() => running(world).length === 5, { minutes: 10 });
      },
    );
  }

  t.test(`a drain that was ${state} for longer than its timeout is not forced`, async (t) => {
    const world = await withPlaceholder();
    const [{ metadata }] = world.machines();
    world.add(aPod('guarded', { spec: { nodeName: metadata.name } }));
    world.fail({ verb: 'evict' }, { status: 429, causes: [{ reason: 'DisruptionBudget' }], times: Infinity });
    world.delete(Machines, metadata.name);
    await world.run({ minutes: 1 });
    const resume = stop(world);
    await world.run({ hours: 3 });
    resume();
    await world.run({ minutes: 20 });
    t.same(world.sent({ verb: 'delete', kind: 'Pod' }), []);
    t.ok(world.get(Machines, metadata.name));
  });
}

t.test('on becoming active, every object gets a pass', async (t) => {
  const world = await withPlaceholder();
  scalePlaceholder(world, 0);
  await world.run({ minutes: 5 });
  scalePlaceholder(world, 1);
  const { requests } = await world.run({ seconds: 5 });
  t.equal(new Set(passesOver(requests, 'Machine').map(({ key }) => key)).size, 3);
});

t.test('a short outage restarts no timeout', async (t) => {
  const world = await withPlaceholder();
  const since = annotation(world, 'active');
  const outage = world.fail({ kind: 'Deployment' }, forever);
  scale(world, 4);
  await world.run({ seconds: 25 });
  t.equal(stateOf(world), 'unknown');
  outage.remove();
  await world.run({ minutes: 3 });
  t.same([stateOf(world), annotation(world, 'active'), running(world).length], ['active', since, 4]);
});

for (const [what, lastRead, act] of [
  ['a Machine', { verb: 'list', kind: 'Machine', key: /^MachineSet/ }, { verb: 'delete', kind: 'Machine' }],
  ['a pod', { verb: 'list', kind: 'Pod' }, { verb: 'evict' }],
  ['a VM', { verb: 'list', kind: 'Pod' }, { verb: 'delete', kind: 'VM' }],
]) {
  t.test(`a stop just before the read that would lead to deleting ${what} prevents it`, async (t) => {
    const world = await withPlaceholder({}, 1);
    if (what === 'a pod') world.add(aPod('app', { spec: { nodeName: world.machines()[0].metadata.name } }));
    const { key = /./, ...call } = lastRead;
    const isIt = (request) => request.verb === call.verb && request.kind === call.kind && key.test(request.key);
    const trap = world.before(isIt, () => scalePlaceholder(world, 0));
    scale(world, 0);
    await world.run({ minutes: 5 });
    t.same([trap.hits, world.sent(act)], [1, []]);
    scalePlaceholder(world, 1);
    await world.until(() => world.cloud.liveVms.length === 0, { seconds: 40 });
  });
}

t.test("upstream's Deployment keeps us out, whatever its replicas and however old its Lease", async (t) => {
  const world = createWorld();
  world.add(anUpstreamDeployment({ spec: { replicas: 0 } }), anUpstreamLease(0), ...fleetIn('default', 1));
  t.same((await world.run({ hours: 1 })).writes, []);
  world.delete(Deployments, 'machine-controller-manager');
  t.same((await world.run({ hours: 1 })).writes, []);
  t.equal(stateOf(world), 'stopped');
});

for (const [takeOverDelay, seconds] of [
  [2 * minute, 120],
  [0, 15],
]) {
  t.test(`with a delay of ${takeOverDelay} ms, work begins ${seconds} s after upstream's last renewal`, async (t) => {
    const world = createWorld({ settings: { takeOverDelay } });
    world.add(aPlaceholder(), anUpstreamLease(world.now()), ...fleetIn('default', 1));
    t.same((await world.run({ seconds: seconds - 1 })).writes, []);
    t.match(world.entry('MachineDeployment/default/web'), { reason: 'upstream-lease' });
    await world.until(() => running(world).length === 1, { seconds: 5 });
  });
}

t.test('a pause that is only in Redis holds, and is copied to where it outlives Redis', async (t) => {
  let isInRedis = false;
  const world = await withFleet({ tamper: (services) => ({ ...services, isPaused: async () => isInRedis }) });
  isInRedis = true;
  scale(world, 0);
  t.same(changes(await world.run({ minutes: 2 })), []);
  isInRedis = false;
  world.flushRedis();
  t.same(changes(await world.run({ minutes: 20 })), []);
  annotate(world, 'paused', undefined);
  await world.until(() => world.cloud.liveVms.length === 0, { seconds: 10 });
});

t.test('deleting an active Namespace deletes its VMs, though the placeholder goes first', async (t) => {
  const world = await withPlaceholder();
  world.deleteNamespace('default');
  await world.until(() => !world.get(Namespaces, 'default'), { minutes: 3 });
  t.same([world.cloud.liveVms, world.nodes()], [[], []]);
});

for (const state of ['stopped', 'upstream']) {
  t.test(`deleting a Namespace that is ${state} is no consent, and it goes once its Machines have`, async (t) => {
    const world = await withPlaceholder();
    stops[state](world);
    await world.run({ seconds: 5 });
    world.deleteNamespace('default');
    t.same(changes(await world.run({ hours: 1 })), []);
    for (const machine of world.machines()) world.edit(Machines, machine, { metadata: { finalizers: [] } });
    await world.until(() => !world.get(Namespaces, 'default'), { minutes: 2 });
    t.same([world.list(Secrets, 'default'), world.list(MachineClasses)], [[], []]);
    await world.run({ hours: 1 });
    t.same([world.cloud.liveVms.length, world.nodes().length], [3, 3]);
  });
}

t.test('a hibernated cluster is not probed, listed or swept', async (t) => {
  const world = await withPlaceholder({ target: 'separate' });
  scale(world, 0);
  await world.run({ minutes: 2 });
  scalePlaceholder(world, 0);
  await world.run({ minutes: 20 });
  const { requests } = await world.run({ hours: 1 });
  t.same([...new Set(requests.filter(({ system }) => system !== 'redis').map(({ key }) => key))], ['Poll/-/-']);
});

t.test('an unclaimed Node waits for every namespace with its target, and for no other', async (t) => {
  const world = createWorld({ settings: { namespaces: ['default', 'sharer', 'other'] } });
  world.addTarget('other');
  world.add(...fleetIn('default', 1), aNamespace('sharer'), aNamespace('other'));
  world.add(aNode('stray', { metadata: { finalizers: [Finalizer.node] } }));
  for (const namespace of ['sharer', 'other']) annotate(world, 'paused', 'moving', namespace);
  await world.run({ hours: 1 });
  t.same(world.get(Nodes, 'stray').metadata.finalizers, [Finalizer.node]);
  annotate(world, 'paused', undefined, 'sharer');
  world.fail(
    ({ namespace, kind }) => kind !== 'Secret' && (namespace === 'other' || (!namespace && kind === 'Machine')),
    forever,
  );
  await world.run({ minutes: 3 });
  t.same(world.get(Nodes, 'stray').metadata.finalizers ?? [], []);
});

t.test('under --gardener, a shoot that has not opted in is left off the schedule', async (t) => {
  const world = createWorld({ settings: { namespaces: undefined, gardener: { alsoServed: [] } } });
  const labels = { 'gardener.cloud/role': 'shoot' };
  world.add(aNamespace('default', { metadata: { labels } }), aPlaceholder(), ...fleetIn('default', 1));
  t.same((await world.run({ minutes: 10 })).writes, []);
  t.same(
    [...world.redis.data.entries.keys()].filter((key) => key.includes('default')),
    [],
  );
  world.edit(Namespaces, 'default', { metadata: { labels: { 'extensions.gardener.cloud/millwright': 'true' } } });
  await world.until(() => running(world).length === 1, { seconds: 5 });
});

t.test('consent costs an idle pool no request for each cluster', async (t) => {
  const costOf = async (clusters) => {
    const world = createWorld({ settings: { namespaces: undefined } });
    for (let index = 0; index < clusters; index++) world.add(...fleetIn(`n${index}`, 1, `web${index}`));
    await world.run({ minutes: 5 });
    return (await world.run({ minutes: 30 })).requests.filter(isAboutConsent).length;
  };
  t.equal(await costOf(8), await costOf(2));
});

t.test('a periodic job that a stop cuts short runs again once the stop is over', async (t) => {
  const world = await withPlaceholder({ workers: 1 });
  scalePlaceholder(world, 0);
  await world.run({ minutes: 20 });
  world.edit(Secrets, 'cloud', { metadata: { finalizers: [] } });
  await world.pass('Secrets/default/-');
  scalePlaceholder(world, 1);
  const trap = world.after({ key: 'Secrets/default/-', verb: 'get', kind: 'Secret', name: 'cloud' }, () => {
    scalePlaceholder(world, 0);
    world.clock.after(5000, () => scalePlaceholder(world, 1));
  });
  world.freeze({ key: 'Secrets/default/-', verb: 'get', kind: 'Secret', name: 'cloud' }, { seconds: 3 });
  await world.run({ minutes: 2 });
  t.same([trap.hits, world.get(Secrets, 'cloud').metadata.finalizers], [1, [Finalizer.secret]]);
});

t.test('a finalizer that is taken off just after a stop stays off, so a move cordons no Node', async (t) => {
  const world = await withPlaceholder({ events: false }, 1);
  const [machine] = world.machines();
  const look = () => world.pass(`Machine/default/${machine.metadata.name}`);
  await look();
  scalePlaceholder(world, 0);
  world.edit(Machines, machine, { metadata: { finalizers: [] } });
  await look();
  world.delete(Machines, machine);
  await look();
  await world.run({ seconds: 10 });
  t.same([world.machines(), world.nodes()[0].spec.unschedulable, world.cloud.liveVms.length], [[], undefined, 1]);
});

t.test('what is removed right after a stop is not replaced on an older reading of consent', async (t) => {
  for (const [resource, ownerKey] of [
    [Machines, (world) => keyOf(world.list(MachineSets)[0])],
    [MachineSets, () => 'MachineDeployment/default/web'],
  ]) {
    const world = await withPlaceholder({ events: false, workers: 1 });
    const key = ownerKey(world);
    await world.run({ seconds: 5 });
    await world.pass(key);
    scalePlaceholder(world, 0);
    for (const { metadata } of world.list(resource)) {
      world.edit(resource, metadata.name, (draft) => Object.assign(draft.metadata, { finalizers: undefined }));
      world.delete(resource, metadata.name);
    }
    t.match(await world.pass(key), { reason: 'stopped' });
    t.same(world.list(resource), [], resource.kind);
  }
});

t.test('nor is a machine replaced that its set had not yet noted', async (t) => {
  const world = await withPlaceholder({ events: false, workers: 1 }, 1);
  const [set] = world.list(MachineSets);
  await world.run({ seconds: 5 });
  await world.pass(keyOf(set));
  // As a worker leaves it that dies right after its create.
  world.redis.setNote(`roster/${set.metadata.uid}`, '', minute);
  scalePlaceholder(world, 0);
  const [{ metadata }] = world.machines();
  world.edit(Machines, metadata.name, (draft) => Object.assign(draft.metadata, { finalizers: undefined }));
  world.delete(Machines, metadata.name);
  t.match(await world.pass(keyOf(set)), { reason: 'stopped' });
  t.same(world.machines(), []);
});
