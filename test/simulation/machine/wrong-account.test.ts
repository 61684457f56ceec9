/** Deletions whose provider does not find the VM. */
import t from 'tap';
import { MachineDeployments, Machines, Nodes, Pods } from '../../../kube/kinds/resources.ts';
import { Label } from '../../../kube/kinds/wire-keys.ts';
import { aPod } from '../../support/builders.ts';
import { aBudget } from '../../support/workloads.ts';
import { fleet } from './scenes.ts';

const scale = (world, replicas) => world.edit(MachineDeployments, 'web', { spec: { replicas } });
const counts = (world) => [world.machines().length, world.nodes().length, world.cloud.liveVms.length];

async function heldFleet(size, replicas, prepare = () => {}) {
  const scene = await fleet(size);
  prepare(scene);
  await scene.world.run({ seconds: 5 });
  scene.world.cloud.useAccount('default', 'other');
  scale(scene.world, replicas);
  await scene.world.run({ minutes: 12 });
  return scene;
}

for (const replicas of [2, 0]) {
  for (const hasList of [true, false]) {
    t.test(`a scale-down to ${replicas} waits for the right account (the driver lists: ${hasList})`, async (t) => {
      const { world, inPhase, entryOf } = await heldFleet(3, replicas, ({ world }) => {
        if (!hasList) world.cloud.always('list', 'Unimplemented');
      });
      t.same(counts(world), [3, 3, 3]);
      t.notOk(world.nodes().some(({ spec }) => spec.unschedulable));
      t.match(entryOf(inPhase('Terminating')[0].metadata.name), { reason: 'vm-not-found', message: 'wrong account' });
      t.equal(world.events('VmNotFound').length, 3 - replicas);

      world.cloud.useAccount('default', undefined);
      await world.run({ minutes: 1 });
      t.same(counts(world), [replicas, replicas, replicas]);
    });
  }
}

t.test('the drain then has its whole timeout', async (t) => {
  const { world } = await heldFleet(2, 0, ({ world, names }) => {
    world.edit(MachineDeployments, 'web', { spec: { template: { spec: { drainTimeout: '10m' } } } });
    world.add(aBudget('app'), aPod('app', { metadata: { labels: { app: 'app' } }, spec: { nodeName: names[0] } }));
  });
  world.cloud.useAccount('default', undefined);
  await world.run({ minutes: 5 });
  t.ok(world.get(Pods, 'app'));
  t.same(world.events('DrainForced'), []);
  await world.run({ minutes: 7 });
  t.same(counts(world), [0, 0, 0]);
});

t.test('the label force-deletion ends the wait, for that machine alone', async (t) => {
  const { world, inPhase } = await heldFleet(2, 0);
  world.edit(Machines, inPhase('Terminating')[0].metadata.name, {
    metadata: { labels: { [Label.forceDeletion]: 'True' } },
  });
  await world.run({ seconds: 5 });
  t.same(counts(world), [1, 1, 2]);
  await world.run({ minutes: 5 });
  t.same(counts(world), [1, 1, 2]);
});

t.test('VMs that are really gone hold their deletions only until their Nodes show it', async (t) => {
  const { world, names } = await fleet(3);
  for (const each of names) world.cloud.terminateVm(each, { isShown: false });
  scale(world, 0);
  await world.run({ minutes: 2 });
  t.same(counts(world), [0, 0, 0]);
});

for (const size of [1, 3]) {
  t.test(`one VM of ${size} that has just ended holds nothing`, async (t) => {
    const { world, names } = await fleet(size);
    world.cloud.terminateVm(names[0], { isShown: false });
    t.match(world.get(Nodes, names[0]).status.conditions, [{ type: 'Ready', status: 'True' }]);
    world.delete(Machines, names[0]);
    await world.run({ seconds: 5 });
    t.notOk(world.get(Machines, names[0]));
  });
}
