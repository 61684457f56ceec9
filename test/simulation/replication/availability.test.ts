import t from 'tap';
import { hour } from '../../../kube/kinds/duration.ts';
import { MachineDeployments, Machines } from '../../../kube/kinds/resources.ts';
import { formatTime } from '../../../kube/kinds/time.ts';
import { Annotation } from '../../../kube/kinds/wire-keys.ts';
import { phaseOf } from '../../support/namespace.ts';
import {
  annotate,
  annotation,
  classesOf,
  deletes,
  editWeb,
  failMachine,
  isLive,
  liveNames,
  progress,
  rolling,
  staysQuiet,
  useClass,
  watchBounds,
  web,
  withDeployment,
} from './scenes.ts';

const working = (world) => world.machines().filter((each) => isLive(each) && phaseOf(each) === 'Running').length;

for (const [maxSurge, maxUnavailable, expected] of [
  [1, 0, [5, 5, 5, 5, 4]],
  [2, 1, [4, 4, 4, 4, 3]],
]) {
  t.test(
    `scaling a stalled rollout keeps the machines that work (surge ${maxSurge}, unavailable ${maxUnavailable})`,
    async (t) => {
      const world = await withDeployment({ replicas: 6, strategy: rolling(maxSurge, maxUnavailable) });
      useClass(world, 'broken');
      await world.run({ minutes: 1 });
      const counts = [];
      for (const replicas of [5, 10, 5, 9, 4]) {
        editWeb(world, { replicas });
        await world.run({ minutes: 1 });
        counts.push(working(world));
      }
      t.same(counts, expected);
    },
  );
}

const unavailable = {
  'failed and preserved': (world, name) => failMachine(world, name),
  'unhealthy, with a high priority': (world, name) => {
    annotate(world, Machines, name, { [Annotation.priority]: '9' });
    world.setCondition(name, 'Ready', 'False');
  },
};

for (const [what, spoil] of Object.entries(unavailable)) {
  for (const [maxSurge, maxUnavailable] of [
    [1, 0],
    [0, 1],
    [2, 1],
  ]) {
    t.test(
      `an old machine that is ${what} costs no available one (surge ${maxSurge}, unavailable ${maxUnavailable})`,
      async (t) => {
        const strategy = rolling(maxSurge, maxUnavailable);
        const world = await withDeployment({ replicas: 4, strategy, autoPreserveFailedMachineMax: 1 });
        const name = liveNames(world)[2];
        spoil(world, name);
        await world.run({ seconds: 30 });
        const bounds = watchBounds(world);
        useClass(world, 'large');
        await world.run({ minutes: 5 });
        t.equal(bounds.fewestAvailable, 3);
        t.same([classesOf(world), progress(world)], [Array(4).fill('large'), 'NewMachineSetAvailable']);
        await staysQuiet(t, world);
      },
    );
  }
}

t.test('an unavailable old machine that is preserved just as its set shrinks costs no available one', async (t) => {
  const world = await withDeployment({ replicas: 2, strategy: rolling(0, 1) });
  const [, name] = liveNames(world);
  world.setCondition(name, 'Ready', 'False');
  await world.run({ seconds: 30 });
  const bounds = watchBounds(world);
  const isShrink = ({ verb, kind, body }) => verb === 'update' && kind === 'MachineSet' && body.spec.replicas === 1;
  const trap = world.before(isShrink, () => {
    annotate(world, Machines, name, { [Annotation.preserve]: 'now' });
    world.edit(Machines, name, { status: { currentStatus: { preserveExpiryTime: formatTime(world.now() + hour) } } });
  });
  useClass(world, 'large');
  await world.run({ minutes: 5 });
  t.same([trap.hits, bounds.fewestAvailable, classesOf(world)], [1, 1, ['large', 'large']]);
});

for (const status of [409, 500]) {
  t.test(`a deletion that meets a ${status} does not make its machine count twice`, async (t) => {
    const world = await withDeployment({ replicas: 4, strategy: rolling(1, 1) });
    unavailable['unhealthy, with a high priority'](world, liveNames(world)[2]);
    await world.run({ seconds: 30 });
    const bounds = watchBounds(world);
    world.fail(deletes, { status, times: 3 });
    useClass(world, 'large');
    await world.run({ minutes: 5 });
    t.same([world.sent(deletes).length, bounds.fewestAvailable, classesOf(world)], [4 + 3, 3, Array(4).fill('large')]);
  });
}

t.test('an autoscaler that writes bare names from a lagging cache shrinks the pool by one', async (t) => {
  const world = await withDeployment({ replicas: 5 });
  const [name] = liveNames(world);
  const entries = () => annotation(web(world), Annotation.triggerDeletion);
  // Its cache goes on showing the machine, so only the entry keeps it from asking again.
  for (let round = 0; round < 11; round++) {
    if (entries() !== name) {
      const metadata = { annotations: { [Annotation.triggerDeletion]: name } };
      world.edit(MachineDeployments, 'web', { metadata, spec: { replicas: web(world).spec.replicas - 1 } });
    }
    if (round === 5) world.flushRedis();
    await world.run({ seconds: 10 });
  }
  t.same([web(world).spec.replicas, world.machines().length, entries()], [4, 4, name]);
  await world.run({ seconds: 15 });
  t.equal(entries(), undefined);
  await staysQuiet(t, world);
});

const obstacles = {
  'is slow to delete': (world) => world.freeze(deletes, { seconds: 8 }, 'before'),
  'has its deletes refused': (world) => world.fail(deletes, { times: Infinity }),
};

for (const [what, obstruct] of Object.entries(obstacles)) {
  for (const paused of [false, true]) {
    t.test(`a scale-up keeps to the surge while an old set ${what} (paused: ${paused})`, async (t) => {
      const world = await withDeployment({ replicas: 6, strategy: rolling(1, 3) });
      const obstacle = obstruct(world);
      useClass(world, 'large');
      await world.until(() => obstacle.hits);
      let most = 0;
      world.control.watch(() => {
        most = Math.max(most, world.control.view(Machines).filter(isLive).length);
      });
      editWeb(world, { replicas: 10, paused });
      await world.run({ minutes: 1 });
      t.ok(working(world) >= 10, 'the capacity is there');
      obstacle.remove();
      await world.run({ minutes: 5 });
      t.ok(most <= 11, `${most} machines at most`);
      t.equal(working(world), 10);
      await staysQuiet(t, world);
    });
  }
}
