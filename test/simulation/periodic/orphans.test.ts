/** That a VM's Machine is missing is not enough to delete it, or its Node. */
import t from 'tap';
import {
  MachineClasses,
  MachineDeployments,
  MachineSets,
  Machines,
  Nodes,
  Secrets,
} from '../../../kube/kinds/resources.ts';
import { Annotation, Finalizer } from '../../../kube/kinds/wire-keys.ts';
import { sparedVmsNote } from '../../../kube/rules/cluster-status.ts';
import { aMachineClass, aNamespace, aNode, anExtension, aPlaceholder, aSecret } from '../../support/builders.ts';
import { fleetIn, withFleet } from '../runtime/scenes.ts';
import { createWorld } from '../world.ts';

const sweep = 'OrphanVms/default/-';
const deleted = (world) => world.sent({ verb: 'delete', kind: 'VM' }).map(({ name }) => name);
const spared = (world) => JSON.parse(world.redis.note(sparedVmsNote('default')) ?? '[]').map(({ reason }) => reason);
const plant = (world, count, options = { namespace: 'default' }, prefix = 'stray') =>
  Array.from({ length: count }, (_, index) => world.cloud.plantForeign(`${prefix}-${index}`, options));

function strip(world, ...resources) {
  for (const resource of resources) {
    for (const object of world.list(resource)) {
      world.edit(resource, object, { metadata: { finalizers: [] } });
      world.delete(resource, object);
    }
  }
}

t.test('a stray goes at the second sweep, which the first books, and a lost record counts anew', async (t) => {
  const world = await withFleet();
  plant(world, 1);
  await world.pass(sweep);
  await world.run({ seconds: 110 });
  world.flushRedis();
  await world.run({ seconds: 110 });
  t.same(deleted(world), []);
  await world.run({ seconds: 20 });
  t.same(deleted(world), ['stray-0']);
});

t.test('a duplicate goes at once, unless its Node is Ready', async (t) => {
  const world = await withFleet();
  const [a, b] = world.machines().map(({ metadata }) => metadata.name);
  world.cloud.plantForeign(a, { namespace: 'default' });
  const twin = world.cloud.plant({ providerID: 'virtual:///twin', namespace: 'default', machine: b, nodeName: 'twin' });
  world.kubelets.boot(twin, world.target);
  await world.run({ seconds: 1 });
  await world.pass(sweep);
  t.same([deleted(world), spared(world)], [[a], ['node-ready']]);
});

t.test('ids in another letter case are the same VMs', async (t) => {
  const world = await withFleet({}, 5);
  world.cloud.listsInUpperCase = true;
  await world.run({ hours: 1 });
  t.same([deleted(world), spared(world)], [[], []]);
});

t.test("the only VM under a Machine's name stays, though the Machine names another", async (t) => {
  const world = await withFleet({ target: 'none' }, 0);
  world.edit(MachineDeployments, 'web', { spec: { replicas: 1 } });
  await world.run({ minutes: 1 });
  world.edit(Machines, world.machines()[0], { spec: { providerID: 'virtual:///elsewhere' } });
  await world.run({ hours: 1 });
  t.same([deleted(world), spared(world)], [[], ['only-vm']]);
});

for (const [own, strays, verdict] of [
  [3, 3, undefined],
  [3, 4, 'too-many'],
  [36, 4, undefined],
  [35, 4, 'too-many'],
]) {
  t.test(`${strays} strays beside ${own} machines are ${verdict ? 'spared' : 'deleted'}`, async (t) => {
    const world = await withFleet({}, own);
    plant(world, strays);
    await world.run({ minutes: 20 });
    t.same([deleted(world).length, spared(world)], verdict ? [0, Array(strays).fill(verdict)] : [strays, []]);
  });
}

t.test("a class whose tags match another controller's fleet deletes none of it, says so, and can go", async (t) => {
  for (const [count, reason] of [
    [30, 'too-many'],
    [2, 'not-ours'],
  ]) {
    const world = createWorld();
    plant(world, count, {});
    world.add(aSecret(), aMachineClass(undefined, { metadata: { finalizers: [Finalizer.manager] } }));
    await world.run({ hours: 1 });
    t.same([deleted(world), spared(world)], [[], Array(count).fill(reason)]);
    t.match(world.events('OrphanVmsSpared')[0], { type: 'Warning', message: `${count - 1} more` });
    t.same(world.get(MachineClasses, 'small').metadata.finalizers, undefined);
  }
});

t.test("an untagged VM is ours if its name starts with one of our sets'", async (t) => {
  const world = await withFleet({}, 0);
  const prefix = world.list(MachineSets)[0].metadata.name;
  plant(world, 1, {}, prefix);
  plant(world, 1, {});
  await world.run({ minutes: 20 });
  t.same([deleted(world), spared(world)], [[`${prefix}-0`], ['not-ours']]);
});

t.test('nothing goes while the Nodes cannot be listed, or the target has none of ours', async (t) => {
  for (const [reason, breakTarget] of [
    ['nodes-unreadable', (world) => world.fail({ verb: 'list', kind: 'Node' }, { status: 503, times: Infinity })],
    ['target-suspect', (world) => world.addTarget('default')],
  ]) {
    const world = await withFleet();
    plant(world, 1);
    breakTarget(world);
    await world.run({ minutes: 20 });
    t.same([deleted(world).includes('stray-0'), spared(world)], [false, [reason]]);
  }
});

t.test('when Machines are taken away, VMs and Nodes stay, until a Node fails', async (t) => {
  const world = await withFleet();
  strip(world, MachineDeployments, MachineSets, Machines);
  await world.run({ hours: 1 });
  t.same([deleted(world), spared(world)], [[], Array(3).fill('node-ready')]);
  const marks = world.nodes().map(({ metadata }) => [metadata.finalizers, metadata.annotations[Annotation.notManaged]]);
  t.same(marks, Array(3).fill([undefined, '1']));

  const { name } = world.nodes()[0].metadata;
  world.setCondition(name, 'Ready', 'False');
  await world.run({ minutes: 20 });
  t.same([deleted(world), world.get(Nodes, name), world.nodes().length], [[name], undefined, 2]);
});

t.test('an unclaimed Node that somebody deletes goes at once', async (t) => {
  const world = await withFleet({}, 1);
  strip(world, MachineDeployments, MachineSets, Machines);
  await world.run({ seconds: 30 });
  world.delete(Nodes, world.nodes()[0]);
  await world.run({ seconds: 2 });
  t.same([world.nodes(), deleted(world)], [[], []]);
});

function shoot() {
  const labels = { 'gardener.cloud/role': 'shoot', 'extensions.gardener.cloud/millwright': 'true' };
  const objects = [aNamespace('default', { metadata: { labels } }), aPlaceholder(), anExtension()];
  return withFleet({ objects, settings: { gardener: { alsoServed: [] } } });
}

t.test('while Gardener deletes the shoot there is no brake, and the class waits for the second sweep', async (t) => {
  const world = await shoot();
  plant(world, 10, {});
  world.delete(MachineDeployments, 'web');
  world.delete(MachineClasses, 'small');
  await world.run({ seconds: 100 });
  t.same([world.cloud.liveVms.length, world.list(MachineClasses).length], [10, 1]);
  await world.run({ seconds: 40 });
  t.same([world.cloud.liveVms.length, world.list(MachineClasses).length], [0, 0]);
});

t.test('the class that Gardener deletes after a rollout is swept with the brake on', async (t) => {
  const world = await shoot();
  plant(world, 10, {});
  world.add(aMachineClass('old', { metadata: { finalizers: [Finalizer.manager] } }));
  world.delete(MachineClasses, 'old');
  await world.run({ minutes: 20 });
  t.same([deleted(world), world.list(MachineClasses).length], [[], 1]);
});

t.test('a Ready Node protects its VM though the provider spells their ids differently', async (t) => {
  const world = await withFleet();
  plant(world, 1);
  world.add(aNode('stray-0', { spec: { providerID: 'other://4711' } }));
  await world.run({ minutes: 20 });
  t.same([deleted(world), spared(world)], [[], ['node-ready']]);
});

t.test('a Node that becomes Ready during the sweep saves its VM', async (t) => {
  const world = await withFleet();
  plant(world, 1, { namespace: 'default', joins: world.target });
  world.setCondition('stray-0', 'Ready', 'False');
  await world.pass(sweep);
  world.after({ key: sweep, verb: 'list', kind: 'Node' }, () => world.setCondition('stray-0', 'Ready', 'True'));
  await world.run({ minutes: 20 });
  t.same([deleted(world), spared(world)], [[], ['node-ready']]);
});

t.test("without the Secret of its machines' target, a namespace is not swept against the default one", async (t) => {
  const world = createWorld();
  const target = world.addTarget('default');
  world.add(...fleetIn('default', 1));
  await world.run({ minutes: 1 });
  plant(world, 1, { namespace: 'default', joins: target });
  world.edit(Secrets, 'millwright-target', { metadata: { finalizers: [] } });
  world.delete(Secrets, 'millwright-target');
  await world.run({ minutes: 20 });
  t.same([deleted(world), spared(world)], [[], ['target-suspect']]);
});
