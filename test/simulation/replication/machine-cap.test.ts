import t from 'tap';
import { MachineSets } from '../../../kube/kinds/resources.ts';
import { aMachine, aMachineSet } from '../../support/builders.ts';
import {
  condition,
  editWeb,
  emptyScene,
  failMachine,
  liveNames,
  messages,
  nameOf,
  setFor,
  useClass,
  withDeployment,
} from './scenes.ts';

t.test(
  'a deployment that asks for more than the cap does not grow, says so, and still heals and shrinks',
  async (t) => {
    const world = await withDeployment({ replicas: 3 });
    editWeb(world, { replicas: 2147483647 });
    await world.run({ minutes: 3 });
    t.equal(world.cloud.vms.length, 3);
    t.equal(world.entry(`MachineSet/default/${nameOf(setFor(world, 'small'))}`).reason, 'max-machines');
    t.match(condition(world, 'ReplicaFailure'), { status: 'True', message: /2147483647 .* 5000 .*--max-machines/ });
    t.match(messages(world, 'FailedCreate'), [/--max-machines/]);

    failMachine(world, liveNames(world)[0]);
    await world.run({ minutes: 3 });
    t.same([liveNames(world).length, world.cloud.vms.length], [3, 4]);

    useClass(world, 'large');
    await world.run({ minutes: 5 });
    t.equal(world.cloud.vms.length, 4, 'nor does a rollout grow towards that number');
    editWeb(world, { replicas: 2 });
    await world.run({ minutes: 5 });
    t.same([liveNames(world).length, condition(world, 'ReplicaFailure')], [2, undefined]);
  },
);

t.test('sets that grow at the same time stop at the cap, which counts every Machine', async (t) => {
  const world = emptyScene({ settings: { maxMachines: 10 } });
  let most = 0;
  world.control.watch(() => {
    most = Math.max(most, world.machines().length);
  });
  world.add(
    aMachine('standalone'),
    ['a', 'b', 'c'].map((name) => aMachineSet(name, { spec: { replicas: 6 } })),
  );
  await world.run({ minutes: 3 });
  t.equal(most, 10);
  t.match(messages(world, 'FailedCreate'), [/the namespace has the 10 Machines that it may have/]);

  for (const name of ['a', 'b', 'c']) world.edit(MachineSets, name, { spec: { replicas: 3 } });
  await world.run({ minutes: 3 });
  t.same([most, world.list(MachineSets).map(({ status }) => status.readyReplicas)], [10, [3, 3, 3]]);
});

t.test('a cap of 0 is none', async (t) => {
  const world = await withDeployment({ replicas: 3 }, { settings: { maxMachines: 0 } });
  t.equal(liveNames(world).length, 3);
});
