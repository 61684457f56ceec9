import t from 'tap';
import { MachineClasses, MachineDeployments, MachineSets } from '../../../kube/kinds/resources.ts';
import { Annotation, Finalizer, Label } from '../../../kube/kinds/wire-keys.ts';
import { setNameFor, templateHash } from '../../../kube/rules/template.ts';
import { aMachineDeployment, aMachineSet, ownedBy } from '../../support/builders.ts';
import { refusal } from '../world/refusal.ts';
import {
  annotate,
  annotation,
  condition,
  deploymentKey,
  editWeb,
  emptyScene,
  failMachine,
  holdMachines,
  liveNames,
  marksOn,
  messages,
  nameOf,
  progress,
  rollTo,
  setFor,
  sizes,
  staysQuiet,
  web,
  withDeployment,
} from './scenes.ts';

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
  t.has(condition(world, 'Available'), {
    status: 'False',
    reason: 'MinimumReplicasUnavailable',
    message: 'Deployment does not have minimum availability.',
  });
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
  const quota = world.fail({ verb: 'create', kind: 'MachineSet' }, { status: 403, times: Infinity });
  world.add(aMachineDeployment('web'));
  await world.run({ minutes: 1 });
  t.match(condition(world, 'Progressing'), {
    status: 'False',
    reason: 'MachineSetCreateError',
    message: /^Failed to create new machine set "web-\w+": /,
  });
  t.equal(world.events('MachineSetCreateError').length, 1);
  quota.remove();
  await world.until(() => progress(world) === undefined);
  t.equal(world.list(MachineSets).length, 1);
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

t.test(
  "of several sets with the deployment's template the oldest is the new one, and odd revisions are skipped",
  async (t) => {
    const world = emptyScene();
    const twin = (name, creationTimestamp, revision) => {
      const labels = { name: 'web', [Label.templateHash]: name };
      const metadata = { labels, creationTimestamp, annotations: { [Annotation.revision]: revision } };
      return aMachineSet(name, {
        metadata,
        spec: { replicas: 0, selector: { matchLabels: labels }, template: { metadata: { labels } } },
      });
    };
    world.add(
      twin('younger', '2025-06-02T00:00:00Z', '4'),
      twin('zeroth', '2025-06-01T00:00:00Z', '2'),
      twin('odd', '2025-06-03T00:00:00Z', 'nine'),
      aMachineDeployment('web'),
    );
    await world.run({ minutes: 1 });
    t.match(liveNames(world), [/^zeroth-/]);
    t.has(world.get(MachineSets, 'zeroth').metadata.annotations, {
      [Annotation.revision]: '5',
      [Annotation.revisionHistory]: '2',
    });
  },
);

t.test('a hash that one of its sets has already raises the collision count too', async (t) => {
  const world = emptyScene();
  const deployment = aMachineDeployment('web');
  const labels = { name: 'web', [Label.templateHash]: templateHash(deployment.spec.template) };
  const template = { metadata: { labels }, spec: { class: { name: 'large' } } };
  world.add(
    aMachineSet('earlier', {
      metadata: { labels },
      spec: { replicas: 0, selector: { matchLabels: labels }, template },
    }),
    deployment,
  );
  await world.run({ minutes: 1 });
  t.same([web(world).status.collisionCount, sizes(world)], [1, { large: 0, small: 1 }]);
});

t.test('a set that a terminating namespace refuses raises no condition or Event', async (t) => {
  const world = emptyScene();
  const error = refusal('Forbidden', 'the namespace is being terminated', [{ reason: 'NamespaceTerminating' }]);
  const trap = world.fail({ verb: 'create', kind: 'MachineSet' }, { error, times: Infinity });
  world.add(aMachineDeployment('web'));
  await world.run({ minutes: 1 });
  t.ok(trap.hits);
  t.same([condition(world, 'Progressing'), world.events('MachineSetCreateError')], [undefined, []]);
});

t.test('two deployments with the same selector and template never touch what the other owns', async (t) => {
  const world = await withDeployment({ replicas: 2 });
  const machines = liveNames(world);
  world.add(aMachineDeployment('web', { metadata: { name: 'twin' }, spec: { replicas: 2 } }));
  await world.run({ minutes: 1 });
  t.equal(liveNames(world).length, 4);
  world.edit(MachineDeployments, 'twin', { spec: { template: { spec: { class: { name: 'large' } } } } });
  await world.run({ minutes: 3 });
  world.delete(MachineDeployments, 'twin');
  await world.run({ minutes: 1 });
  t.same([world.machines().map(nameOf), world.nodes().flatMap(marksOn)], [machines, []]);
});
