import t from 'tap';
import { MachineSets, Machines, Nodes } from '../../../kube/kinds/resources.ts';
import { Annotation } from '../../../kube/kinds/wire-keys.ts';
import { aMachineDeployment } from '../../support/builders.ts';
import {
  annotate,
  annotation,
  classesOf,
  condition,
  deploymentKey,
  editWeb,
  emptyScene,
  failMachine,
  holdMachines,
  inPlace,
  liveNames,
  marksOf,
  marksOn,
  messages,
  nameOf,
  progress,
  rolling,
  rollTo,
  runUpdater,
  setFor,
  sizes,
  staysQuiet,
  useClass,
  watchBounds,
  web,
  withDeployment,
} from './scenes.ts';

const revisions = (world) =>
  Object.fromEntries(
    world.list(MachineSets).map((set) => [set.spec.template.spec.class.name, annotation(set, Annotation.revision)]),
  );
const banned = ['scale-down-disabled', 'scale-down-disabled-by-mcm'];

t.test('a rolling update takes the steps that its budgets allow, and no others', async (t) => {
  const world = await withDeployment({ replicas: 10, strategy: rolling(3, 2) });
  const release = holdMachines(world);
  const bounds = watchBounds(world);
  useClass(world, 'large');
  await world.run({ seconds: 2 });
  t.same(sizes(world), { small: 8, large: 3 });
  t.match(world.entry(deploymentKey).message, /goes on when new machines become available or old ones are drained/);
  release();
  await world.run({ seconds: 2 });
  t.same(sizes(world), { small: 8, large: 5 });
  await world.run({ seconds: 27 });
  t.same(classesOf(world), Array(10).fill('large'), 'each wave takes only the time to join');
  t.same(bounds, { most: 13, fewestAvailable: 8 });
  t.same(
    [progress(world), revisions(world), annotation(web(world), Annotation.revision)],
    ['NewMachineSetAvailable', { small: '1', large: '2' }, '2'],
  );
  await staysQuiet(t, world);
});

t.test('draining machines use up surge even when no set is active', async (t) => {
  const world = await withDeployment({ replicas: 3, strategy: rolling(0, '100%') });
  const release = holdMachines(world);
  await rollTo(world, 'large');
  t.same(sizes(world), { small: 0, large: 0 });
  release();
  await world.run({ minutes: 1 });
  t.same(sizes(world), { small: 0, large: 3 });
});

t.test('old machines that are unavailable go without waiting for new ones', async (t) => {
  const world = await withDeployment({ replicas: 4, strategy: rolling(0, 1) });
  const [sick, ...healthy] = liveNames(world);
  world.setCondition(sick, 'Ready', 'False');
  await world.run({ seconds: 1 });
  await rollTo(world, 'broken');
  t.same(
    world
      .machines()
      .filter(({ spec }) => spec.class.name === 'small')
      .map(nameOf),
    healthy,
  );
});

t.test('a change in mid-rollout makes the half-built set old, and an earlier template gets its set back', async (t) => {
  const world = await withDeployment({ replicas: 3 });
  const originals = liveNames(world);
  await rollTo(world, 'broken', 'small');
  t.same(
    [sizes(world), revisions(world), liveNames(world)],
    [{ small: 3, broken: 0 }, { small: '3', broken: '2' }, originals],
  );
  t.same(world.nodes().flatMap(marksOn), []);
  t.notOk(annotation(setFor(world, 'small'), Annotation.preferNoSchedule));
  await rollTo(world, 'broken', 'large', 'small');
  t.equal(annotation(setFor(world, 'small'), Annotation.revisionHistory), '1,3');
});

t.test('scaling in mid-rollout is shared among the sets', async (t) => {
  const world = await withDeployment({ replicas: 10, strategy: rolling(5, 0) });
  await rollTo(world, 'broken');
  editWeb(world, { replicas: 4 });
  await world.until(() => sizes(world).broken < 5);
  t.same(sizes(world), { small: 6, broken: 3 });
  editWeb(world, { replicas: 0 });
  await world.run({ minutes: 1 });
  t.same(world.machines(), []);
});

t.test('Recreate makes no machine until the last old one is gone, in either direction', async (t) => {
  const world = await withDeployment({ replicas: 3, strategy: { type: 'Recreate' } });
  const bounds = watchBounds(world);
  for (const [from, to] of [
    ['small', 'large'],
    ['large', 'small'],
  ]) {
    const release = holdMachines(world);
    const trap = world.before({ verb: 'delete', kind: 'Machine' }, () =>
      t.same(world.nodes().map(marksOn), [banned, banned, banned]),
    );
    await rollTo(world, to);
    t.same([classesOf(world), liveNames(world), trap.hits], [[from, from, from], [], 1]);
    release();
    await world.run({ seconds: 15 });
    t.same([classesOf(world), progress(world)], [[to, to, to], 'NewMachineSetAvailable']);
  }
  t.equal(bounds.most, 3);
  await staysQuiet(t, world);
});

t.test("Nodes are marked during a rollout, late joiners too, and a user's own ban outlasts it", async (t) => {
  const world = await withDeployment({ replicas: 3 });
  const [own, plain, failing] = liveNames(world);
  annotate(world, Nodes, own, { [Annotation.scaleDownDisabled]: 'true' });
  world.fail({ key: deploymentKey, verb: 'update', kind: 'Node' }, { times: 3 });
  useClass(world, 'broken');
  await world.run({ seconds: 1 });
  t.equal(sizes(world).broken, 1, 'a Node that cannot be marked does not stop the rollout');
  await world.run({ minutes: 1 });
  t.same(world.get(Nodes, plain).spec.taints, [
    { key: Annotation.preferNoSchedule, value: 'True', effect: 'PreferNoSchedule' },
  ]);
  t.same(marksOf(world, own), ['prefer-no-schedule', 'scale-down-disabled']);
  t.equal(annotation(setFor(world, 'small'), Annotation.preferNoSchedule), 'True');

  editWeb(world, { paused: true });
  failMachine(world, failing);
  await world.run({ seconds: 30 });
  editWeb(world, { paused: false });
  await world.run({ seconds: 10 });
  const joiner = world.nodes().find((node) => ![own, plain].includes(nameOf(node)));
  t.same(marksOn(joiner), ['prefer-no-schedule', ...banned]);

  annotate(world, Machines, plain, { [Annotation.preserve]: 'now' });
  await rollTo(world, 'small');
  t.same(
    [own, plain, nameOf(joiner)].map((name) => marksOf(world, name)),
    [['scale-down-disabled'], banned, []],
  );
});

t.test(
  'new Nodes are kept from the autoscaler until the rollout is complete, unless that is switched off',
  async (t) => {
    for (const on of [true, false]) {
      const world = await withDeployment(
        { replicas: 3 },
        { settings: { autoscalerScaledownAnnotationDuringRollout: on } },
      );
      useClass(world, 'large');
      await world.run({ seconds: 19 });
      const first = world.nodes().find((node) => nameOf(node).startsWith(nameOf(setFor(world, 'large'))));
      t.same(marksOn(first), on ? banned : []);
      world.flushRedis();
      await world.until(() => progress(world) === 'NewMachineSetAvailable');
      t.same(world.nodes().flatMap(marksOn), []);
    }
  },
);

t.test('without a target cluster a rollout needs no Nodes', async (t) => {
  const world = await withDeployment({ replicas: 2 }, { target: 'none' });
  await rollTo(world, 'large');
  t.same([classesOf(world), progress(world)], [['large', 'large'], 'NewMachineSetAvailable']);
});

t.test('a preserved failed machine leaves the deployment available, and lets a rollout end', async (t) => {
  const world = await withDeployment({ replicas: 1, autoPreserveFailedMachineMax: 1 });
  failMachine(world, liveNames(world)[0]);
  await world.run({ minutes: 1 });
  t.has(web(world).status, {
    replicas: 1,
    updatedReplicas: 1,
    unavailableReplicas: 1,
    preservedFailedReplicas: 1,
    failedMachines: undefined,
  });
  t.equal(condition(world, 'Available').status, 'True');

  useClass(world, 'broken');
  await world.run({ minutes: 21 });
  t.same(sizes(world), { small: 1, broken: 1 }, 'a rollout does not count it as available');
  editWeb(world, { strategy: { type: 'Recreate' } });
  await world.run({ minutes: 25 });
  t.same([classesOf(world), progress(world)], [['broken'], 'NewMachineSetAvailable']);
});

t.test('a rollout ends without events, by the poll alone', async (t) => {
  const world = await withDeployment({ replicas: 3 }, { events: false });
  useClass(world, 'large');
  await world.run({ minutes: 10 });
  t.same(classesOf(world), ['large', 'large', 'large']);
});

t.test("a rollout's conditions and Events use upstream's words", async (t) => {
  const world = await withDeployment({ replicas: 1 });
  const said = new Set();
  world.control.watch(() => said.add(condition(world, 'Progressing').message));
  await rollTo(world, 'large');
  const [old, fresh] = ['small', 'large'].map((name) => nameOf(setFor(world, name)));
  t.same([...said].slice(1), [
    `Created new machine set "${fresh}"`,
    `MachineSet "${fresh}" is progressing.`,
    `MachineSet "${fresh}" has successfully progressed.`,
  ]);
  t.same(messages(world, 'ScalingMachineSet').slice(1), [
    `Scaled up machine set ${fresh} to 1`,
    `Scaled down machine set ${old} to 0`,
  ]);
});

t.test('Recreate follows a change of replicas that comes while the old machines drain', async (t) => {
  const world = await withDeployment({ replicas: 2, strategy: { type: 'Recreate' } });
  const release = holdMachines(world);
  await rollTo(world, 'huge');
  editWeb(world, { replicas: 3 });
  await world.run({ minutes: 1 });
  t.same(liveNames(world), []);
  release();
  await world.run({ minutes: 1 });
  t.same(classesOf(world), ['huge', 'huge', 'huge']);
});

t.test('a rollout that an invalid old set holds up names the field, and goes on once it is corrected', async (t) => {
  const world = await withDeployment({ replicas: 2 });
  const drainFor = (drainTimeout) =>
    world.edit(MachineSets, setFor(world, 'small'), { spec: { template: { spec: { drainTimeout } } } });
  useClass(world, 'large');
  await world.run({ seconds: 1 });
  drainFor('2d');
  await world.run({ minutes: 3 });
  t.match(world.entry(deploymentKey), {
    reason: 'invalid',
    message: /^MachineSet web-\w+ .*spec.template.spec.drainTimeout/,
  });
  t.equal(liveNames(world).length, 3);
  drainFor('48h');
  await world.run({ minutes: 1 });
  t.same(classesOf(world), ['large', 'large']);
});

t.test('a Recreate that is taken back before any machine goes leaves no mark on the Nodes', async (t) => {
  const world = await withDeployment({ replicas: 1, strategy: { type: 'Recreate', rollingUpdate: undefined } });
  const interruption = world.after({ key: deploymentKey, verb: 'update', kind: 'Node' }, ({ worker }) => {
    worker.kill();
    useClass(world, 'small');
  });
  useClass(world, 'large');
  await world.run({ minutes: 1 });
  t.same([interruption.hits, world.cloud.vms.length, world.nodes().flatMap(marksOn)], [1, 1, []]);
});

for (const strategy of [rolling(0, 1), { type: 'Recreate' }]) {
  for (const verb of ['create', 'update']) {
    t.test(`${strategy.type}: a set's late ${verb} makes no machine of a template that was given up`, async (t) => {
      const world = emptyScene();
      const freeze = world.freeze({ key: deploymentKey, verb, kind: 'MachineSet' }, { minutes: 2 }, 'before');
      world.add(aMachineDeployment('web', { spec: { replicas: 2, strategy } }));
      await world.until(() => freeze.hits);
      useClass(world, 'large');
      await world.run({ minutes: 5 });
      t.same([world.cloud.vms.length, sizes(world)], [2, { small: 0, large: 2 }]);
    });
  }
}

for (const strategy of [rolling(1, 0), { type: 'Recreate' }, inPlace('Auto', 1, 0)]) {
  t.test(`${strategy.type}: a set that a dying worker left empty is sized by the next pass`, async (t) => {
    const world = emptyScene();
    runUpdater(world);
    const steps = [
      ['small', () => world.add(aMachineDeployment('web', { spec: { replicas: 2, strategy } }))],
      ['large', () => useClass(world, 'large')],
    ];
    for (const [name, change] of steps) {
      const crash = world.crash({ key: deploymentKey, verb: 'create', kind: 'MachineSet' });
      change();
      await world.until(() => crash.hits && setFor(world, name));
      t.equal(sizes(world)[name], 0);
      await world.run({ minutes: 10 });
      t.same([sizes(world)[name], world.cloud.liveVms.length, progress(world)], [2, 2, 'NewMachineSetAvailable']);
    }
  });
}
