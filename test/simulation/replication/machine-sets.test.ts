import t from 'tap';
import { MachineDeployments, MachineSets, Machines } from '../../../kube/kinds/resources.ts';
import { Annotation, Finalizer } from '../../../kube/kinds/wire-keys.ts';
import { aMachine, aMachineDeployment, aMachineSet, ownedBy } from '../../support/builders.ts';
import {
  creates,
  emptyScene,
  failMachine,
  holdMachines,
  liveNames,
  messages,
  nameOf,
  setKey,
  staysQuiet,
  webSet,
  withSet,
} from './scenes.ts';

const labelled = { metadata: { labels: { name: 'web' } } };

t.test('a set makes its machines from its template, and reports on them', async (t) => {
  const world = emptyScene();
  const metadata = { name: 'ignored', annotations: { team: 'a' }, finalizers: ['example.com/mine'] };
  const spec = { replicas: 2, machineClass: { name: 'ignored' }, template: { metadata, spec: { drainTimeout: '5m' } } };
  const [set] = world.add(
    aMachineSet('web', { metadata: { annotations: { [Annotation.effectiveCreationTimeout]: '7m' } }, spec }),
  );
  world.before(creates, () =>
    t.same(webSet(world).metadata.finalizers, [Finalizer.manager], 'the finalizer comes first'),
  );
  await world.run({ minutes: 1 });

  for (const machine of world.machines()) {
    t.match(nameOf(machine), /^web-[a-z0-9]{5}$/);
    t.same(machine.metadata.ownerReferences, ownedBy(set));
    t.same(machine.metadata.finalizers, ['example.com/mine', Finalizer.manager]);
    t.has(machine.metadata.annotations, {
      team: 'a',
      [Annotation.priority]: '3',
      [Annotation.effectiveCreationTimeout]: '7m',
    });
    t.has(machine.spec, { class: { name: 'small' }, drainTimeout: '5m', creationTimeout: undefined });
  }
  const counts = {
    replicas: 2,
    fullyLabeledReplicas: 2,
    readyReplicas: 2,
    availableReplicas: 2,
    observedGeneration: 1,
  };
  t.strictSame(webSet(world).status, { ...counts, lastOperation: { lastUpdateTime: '2026-01-01T00:00:10Z' } });
  t.same(
    messages(world, 'SuccessfulCreate').sort(),
    liveNames(world).map((name) => `Created Machine: ${name}`),
  );
  t.match(world.events('SuccessfulCreate')[0], { source: { component: 'machineset-controller' } });
  t.same(world.timers(setKey), [], 'an idle set keeps no timer');
  await staysQuiet(t, world);
});

t.test('a set adopts ownerless machines that match, and leaves all others alone', async (t) => {
  const world = emptyScene();
  const other = { apiVersion: 'v1', kind: 'ConfigMap', name: 'notes', uid: 'notes' };
  const namesake = [{ ...other, kind: 'MachineSet', name: 'web', uid: 'earlier', controller: true }];
  const leaving = { deletionTimestamp: '2026-01-01T00:00:00Z', finalizers: ['example.com/hold'] };
  world.add(
    aMachine('orphan', { metadata: { ...labelled.metadata, ownerReferences: [other] } }),
    aMachine('owned', { metadata: { ...labelled.metadata, ownerReferences: namesake } }),
    aMachine('leaving', { metadata: { ...labelled.metadata, ...leaving } }),
    aMachine('unrelated'),
  );
  const [set] = world.add(aMachineSet('web'));
  await world.run({ minutes: 1 });
  const owners = world.machines().map(({ metadata }) => [metadata.name, metadata.ownerReferences]);
  t.same(Object.fromEntries(owners), {
    orphan: [...ownedBy(set), other],
    owned: namesake,
    leaving: undefined,
    unrelated: undefined,
  });
});

t.test('a set whose deployment is gone adopts nothing, since it is about to be collected', async (t) => {
  for (const isGone of [true, false]) {
    const world = emptyScene({ workers: 0 });
    const [owner] = ownedBy(world.add(aMachineDeployment('web'))[0]);
    // As for a set that was made late, for an earlier deployment of that name.
    const ownerReferences = [isGone ? { ...owner, uid: 'earlier' } : owner];
    const [, set] = world.add(aMachine('orphan', labelled), aMachineSet('web', { metadata: { ownerReferences } }));
    await world.pass(setKey);
    t.same(world.get(Machines, 'orphan').metadata.ownerReferences, isGone ? undefined : ownedBy(set));
  }
});

t.test('a set whose deployment is being deleted adopts only if it is to be orphaned', async (t) => {
  for (const finalizers of [[Finalizer.manager], [Finalizer.manager, 'orphan']]) {
    const world = emptyScene({ workers: 0 });
    const ownerReferences = ownedBy(world.add(aMachineDeployment('web', { metadata: { finalizers } }))[0]);
    const [, set] = world.add(aMachine('orphan', labelled), aMachineSet('web', { metadata: { ownerReferences } }));
    world.delete(MachineDeployments, 'web');
    await world.pass(setKey);
    const owners = world.get(Machines, 'orphan').metadata.ownerReferences;
    t.same(owners, finalizers.includes('orphan') ? ownedBy(set) : undefined);
  }
});

t.test('a set that was deleted during its pass adopts nothing', async (t) => {
  const world = emptyScene({ workers: 0 });
  world.add(aMachine('orphan', labelled), aMachineSet('web'));
  world.after({ verb: 'list', kind: 'Machine' }, () => world.delete(MachineSets, 'web'));
  await world.pass(setKey);
  t.notOk(world.get(Machines, 'orphan').metadata.ownerReferences);
});

for (const [how, prepare] of Object.entries({
  'at once': () => {},
  'after Redis was lost': (world) => world.flushRedis(),
})) {
  t.test(`a relabelled machine is released and replaced ${how}`, async (t) => {
    const world = await withSet({ replicas: 2 });
    const [name] = liveNames(world);
    prepare(world);
    world.edit(Machines, name, { metadata: { labels: { name: 'debug' } } });
    await world.run({ seconds: 20 });
    t.notOk(world.get(Machines, name).metadata.ownerReferences);
    t.equal(liveNames(world).length, 3);
    t.has(webSet(world).status, { replicas: 2, readyReplicas: 2 });
  });
}

t.test('a template without labels creates nothing', async (t) => {
  const selector = { matchLabels: undefined, matchExpressions: [{ key: 'name', operator: 'DoesNotExist' }] };
  const world = await withSet({ selector, template: { metadata: { labels: undefined } } });
  t.same(world.machines(), []);
  t.match(world.entry(setKey), { state: 'failed', message: /unable to create machines, no labels$/ });
});

t.test('live fields reach existing machines whole, and other spellings cause no write', async (t) => {
  const template = {
    spec: { drainTimeout: '1h', healthTimeout: '9m', nodeTemplate: { metadata: { labels: { a: '1' } } } },
  };
  const world = await withSet({ replicas: 2, autoPreserveFailedMachineMax: 1, template });
  const [healthy, failed] = liveNames(world);
  failMachine(world, failed);
  await world.run({ minutes: 1 });
  const change = (spec) => world.edit(MachineSets, 'web', { spec: { template: { spec } } });

  change({ drainTimeout: '1h0m0s', nodeTemplate: { spec: {} } });
  t.same(
    (await world.run({ minutes: 1 })).writes.filter(({ kind }) => kind === 'Machine'),
    [],
  );

  change({
    class: { kind: 'Other', name: 'large' },
    healthTimeout: undefined,
    maxEvictRetries: 0,
    nodeTemplate: { metadata: { labels: { a: undefined, b: '2' } } },
  });
  await world.run({ minutes: 1 });
  const { providerID: _, ...spec } = world.get(Machines, healthy).spec;
  t.same(spec, {
    class: { kind: 'Other', name: 'small' },
    drainTimeout: '1h',
    maxEvictRetries: 0,
    nodeTemplate: { metadata: { labels: { b: '2' } }, spec: {} },
  });
  t.has(world.get(Machines, failed).spec, { class: { kind: 'Other' }, healthTimeout: '9m' });
  t.equal(world.cloud.vms.length, 2);
});

t.test('a deleted set takes its machines with it, preserved ones too, and goes last', async (t) => {
  const world = await withSet({ replicas: 2, autoPreserveFailedMachineMax: 1 });
  failMachine(world, liveNames(world)[0]);
  const release = holdMachines(world);
  await world.run({ minutes: 1 });
  world.delete(MachineSets, 'web');
  await world.run({ minutes: 1 });
  t.same(liveNames(world), []);
  t.has(webSet(world).status, { replicas: 2, availableReplicas: undefined });
  release();
  await world.run({ seconds: 1 });
  t.same([webSet(world), world.cloud.vms.length, world.cloud.liveVms], [undefined, 2, []]);
});

t.test('a set that is deleted with the orphan policy leaves its machines', async (t) => {
  const world = await withSet({ replicas: 2 });
  world.edit(MachineSets, 'web', { metadata: { finalizers: [Finalizer.manager, 'orphan'] } });
  world.delete(MachineSets, 'web');
  await world.run({ minutes: 1 });
  t.equal(liveNames(world).length, 2);
  t.same(webSet(world).metadata.finalizers, ['orphan']);
});

t.test('an invalid set is reported by field and left alone', async (t) => {
  const world = emptyScene();
  world.add(aMachine('bystander'), aMachineSet('web', { spec: { selector: { matchLabels: undefined } } }));
  await world.run({ hours: 13 });
  t.has(webSet(world), { metadata: { finalizers: undefined }, status: undefined });
  t.same(
    world.machines().map(({ metadata }) => [metadata.name, metadata.ownerReferences]),
    [['bystander', undefined]],
  );
  t.equal(messages(world, 'ValidationFailed').length, 1);
  t.match(messages(world, 'ValidationFailed'), [/^spec.selector: /]);
});

for (const [fault, selector] of Object.entries({
  missing: undefined,
  'at odds with its template': { matchLabels: { name: 'other' } },
})) {
  t.test(`a set whose selector is ${fault} can still be deleted, with its machines and no others`, async (t) => {
    const world = await withSet({ replicas: 2 });
    world.add(aMachine('bystander', { metadata: { labels: { name: 'other' } } }));
    world.edit(MachineSets, 'web', { spec: { selector } });
    await world.run({ minutes: 1 });
    t.has(webSet(world).status, { replicas: 2 }, 'it releases nothing meanwhile');
    world.delete(MachineSets, 'web');
    await world.run({ minutes: 1 });
    t.same([webSet(world), liveNames(world)], [undefined, ['bystander']]);
  });
}

t.test('a machine that vanishes while it is being adopted is no error', async (t) => {
  const world = emptyScene({ workers: 0 });
  world.add(aMachine('orphan', labelled), aMachineSet('web'));
  world.before({ verb: 'update', kind: 'Machine' }, () => world.delete(Machines, 'orphan'));
  t.match(await world.pass(setKey), { kind: 'settled' });
  t.match(liveNames(world), [/^web-/]);
});
