/** One cluster's trouble does not stop the poll for another. */
import t from 'tap';
import { MachineClasses, MachineDeployments, Machines, Nodes, Secrets } from '../../../kube/kinds/resources.ts';
import { Finalizer } from '../../../kube/kinds/wire-keys.ts';
import { aMachine, aNode } from '../../support/builders.ts';
import { fleetIn, running, withFleet } from '../runtime/scenes.ts';
import { createWorld } from '../world.ts';

const forever = { times: Number.POSITIVE_INFINITY };

async function neighbours(namespaces) {
  const world = createWorld({ events: false, target: 'missing', settings: { namespaces } });
  for (const namespace of ['bad', 'good']) {
    world.addTarget(namespace);
    world.add(...fleetIn(namespace, 2, namespace));
  }
  await world.until(() => running(world).length === 4);
  await world.run({ minutes: 3 });
  return world;
}

async function goodOneIsServed(world) {
  world.setCondition(world.machines('good')[0].metadata.name, 'Ready', 'False', 'good');
  await world.until(() => running(world, 'good').length === 1, { seconds: 65 });
  world.edit(MachineDeployments, 'good/good', { spec: { replicas: 3 } });
  await world.until(() => world.machines('good').length === 3, { seconds: 65 });
}

for (const namespaces of [['bad', 'good'], undefined]) {
  t.test(`a namespace that cannot be listed is marked alone, of ${namespaces ?? 'all'}`, async (t) => {
    const world = await neighbours(namespaces);
    const isBad = ({ system, namespace, kind }) =>
      system === 'control' && (namespace === 'bad' || (!namespace && kind === 'Machine'));
    const outage = world.fail(isBad, { ...forever, status: 403 });
    await goodOneIsServed(world);
    await world.run({ seconds: 65 });
    t.match([world.entry('Poll/bad/-'), world.entry('Poll/-/-')], [{ state: 'failed' }, { state: 'waiting' }]);
    outage.remove();
    await world.run({ minutes: 3 });
    t.same([world.entry('Poll/bad/-'), running(world, 'bad').length], [undefined, 2]);
  });
}

t.test('a target that hangs is marked alone', async (t) => {
  const world = await neighbours(['bad', 'good']);
  world.wire.latency = ({ system }) => (system === 'target-of-bad' ? 200_000 : 0);
  world.fail({ system: 'target-of-bad' }, { ...forever, status: 503 });
  await goodOneIsServed(world);
  await world.run({ minutes: 8 });
  t.match(world.entry('Nodes/bad.target/-'), { reason: 'nodes-unreadable' });
});

t.test('a neighbour whose target is down does not hold up a Node of the same name as one of its own', async (t) => {
  const world = await neighbours(['bad', 'good']);
  const [{ metadata }] = world.machines('good');
  world.targetOf('bad').put({ apiVersion: 'v1', kind: 'Node', plural: 'nodes' }, aNode(metadata.name));
  world.add(aMachine('twin', { metadata: { namespace: 'bad', labels: { node: metadata.name } } }));
  world.fail({ system: 'target-of-bad' }, { ...forever, status: 503 });
  world.delete(Machines, `good/${metadata.name}`);
  t.ok(await world.until(() => !world.get(Machines, `good/${metadata.name}`), { seconds: 70 }));
});

t.test('a Secret is released though its last class went while Redis was lost', async (t) => {
  const world = await withFleet({ events: false });
  world.delete(MachineDeployments, 'web');
  await world.run({ minutes: 5 });
  world.delete(MachineClasses, 'small');
  world.flushRedis();
  await world.run({ minutes: 1 });
  t.same([world.list(MachineClasses), world.get(Secrets, 'cloud').metadata.finalizers ?? []], [[], []]);
});

t.test('an idle cluster with a target of its own costs at most three requests a minute', async (t) => {
  const requestsOf = async (clusters) => {
    const world = createWorld({ target: 'missing', settings: { namespaces: undefined } });
    for (let index = 0; index < clusters; index++) {
      world.addTarget(`n${index}`);
      world.add(...fleetIn(`n${index}`, 1));
    }
    await world.run({ minutes: 5 });
    return (await world.run({ minutes: 30 })).requests.filter(({ system }) => !['redis', 'cloud'].includes(system));
  };
  const perMinute = ((await requestsOf(3)).length - (await requestsOf(2)).length) / 30;
  t.ok(perMinute > 0 && perMinute <= 3, `${perMinute} a minute`);
});

t.test('many targets are polled in turn, which hides neither a changed Secret nor an outage', async (t) => {
  const world = createWorld({ workers: 1, target: 'missing', settings: { namespaces: undefined } });
  for (let index = 100; index <= 200; index++) {
    world.addTarget(`n${index}`);
    world.add(...fleetIn(`n${index}`, 1));
  }
  await world.run({ seconds: 30 });
  const polls = (await world.run({ minutes: 1 })).requests.filter(({ key }) => key.startsWith('Nodes/'));
  const listedAt = (namespace) => polls.find(({ system }) => system === `target-of-${namespace}`).at;
  t.ok(listedAt('n200') - listedAt('n100') >= 2400);
  t.notOk(polls.some(({ kind }) => kind === 'Secret'));

  await world.until(() => world.redis.note('listed-secret/n200.target'));
  world.addTarget('n200', world.addServer('moved'));
  world.wake('Nodes/n200.target/-');
  const { requests } = await world.run({ seconds: 1 });
  const systems = requests
    .filter(({ key, kind }) => key === 'Nodes/n200.target/-' && kind === 'Node')
    .map(({ system }) => system);
  t.same(new Set(systems), new Set(['moved']));

  await world.until(() => world.redis.note('listed-secret/n200.target'));
  await world.until(() => !world.redis.note('listed-secret/n200.target'));
  await world.run({ seconds: 1 });
  const [control, target] = ['-', 'n200'].map((scope) => Number(world.redis.note(`polled/${scope}`)));
  await world.pass('ApiHealth/n200/-');
  t.ok(target > control);
  t.equal(
    world.entry('ApiHealth/n200/-').dueAt,
    control + 65_000,
    "the target's answer does not speak for the control cluster",
  );
});

t.test(
  "namespaces that reach one server, each by its own Secret, spend no request on each other's Nodes",
  async (t) => {
    const world = createWorld({ target: 'missing', settings: { namespaces: undefined } });
    const server = world.addServer('shared');
    for (const namespace of ['a', 'b', 'c']) {
      world.addTarget(namespace, server);
      world.add(...fleetIn(namespace, 2, namespace));
    }
    await world.run({ minutes: 30 });
    world.setCondition(world.machines('a')[0].metadata.name, 'MemoryPressure', 'True', 'a');
    const { requests } = await world.run({ minutes: 30 });
    t.same(
      requests.filter(({ key, kind }) => key.startsWith('Node/') && ['Node', 'Machine'].includes(kind)),
      [],
    );
    t.equal(running(world).length, 6);
  },
);

t.test('a Node that the default target shows too costs no list of Machines', async (t) => {
  const world = createWorld({ settings: { namespaces: undefined } });
  world.addTarget('a', world.target);
  world.add(...fleetIn('a', 2, 'a'));
  await world.run({ minutes: 3 });
  world.setCondition(world.machines('a')[0].metadata.name, 'MemoryPressure', 'True', 'a');
  const { requests } = await world.run({ minutes: 1 });
  const reads = requests.filter(({ key, kind }) => key.startsWith('Node/') && kind === 'Machine');
  t.same([...new Set(reads.map(({ verb }) => verb))], ['get']);
});

t.test("a Machine of another cluster does not hold a Node that has its own Node's name", async (t) => {
  const world = createWorld({ settings: { namespaces: undefined } });
  world.addTarget('a');
  world.add(...fleetIn('a', 1, 'a'), ...fleetIn('default', 0));
  await world.run({ minutes: 3 });
  const { name } = world.machines('a')[0].metadata;
  world.target.put(Nodes, aNode(name, { metadata: { finalizers: [Finalizer.node] } }));
  await world.run({ minutes: 25 });
  t.notOk(world.target.peek(Nodes, { name }).metadata.finalizers?.length);
  t.same(world.targetOf('a').peek(Nodes, { name }).metadata.finalizers, [Finalizer.node]);
});
