import t from 'tap';
import { MachineClasses, MachineDeployments, Nodes } from '../../../kube/kinds/resources.ts';
import { Label, OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { rolloutStatusOf } from '../../../kube/rules/rollout-status.ts';
import { aMachineClass, aMachineDeployment } from '../../support/builders.ts';
import {
  annotate,
  classesOf,
  condition,
  deploymentKey,
  editWeb,
  emptyScene,
  holdMachines,
  inPlace,
  liveNames,
  messages,
  progress,
  rolling,
  rollTo,
  selected,
  sizes,
  staysQuiet,
  useClass,
  watchBounds,
  web,
  withDeployment,
} from './scenes.ts';

const quick = { template: { spec: { creationTimeout: '1m' } } };
const halted = (world) => world.until(() => progress(world) === 'RolloutHalted');
const askForRollback = (world) =>
  annotate(world, MachineDeployments, 'web', { [OwnAnnotation.onFailedRollout]: 'rollback' });

t.test('replacing machines that never join is no progress, even across a loss of Redis', async (t) => {
  const world = await withDeployment({ replicas: 2, progressDeadlineSeconds: 240, ...quick });
  useClass(world, 'broken');
  await world.run({ seconds: 100 });
  world.flushRedis();
  await world.run({ seconds: 145 });
  t.same([progress(world), world.cloud.vms.length], ['ProgressDeadlineExceeded', 4]);
  t.equal(rolloutStatusOf(web(world)), 'deadline-exceeded');
});

t.test('a machine that keeps coming and going is progress only the first time', async (t) => {
  const world = await withDeployment({ replicas: 2, progressDeadlineSeconds: 200 });
  const old = liveNames(world);
  holdMachines(world);
  useClass(world, 'large');
  await world.run({ seconds: 20 });
  const fresh = liveNames(world).find((name) => !old.includes(name));
  for (const status of ['False', 'True', 'False', 'True', 'False', 'True', 'True']) {
    world.setCondition(fresh, 'Ready', status);
    await world.run({ seconds: 30 });
  }
  t.equal(progress(world), 'ProgressDeadlineExceeded');
});

t.test('a bad image halts after three machines, is retried ever more slowly, and goes on once one joins', async (t) => {
  const world = await withDeployment({ replicas: 3, ...quick });
  const bounds = watchBounds(world);
  useClass(world, 'broken');
  await halted(world);
  t.equal(world.cloud.vms.length, 3 + 3);
  t.match(condition(world, 'Progressing'), {
    status: 'False',
    message: /3 machines in a row failed to join.* The last: .+/,
  });
  await world.run({ seconds: 5 });
  t.same([world.entry(deploymentKey).reason, rolloutStatusOf(web(world))], ['rollout-halted', 'halted']);

  const madeAt = [];
  for (let count = 7; count <= 10; count++) {
    world.flushRedis();
    await world.until(() => world.cloud.vms.length === count);
    madeAt.push(world.now());
  }
  const gaps = madeAt.slice(1).map((at, index) => Math.round((at - madeAt[index]) / 30_000) / 2);
  t.same(gaps, [3.5, 4.5, 6.5], 'minutes between attempts');

  world.edit(MachineClasses, 'broken', { providerSpec: { neverJoin: false } });
  await world.run({ minutes: 20 });
  t.same([classesOf(world), progress(world)], [Array(3).fill('broken'), 'NewMachineSetAvailable']);
  t.same(bounds, { most: 4, fewestAvailable: 3 });
  await staysQuiet(t, world);
});

t.test('a halted rollout tries one machine at a time and takes no old one, until a new template ends it', async (t) => {
  const world = await withDeployment({ replicas: 4, strategy: rolling(3, 0), ...quick });
  useClass(world, 'broken');
  await halted(world);
  await world.run({ seconds: 10 });
  const bounds = watchBounds(world);
  editWeb(world, { strategy: rolling(3, 4) });
  await world.run({ minutes: 20 });
  t.same(bounds, { most: 5, fewestAvailable: 4 });

  await rollTo(world, 'large');
  t.same([classesOf(world), progress(world)], [Array(4).fill('large'), 'NewMachineSetAvailable']);
});

t.test('a scale-up during a halt goes to the set that works', async (t) => {
  const world = await withDeployment({ replicas: 2, ...quick });
  useClass(world, 'broken');
  await halted(world);
  editWeb(world, { replicas: 5 });
  await world.run({ minutes: 1 });
  t.same([sizes(world), web(world).status.availableReplicas], [{ small: 5, broken: 1 }, 5]);
});

t.test('failures do not halt a rollout in which a machine has joined', async (t) => {
  const world = await withDeployment({ replicas: 3, ...quick });
  world.kubelets.joins = () => world.cloud.vms.length === 4;
  useClass(world, 'large');
  await world.until(() => world.cloud.vms.length === 10);
  t.equal(progress(world), 'MachineSetUpdated');
});

t.test('where it is asked for, a halt returns to the last complete revision', async (t) => {
  const world = await withDeployment({ replicas: 3, ...quick });
  await rollTo(world, 'large');
  const release = holdMachines(world);
  await rollTo(world, 'huge');
  askForRollback(world);
  useClass(world, 'broken');
  release();
  await world.run({ minutes: 20 });
  t.same([classesOf(world), progress(world)], [Array(3).fill('large'), 'NewMachineSetAvailable']);
  t.same(messages(world, 'DeploymentRollback'), ['Rolled back deployment "web" to revision 2']);
  t.same([rolloutStatusOf(web(world), 4), rolloutStatusOf(web(world), 5)], ['rolled-back', 'complete']);

  const made = world.cloud.vms.length;
  useClass(world, 'broken');
  await world.run({ minutes: 20 });
  t.same([world.cloud.vms.length - made, sizes(world).large], [3, 3], 'the same template gets three tries again');
  await staysQuiet(t, world);
});

for (const [name, strategy, askFirst] of [
  ['a Recreate that left no old machine', { type: 'Recreate' }, true],
  ['the same, if it is asked for after the halt', { type: 'Recreate' }, false],
]) {
  t.test(`rollback finds the last complete revision of ${name}`, async (t) => {
    const world = await withDeployment({ replicas: 1, strategy, ...quick });
    if (askFirst) askForRollback(world);
    await rollTo(world, 'large');
    useClass(world, 'broken');
    await world.run({ minutes: 10 });
    askForRollback(world);
    await world.run({ minutes: 1 });
    t.same(classesOf(world), ['large']);
  });
}

t.test('an in-place update that has begun is finished in spite of a halt, and ends it', async (t) => {
  const world = await withDeployment({ replicas: 3, strategy: inPlace('Auto', 1, 1), ...quick });
  useClass(world, 'broken');
  await halted(world);
  const [name, another] = selected(world);
  t.notOk(another);
  world.edit(Nodes, name, { metadata: { labels: { [Label.updateResult]: 'successful' } } });
  await world.run({ minutes: 2 });
  t.same([progress(world), world.get(Nodes, name).spec.unschedulable], ['MachineSetUpdated', undefined]);
});

t.test("under Gardener the template stays gardenlet's", async (t) => {
  const world = await withDeployment(
    { replicas: 1, ...quick },
    { settings: { gardener: { alsoServed: ['default'] } } },
  );
  askForRollback(world);
  useClass(world, 'broken');
  await world.run({ minutes: 20 });
  t.same([progress(world), web(world).spec.template.spec.class.name], ['RolloutHalted', 'broken']);
});

t.test('a new pool without capacity shows no rollout, so the autoscaler may shrink it', async (t) => {
  const world = emptyScene();
  const seen = new Set();
  const template = { spec: { creationTimeout: '1m', class: { name: 'full' } } };
  world.add(aMachineClass('full', { providerSpec: { createError: 'ResourceExhausted' } }));
  world.add(aMachineDeployment('web', { spec: { replicas: 2, progressDeadlineSeconds: 60, template } }));
  world.control.watch(() => seen.add(progress(world)));
  await world.run({ minutes: 15 });
  t.same([...seen], [undefined]);

  const conditions = [{ type: 'Progressing', status: 'True', reason: 'MachineSetUpdated' }];
  world.edit(MachineDeployments, 'web', { status: { conditions } });
  await world.run({ seconds: 5 });
  t.equal(progress(world), undefined, 'nor does one that another controller left claiming a rollout');
});

for (const [maxSurge, maxUnavailable, kept] of [
  [1, 0, false],
  [0, 1, false],
  [2, 0, true],
]) {
  t.test(
    `a machine that fails to join does not hold up a rollout by being preserved (surge ${maxSurge})`,
    async (t) => {
      const strategy = rolling(maxSurge, maxUnavailable);
      const world = await withDeployment({ replicas: 4, strategy, autoPreserveFailedMachineMax: 2, ...quick });
      const joins = world.kubelets.joins;
      world.kubelets.joins = (vm) => vm !== world.cloud.vms[4] && joins(vm);
      world.edit(MachineClasses, 'large', { providerSpec: { joinDelay: '45s' } });
      let wasKept = false;
      world.control.watch(() => {
        wasKept ||= web(world).status.preservedFailedReplicas > 0;
      });
      useClass(world, 'large');
      await world.run({ minutes: 10 });
      t.same([classesOf(world), progress(world), wasKept], [Array(4).fill('large'), 'NewMachineSetAvailable', kept]);
    },
  );
}
