import t from 'tap';
import { MachineDeployments, Machines } from '../../../kube/kinds/resources.ts';
import { Annotation } from '../../../kube/kinds/wire-keys.ts';
import { aMachineDeployment } from '../../support/builders.ts';
import {
  annotate,
  classesOf,
  condition,
  deploymentKey,
  editWeb,
  holdMachines,
  liveNames,
  messages,
  progress,
  rolling,
  rollTo,
  sizes,
  useClass,
  web,
  withDeployment,
} from './scenes.ts';

t.test('a paused deployment scales but does not roll, and goes on when resumed', async (t) => {
  const world = await withDeployment({ replicas: 2 });
  editWeb(world, { paused: true, replicas: 3 });
  await rollTo(world, 'large');
  t.same(sizes(world), { small: 3 });
  t.has(condition(world, 'Progressing'), {
    status: 'Unknown',
    reason: 'DeploymentPaused',
    message: 'Deployment is paused',
  });

  const release = holdMachines(world);
  editWeb(world, { paused: false });
  await world.run({ minutes: 1 });
  editWeb(world, { paused: true });
  await world.run({ minutes: 1 });
  editWeb(world, { paused: false });
  await world.until(() => progress(world) === 'DeploymentResumed');
  t.has(condition(world, 'Progressing'), { status: 'Unknown', message: 'Deployment is resumed' });

  editWeb(world, { paused: true });
  release();
  await world.run({ minutes: 3 });
  t.same([sizes(world), world.entry(deploymentKey).reason], [{ small: 2, large: 1 }, 'paused']);
  editWeb(world, { paused: false });
  await world.run({ minutes: 1 });
  t.same(sizes(world), { small: 0, large: 3 });
});

t.test('a missed progress deadline is reported on time, survives a pause, and is cleared by progress', async (t) => {
  const world = await withDeployment({ replicas: 1, progressDeadlineSeconds: 200 });
  useClass(world, 'broken');
  await world.run({ seconds: 199 });
  t.equal(progress(world), 'NewMachineSetCreated');
  await world.run({ seconds: 3 });
  t.match(condition(world, 'Progressing'), {
    status: 'False',
    reason: 'ProgressDeadlineExceeded',
    message: /^MachineSet "web-\w+" has timed out progressing.$/,
  });
  for (const paused of [true, false]) {
    editWeb(world, { paused });
    await world.run({ seconds: 5 });
    t.equal(progress(world), 'ProgressDeadlineExceeded');
  }
  world.kubelets.register(world.cloud.vms.at(-1));
  await world.run({ hours: 1 });
  t.equal(progress(world), 'NewMachineSetAvailable');
});

t.test('a rollback takes over the template and annotations of an earlier revision', async (t) => {
  const world = await withDeployment({ replicas: 2 });
  annotate(world, MachineDeployments, 'web', { first: 'yes' });
  await world.run({ seconds: 1 });
  annotate(world, MachineDeployments, 'web', { first: undefined, later: 'yes' });
  await rollTo(world, 'large', 'huge');
  for (const [revision, className] of [
    [undefined, 'large'],
    [1, 'small'],
  ]) {
    editWeb(world, { rollbackTo: { revision } });
    await world.run({ minutes: 3 });
    t.same(classesOf(world), [className, className]);
  }
  t.same(web(world).spec.template, aMachineDeployment('web').spec.template);
  t.same(web(world).metadata.annotations, {
    first: 'yes',
    [Annotation.revision]: '5',
  });
  t.same(
    messages(world, 'DeploymentRollback'),
    [2, 1].map((revision) => `Rolled back deployment "web" to revision ${revision}`),
  );
});

for (const [revision, reason, message] of [
  [0, 'DeploymentRollbackRevisionNotFound', 'Unable to find last revision.'],
  [7, 'DeploymentRollbackRevisionNotFound', 'Unable to find the revision to rollback to.'],
  [
    1,
    'DeploymentRollbackTemplateUnchanged',
    'The rollback revision contains the same template as current deployment "web"',
  ],
]) {
  t.test(`a rollback to revision ${revision} of one is cleared with a warning`, async (t) => {
    const world = await withDeployment({});
    const { spec } = web(world);
    editWeb(world, { rollbackTo: { revision } });
    await world.run({ seconds: 5 });
    t.same(web(world).spec, spec);
    t.has(world.events(reason), [{ type: 'Warning', message }]);
  });
}

t.test('old sets are kept up to the history limit', async (t) => {
  const world = await withDeployment({});
  await rollTo(world, 'large', 'huge');
  for (const [revisionHistoryLimit, kept] of [
    [undefined, { small: 0, large: 0 }],
    [1, { large: 0 }],
    [0, {}],
  ]) {
    editWeb(world, { revisionHistoryLimit });
    await world.run({ seconds: 5 });
    t.same(sizes(world), { ...kept, huge: 1 });
  }
});

t.test('a set past the limit that still has machines is kept, and no younger one goes instead', async (t) => {
  const world = await withDeployment({ strategy: rolling(2, 0) });
  const release = holdMachines(world);
  await rollTo(world, 'large', 'huge');
  editWeb(world, { paused: true, revisionHistoryLimit: 1 });
  await world.run({ minutes: 1 });
  t.same(sizes(world), { small: 0, large: 0, huge: 1 });
  release();
  await world.run({ minutes: 1 });
  t.same(sizes(world), { large: 0, huge: 1 });
});

t.test('a rollback waits for the end of a pause, and keeps the template that it leaves as a revision', async (t) => {
  const world = await withDeployment({});
  const machines = liveNames(world);
  editWeb(world, { paused: true, rollbackTo: {} });
  await rollTo(world, 'large');
  t.same([sizes(world), web(world).spec.rollbackTo], [{ small: 1 }, {}]);
  editWeb(world, { paused: false });
  await world.run({ minutes: 1 });
  t.same([sizes(world), liveNames(world), world.cloud.vms.length], [{ small: 1, large: 0 }, machines, 1]);
});

t.test('a deadline that passes before there is a new set names the deployment', async (t) => {
  const world = await withDeployment({ replicas: 2, strategy: { type: 'Recreate' }, progressDeadlineSeconds: 60 });
  const [first] = liveNames(world);
  holdMachines(world);
  await rollTo(world, 'large');
  world.edit(Machines, first, { metadata: { finalizers: [] } });
  await world.run({ minutes: 2 });
  t.equal(condition(world, 'Progressing').message, 'Machine Deployment "web" has timed out progressing.');
});
