/** What happens around every pass: the poll, targets and Events. */
import t from 'tap';
import { createEventRecorder } from '../../../functions/runtime/event-recorder.ts';
import { MachineClasses, MachineDeployments, Machines, Secrets } from '../../../kube/kinds/resources.ts';
import { aMachine, aMachineClass, aMachineDeployment, aSecret, secretData } from '../../support/builders.ts';
import { createWorld } from '../world.ts';
import { passesOver, running, withFleet } from './scenes.ts';

t.test('an idle fleet costs lists, and no pass over any object', async (t) => {
  const world = await withFleet({}, 20);
  const { requests, writes } = await world.run({ minutes: 30 });
  t.same(writes, []);
  for (const kind of ['Machine', 'MachineSet', 'MachineDeployment', 'MachineClass'])
    t.equal(passesOver(requests, kind).length, 0, kind);
});

t.test('a long scale-down of a large fleet is not listed again for each machine that goes', async (t) => {
  const world = await withFleet({}, 100);
  world.wire.latency = ({ verb }) => (verb === 'list' ? 300 : 0);
  const lists = [];
  for (let replicas = 99; replicas >= 60; replicas--) {
    world.edit(MachineDeployments, 'web', { spec: { replicas } });
    lists.push(...(await world.run({ seconds: 2 })).requests.filter(({ verb }) => verb === 'list'));
  }
  const listsBy = (kind) => passesOver(lists, kind).filter(({ kind }) => kind === 'Machine').length;
  t.ok(listsBy('OrphanVms') > 0 && listsBy('OrphanVms') <= 8, `the sweep listed ${listsBy('OrphanVms')} times`);
  t.ok(listsBy('MachineClass') <= 8, `the class listed ${listsBy('MachineClass')} times`);
});

t.test('every object gets a pass within the resync period', async (t) => {
  const world = await withFleet({ settings: { minResyncPeriod: 20 * 60_000 } });
  const { requests } = await world.run({ minutes: 22 });
  t.equal(new Set(passesOver(requests, 'Machine').map(({ key }) => key)).size, 3);
});

t.test("the poll alone notices a change of a machine's Node or class", async (t) => {
  const world = await withFleet({ events: false });
  const [{ metadata }] = world.machines();
  world.setCondition(metadata.labels.node, 'Ready', 'False');
  await world.until(() => running(world).length === 2, { seconds: 70 });

  await world.run({ minutes: 2 });
  world.edit(MachineClasses, 'small', { providerSpec: { size: 2 } });
  const { requests } = await world.run({ seconds: 70 });
  t.equal(new Set(passesOver(requests, 'Machine').map(({ key }) => key)).size, 3);
});

t.test('an emptied namespace leaves the schedule altogether', async (t) => {
  const world = await withFleet({});
  world.delete(MachineDeployments, 'web');
  world.delete(MachineClasses, 'small');
  await world.run({ minutes: 10 });
  t.same([...world.redis.data.entries.keys()].sort(), ['Poll/-/-', 'Secrets/-/-']);
  t.same(world.get(Secrets, 'cloud').metadata.finalizers ?? [], []);
});

t.test('without a target a machine waits and says why, and goes on once there is one', async (t) => {
  const world = createWorld({ target: 'missing' });
  world.add(aSecret(), aMachineClass(), aMachine('m'));
  await world.run({ minutes: 5 });
  t.match(world.events('TargetMissing'), [{ message: /millwright-target/ }]);
  t.equal(world.cloud.vms.length, 0);
  world.addTarget('default');
  await world.until(() => running(world).length === 1, { seconds: 10 });
});

t.test('a broken target Secret rolls no machine', async (t) => {
  const world = createWorld({ target: 'missing' });
  world.addTarget('default');
  world.add(aSecret(), aMachineClass(), aMachineDeployment('web'));
  await world.until(() => running(world).length === 1);
  const { uid } = world.machines()[0].metadata;
  world.edit(Secrets, 'millwright-target', { data: secretData({ kubeconfig: 'nonsense' }) });
  world.edit(Machines, world.machines()[0], { metadata: { labels: { touched: 'yes' } } });
  await world.run({ minutes: 40 });
  t.same(
    running(world).map(({ metadata }) => metadata.uid),
    [uid],
  );
  t.ok(world.events('TargetRefused').length > 0);
});

t.test('a burst of Events about one object is cut to a few, and a repeat is dropped', async (t) => {
  const notes = new Map();
  const created = [];
  const recorder = createEventRecorder(
    { create: async (_, event) => created.push(event.message) },
    {
      ...{ clock: { now: () => 0 }, random: { fraction: () => 0 }, history: { add: async () => {} } },
      log: { info() {} },
      notes: {
        get: async (name) => notes.get(name),
        claim: async (name) => !notes.has(name) && !!notes.set(name, '1'),
      },
    },
  );
  const object = { kind: 'MachineSet', metadata: { namespace: 'n', name: 's', uid: 'u' } };
  for (const index of [0, 0, ...Array(1000).keys()]) await recorder.inform(object, 'SuccessfulCreate', `made ${index}`);
  t.same(created, ['made 0', 'made 1', 'made 2', 'made 3', 'made 4']);
});
