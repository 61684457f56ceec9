import t from 'tap';
import { MachineClasses, MachineDeployments, MachineSets, Machines, Nodes } from '../../../kube/kinds/resources.ts';
import { Annotation, Finalizer, Label } from '../../../kube/kinds/wire-keys.ts';
import { setNameFor, templateHash } from '../../../kube/rules/template.ts';
import { aMachineDeployment, aMachineSet, ownedBy } from '../../support/builders.ts';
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
  liveNames,
  marksOf,
  marksOn,
  messages,
  nameOf,
  rolling,
  setFor,
  sizes,
  staysQuiet,
  useClass,
  watchBounds,
  web,
  withDeployment,
} from './scenes.ts';

const progress = (world) => condition(world, 'Progressing').reason;
const revisions = (world) =>
  Object.fromEntries(
    world.list(MachineSets).map((set) => [set.spec.template.spec.class.name, annotation(set, Annotation.revision)]),
  );
const banned = ['scale-down-disabled', 'scale-down-disabled-by-mcm'];

async function rollTo(world, ...classNames) {
  for (const name of classNames) {
    useClass(world, name);
    await world.run({ minutes: 3 });
  }
}

t.test('a deployment makes one set, named and labelled for its template', async (t) => {
  const world = emptyScene();
  const annotations = {
    team: 'a',
    empty: '',
    [Annotation.lastAppliedConfiguration]: '{}',
    [Annotation.lastScaledByAutoscaler]: '2026-01-01T00:00:00Z',
  };
  const spec = { replicas: 2, minReadySeconds: 500, autoPreserveFailedMachineMax: 1 };
  const [deployment] = world.add(aMachineDeployment('web', { metadata: { annotations }, spec }));
  await world.run({ seconds: 5 });
  t.has(condition(world, 'Available'), { status: 'False', reason: 'MinimumReplicasUnavailable' });
  t.match(world.entry(deploymentKey), { reason: 'machines-pending' });
  await world.run({ seconds: 10 });

  const [set] = world.list(MachineSets);
  const hash = templateHash(deployment.spec.template);
  const labels = { name: 'web', [Label.templateHash]: hash };
  t.equal(nameOf(set), setNameFor('web', hash));
  t.has(set, {
    metadata: { labels, ownerReferences: ownedBy(deployment) },
    spec: { ...spec, selector: { matchLabels: labels }, template: { metadata: { labels } } },
  });
  const { 'machine.sapcloud.io/name-counter': _, ...inherited } = set.metadata.annotations;
  t.same(inherited, {
    team: 'a',
    [Annotation.revision]: '1',
    [Annotation.desiredReplicas]: '2',
    [Annotation.maxReplicas]: '3',
  });

  t.has(web(world).metadata, { finalizers: [Finalizer.manager], annotations: { [Annotation.revision]: '1' } });
  t.has(web(world).status, {
    replicas: 2,
    updatedReplicas: 2,
    readyReplicas: 2,
    availableReplicas: 2,
    observedGeneration: 1,
  });
  t.has(condition(world, 'Available'), { status: 'True', message: 'Deployment has minimum availability.' });
  t.has(condition(world, 'Progressing'), {
    status: 'True',
    reason: 'NewMachineSetAvailable',
    message: `MachineSet "${nameOf(set)}" has successfully progressed.`,
  });
  t.has(world.events('ScalingMachineSet'), [
    { message: `Scaled up machine set ${nameOf(set)} to 2`, source: { component: 'machine-controller-manager' } },
  ]);
  t.same(world.timers(deploymentKey), []);
  await staysQuiet(t, world);
  t.same(
    world.sent(({ key, kind }) => key === deploymentKey && ['Machine', 'Node'].includes(kind)),
    [],
    'it never looked at a machine',
  );
});

t.test('scaling, to zero and back, and a failing machine never look like a rollout', async (t) => {
  const world = await withDeployment({ replicas: 2 });
  const before = condition(world, 'Progressing');
  holdMachines(world);
  for (const replicas of [undefined, 4, 3]) {
    editWeb(world, { replicas });
    await world.run({ minutes: 1 });
    t.equal(liveNames(world).length, replicas ?? 0);
  }
  failMachine(world, liveNames(world)[0]);
  await world.run({ minutes: 1 });
  t.same(condition(world, 'Progressing'), before);
});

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

t.test('live fields, annotations and edits of the class roll nothing and leave old sets alone', async (t) => {
  const world = await withDeployment({ replicas: 1 });
  await rollTo(world, 'large');
  const machines = liveNames(world);
  const spec = { drainTimeout: '3m', nodeTemplate: { metadata: { labels: { pool: 'a' } } } };
  editWeb(world, {
    paused: true,
    minReadySeconds: 5,
    autoPreserveFailedMachineMax: 2,
    template: { metadata: { creationTimestamp: null, stray: 1 }, spec },
  });
  annotate(world, MachineDeployments, 'web', { team: 'a', [Annotation.effectiveCreationTimeout]: '7m' });
  world.edit(MachineClasses, 'large', { providerSpec: { image: 'newer' } });
  await world.run({ minutes: 1 });
  t.has(setFor(world, 'large').spec, { minReadySeconds: 5, autoPreserveFailedMachineMax: 2, template: { spec } });
  t.has(setFor(world, 'small').spec, {
    autoPreserveFailedMachineMax: undefined,
    template: { spec: { drainTimeout: undefined } },
  });
  t.has(world.machines()[0].spec, spec);
  t.equal(annotation(setFor(world, 'large'), Annotation.effectiveCreationTimeout), '7m');

  editWeb(world, { paused: false });
  annotate(world, MachineDeployments, 'web', { team: undefined, [Annotation.effectiveCreationTimeout]: undefined });
  await world.run({ minutes: 1 });
  t.has(setFor(world, 'large').metadata.annotations, {
    team: 'a',
    [Annotation.effectiveCreationTimeout]: undefined,
    [Annotation.revision]: '2',
    [Annotation.revisionHistory]: undefined,
  });
  t.same(liveNames(world), machines);
});

t.test('a name that is taken raises the collision count', async (t) => {
  const world = emptyScene();
  const deployment = aMachineDeployment('web');
  world.add(
    aMachineSet(setNameFor('web', templateHash(deployment.spec.template)), { spec: { replicas: 0 } }),
    deployment,
  );
  await world.run({ minutes: 1 });
  t.has(web(world).status, { collisionCount: 1, availableReplicas: 1 });
  t.ok(world.get(MachineSets, setNameFor('web', templateHash(deployment.spec.template, 1))));
});

t.test('a set that cannot be created is reported until it can', async (t) => {
  const world = emptyScene();
  const refusal = world.fail({ verb: 'create', kind: 'MachineSet' }, { status: 403, times: Infinity });
  world.add(aMachineDeployment('web'));
  await world.run({ minutes: 1 });
  t.match(condition(world, 'Progressing'), {
    status: 'False',
    reason: 'MachineSetCreateError',
    message: /^Failed to create new machine set "web-\w+": /,
  });
  t.equal(world.events('MachineSetCreateError').length, 1);
  refusal.remove();
  await world.until(() => progress(world) === 'NewMachineSetCreated');
});

t.test('a selector on the hash label makes no sets, rather than sets without end', async (t) => {
  const labels = { [Label.templateHash]: 'mine' };
  const world = await withDeployment({ selector: { matchLabels: labels }, template: { metadata: { labels } } });
  t.same(world.list(MachineSets), []);
  t.match(condition(world, 'Progressing').message, /spec.selector must not depend on/);
});

t.test('an adopted set gets the hash label without losing a machine, and a relabelled one is released', async (t) => {
  const world = emptyScene();
  const spec = { replicas: 3, autoPreserveFailedMachineMax: 1 };
  world.add(aMachineSet('web', { metadata: { labels: { name: 'web' } }, spec }));
  await world.run({ minutes: 1 });
  const machines = liveNames(world);
  failMachine(world, machines[0]);
  const [deployment] = world.add(aMachineDeployment('web', { spec }));
  await world.until(() => condition(world, 'Progressing'));
  await world.run({ minutes: 1 });

  const [set, ...others] = world.list(MachineSets);
  const labels = { [Label.templateHash]: templateHash(deployment.spec.template) };
  t.has(set, {
    metadata: { labels, ownerReferences: ownedBy(deployment) },
    spec: { selector: { matchLabels: labels } },
    status: { fullyLabeledReplicas: 3 },
  });
  t.same([others, liveNames(world)], [[], machines]);

  world.edit(MachineSets, 'web', { metadata: { labels: { name: 'debug' } } });
  await world.run({ minutes: 1 });
  t.notOk(world.get(MachineSets, 'web').metadata.ownerReferences);
  t.equal(liveNames(world).length, 6);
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
  release();
  await world.run({ minutes: 3 });
  t.same([sizes(world), world.entry(deploymentKey).reason], [{ small: 2, large: 1 }, 'paused']);
  editWeb(world, { paused: false });
  await world.until(() => progress(world) === 'DeploymentResumed');
  await world.run({ minutes: 1 });
  t.same(sizes(world), { small: 0, large: 3 });
});

t.test('a missed progress deadline is reported on time, survives a pause, and is cleared by progress', async (t) => {
  const world = await withDeployment({ replicas: 1, progressDeadlineSeconds: 200 });
  useClass(world, 'broken');
  await world.run({ seconds: 199 });
  t.equal(progress(world), 'MachineSetUpdated');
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
  t.same(web(world).metadata.annotations, { first: 'yes', [Annotation.revision]: '5' });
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
  editWeb(world, { strategy: rolling(1, 1) });
  await world.run({ minutes: 1 });
  t.same([classesOf(world), progress(world)], [['broken'], 'NewMachineSetAvailable']);
});

t.test("a set's failure to create shows on the deployment while it lasts", async (t) => {
  const world = await withDeployment({});
  const quota = world.fail({ verb: 'create', kind: 'Machine' }, { status: 403, times: Infinity });
  editWeb(world, { replicas: 2 });
  await world.run({ seconds: 5 });
  t.has(condition(world, 'ReplicaFailure'), { status: 'True', reason: 'FailedCreate' });
  quota.remove();
  await world.run({ minutes: 1 });
  t.notOk(condition(world, 'ReplicaFailure'));
});

t.test('a deployment that selects everything does nothing but say so', async (t) => {
  const world = emptyScene();
  world.add(aMachineSet('other'), aMachineDeployment('web', { spec: { selector: { matchLabels: undefined } } }));
  await world.run({ minutes: 1 });
  t.same(web(world).status, { observedGeneration: 1 });
  t.same(messages(world, 'SelectingAll'), [
    'This deployment is selecting all machines. A non-empty selector is required.',
  ]);
  t.same(
    world.list(MachineSets).map(({ metadata }) => metadata.ownerReferences),
    [undefined],
  );
});

t.test('a deleted deployment takes its sets with it, even in mid-rollout and invalid', async (t) => {
  const world = await withDeployment({ replicas: 2 });
  await rollTo(world, 'broken');
  editWeb(world, { strategy: undefined, selector: undefined });
  await world.run({ seconds: 5 });
  t.match(messages(world, 'ValidationFailed'), [/spec.selector: .*spec.strategy.type: /]);
  world.delete(MachineDeployments, 'web');
  await world.until(() => !web(world), { minutes: 1 });
  t.same([world.list(MachineSets), world.machines(), world.cloud.liveVms], [[], [], []]);
});

t.test('a deployment that is deleted with the orphan policy leaves its sets', async (t) => {
  const world = await withDeployment({});
  world.edit(MachineDeployments, 'web', { metadata: { finalizers: [Finalizer.manager, 'orphan'] } });
  world.delete(MachineDeployments, 'web');
  await world.run({ minutes: 1 });
  t.same([web(world).metadata.finalizers, sizes(world), liveNames(world).length], [['orphan'], { small: 1 }, 1]);
});

t.test('a rollout ends without events, by the poll alone', async (t) => {
  const world = await withDeployment({ replicas: 3 }, { events: false });
  useClass(world, 'large');
  await world.run({ minutes: 10 });
  t.same(classesOf(world), ['large', 'large', 'large']);
});
