import t from 'tap';
import { freeNames } from '../../../functions/machine-set/names.ts';
import { MachineSets, Machines, Nodes } from '../../../kube/kinds/resources.ts';
import { Annotation, Finalizer, Label, OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { aMachine, aMachineSet, ownedBy } from '../../support/builders.ts';
import {
  annotate,
  annotation,
  emptyScene,
  failMachine,
  holdMachines,
  liveNames,
  messages,
  nameOf,
  setKey,
  staysQuiet,
  withSet,
} from './scenes.ts';

const theSet = (world) => world.get(MachineSets, 'web');
const resize = (world, replicas) => world.edit(MachineSets, 'web', { spec: { replicas } });
const creates = { verb: 'create', kind: 'Machine' };
const deletes = { verb: 'delete', kind: 'Machine' };
const labelled = { metadata: { labels: { name: 'web' } } };

t.test('a set makes its machines from its template, and reports on them', async (t) => {
  const world = emptyScene();
  const metadata = { name: 'ignored', annotations: { team: 'a' }, finalizers: ['example.com/mine'] };
  const spec = { replicas: 2, machineClass: { name: 'ignored' }, template: { metadata, spec: { drainTimeout: '5m' } } };
  const [set] = world.add(
    aMachineSet('web', { metadata: { annotations: { [Annotation.effectiveCreationTimeout]: '7m' } }, spec }),
  );
  world.before(creates, () =>
    t.same(theSet(world).metadata.finalizers, [Finalizer.manager], 'the finalizer comes first'),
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
  t.strictSame(theSet(world).status, { ...counts, lastOperation: { lastUpdateTime: '2026-01-01T00:00:10Z' } });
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
    t.has(theSet(world).status, { replicas: 2, readyReplicas: 2 });
  });
}

t.test('scaling costs a set one list a pass, and one request a machine', async (t) => {
  const world = await withSet({ replicas: 1 });
  for (const [replicas, verb] of [
    [250, 'create'],
    [1, 'delete'],
  ]) {
    resize(world, replicas);
    const own = (await world.run({ minutes: 2 })).requests.filter(
      ({ key, kind }) => key === setKey && kind === 'Machine',
    );
    t.same(new Set(own.map((request) => request.verb)), new Set(['list', verb]));
    const writes = own.filter((request) => request.verb === verb);
    t.equal(writes.length, 249);
    t.equal(liveNames(world).length, replicas);
  }
});

t.test('one pass creates or deletes at most a hundred machines, and asks for the next', async (t) => {
  const world = emptyScene({ workers: 0 });
  world.add(aMachineSet('web', { spec: { replicas: 130 } }));
  t.match(await world.pass(setKey), { kind: 'waiting', reason: 'creating-machines' });
  t.equal(liveNames(world).length, 100);
  await world.pass(setKey);
  resize(world, 0);
  await world.pass(setKey);
  t.equal(liveNames(world).length, 30);
  t.ok(world.entry(setKey).dueAt <= world.now());
});

t.test('a pass near the end of its run creates nothing, and asks for the next', async (t) => {
  const world = emptyScene({ workers: 0 });
  world.pool.deadline = () => world.now() + 500;
  world.add(aMachineSet('web'));
  t.match(await world.pass(setKey), { reason: 'creating-machines' });
  t.same(liveNames(world), []);
});

t.test('a wave with an error is the last, and the condition stays until a clean pass', async (t) => {
  const world = emptyScene({ workers: 0 });
  world.add(aMachineSet('web', { spec: { replicas: 50 } }));
  const quota = world.fail(
    (request) => request.kind === 'Machine' && request.verb === 'create' && world.machines().length >= 4,
    { status: 403, times: Infinity },
  );
  t.match(await world.pass(setKey), { kind: 'failed', message: /^Cannot create machines/ });
  t.equal(world.sent(creates).length, 1 + 2 + 4);
  const conditions = theSet(world).status.machineSetCondition;
  t.match(conditions, [{ type: 'ReplicaFailure', status: 'True', reason: 'FailedCreate' }]);
  t.same(messages(world, 'FailedCreate'), [`Error creating: ${conditions[0].message}`]);

  await world.run({ seconds: 5 });
  await world.pass(setKey);
  t.same(theSet(world).status.machineSetCondition, conditions);
  quota.remove();
  await world.pass(setKey);
  t.has(theSet(world).status, { replicas: 50, machineSetCondition: undefined });
});

t.test('a delete that is refused raises the condition and is tried again', async (t) => {
  const world = await withSet({ replicas: 2 });
  const refusal = world.fail(deletes, { status: 403, times: Infinity });
  resize(world, 1);
  await world.run({ seconds: 1 });
  t.match(theSet(world).status.machineSetCondition, [{ type: 'ReplicaFailure', reason: 'FailedDelete' }]);
  t.match(messages(world, 'FailedDelete'), [/^Error deleting: /]);
  refusal.remove();
  await world.run({ seconds: 30 });
  t.has(theSet(world).status, { replicas: 1, machineSetCondition: undefined });
});

t.test('a template without labels creates nothing', async (t) => {
  const selector = { matchLabels: undefined, matchExpressions: [{ key: 'name', operator: 'DoesNotExist' }] };
  const world = await withSet({ selector, template: { metadata: { labels: undefined } } });
  t.same(world.machines(), []);
  t.match(world.entry(setKey), { state: 'failed', message: /unable to create machines, no labels$/ });
});

const mishaps = {
  'a reply is lost': (world, nth) => world.fail(nth, { status: 0, when: 'after' }),
  'the worker dies': (world, nth) => world.crash(nth),
  'the worker outlives its lock': (world, nth) => world.freeze(nth, { seconds: 30 }, 'before'),
};
for (const [mishap, arrange] of Object.entries(mishaps)) {
  t.test(`no machine too many is made or deleted when ${mishap}`, async (t) => {
    const world = await withSet({ replicas: 0 });
    const third = (verb) => {
      let seen = 0;
      return (request) => request.verb === verb && request.kind === 'Machine' && ++seen === 3;
    };
    const traps = [arrange(world, third('create')), arrange(world, third('delete'))];
    resize(world, 8);
    await world.run({ minutes: 2 });
    t.equal(world.cloud.vms.length, 8);
    resize(world, 3);
    await world.run({ minutes: 2 });
    t.same([world.cloud.vms.length, world.cloud.liveVms.length], [8, 3]);
    t.same(
      traps.map(({ hits }) => hits),
      [1, 1],
    );
  });
}

t.test('exactly as many machines are made as a quickly rising size ends at', async (t) => {
  const world = await withSet({ replicas: 0 });
  world.wire.latency = () => 7;
  for (let replicas = 1; replicas <= 40; replicas++) {
    resize(world, replicas);
    await world.run({ ms: 9 });
  }
  await world.run({ minutes: 1 });
  t.equal(world.cloud.vms.length, 40);
});

t.test("a stranger's name is passed over, and no name ever comes back", async (t) => {
  const world = await withSet({ replicas: 0 });
  const [taken] = freeNames(theSet(world), new Set(), 1);
  world.add(aMachine(taken));
  for (const replicas of [3, 0, 3]) {
    resize(world, replicas);
    await world.run({ minutes: 1 });
  }
  t.equal(new Set(world.cloud.vms.map(({ machine }) => machine)).size, 7);
  t.notOk(world.get(Machines, taken).metadata.ownerReferences);
});

t.test('a size that rises again during the pass saves the machines', async (t) => {
  const world = await withSet({ replicas: 3 });
  world.after({ key: setKey, verb: 'list' }, () => resize(world, 3));
  resize(world, 1);
  await world.run({ minutes: 1 });
  t.same(world.sent(deletes), []);
});

t.test('a machine that changed after it was chosen is judged again', async (t) => {
  const world = await withSet({ replicas: 2 });
  const [first] = liveNames(world);
  world.before(deletes, () => annotate(world, Machines, first, { [Annotation.priority]: '9' }));
  resize(world, 1);
  await world.run({ minutes: 1 });
  t.same(liveNames(world), [first]);
  t.notOk(theSet(world).status.machineSetCondition);
});

t.test('a deleted machine neither counts nor is available, though its phase still says Running', async (t) => {
  const world = await withSet({ replicas: 3 });
  world.pool.size = 0;
  resize(world, 2);
  await world.pass(setKey);
  await world.pass(setKey);
  const [{ name }, ...more] = world.sent(deletes);
  t.same(more, []);
  t.has(theSet(world).status, { replicas: 3, availableReplicas: 2 });
  t.equal(world.get(Machines, name).status.lastOperation.type, 'Create', 'its status is left to its own pass');
  t.match(world.history(`Machine/default/${name}`).at(-1), /first in the scale-down order/);
});

t.test('a failed machine is deleted, and then replaced without waiting for it to go', async (t) => {
  const world = await withSet({ replicas: 2 });
  const [name] = liveNames(world);
  holdMachines(world);
  world.before(creates, () => t.ok(world.get(Machines, name).metadata.deletionTimestamp));
  failMachine(world, name);
  await world.run({ seconds: 1 });
  t.equal(world.machines().length, 3);
  t.equal(world.machines().filter((machine) => annotation(machine, OwnAnnotation.replaces) === name).length, 1);
  t.notOk(annotation(theSet(world), OwnAnnotation.vacancies));
  t.equal(world.measurements.filter((each) => each.name === 'mcm_machine_stale_machines_total').length, 1);
  t.match(world.history(`Machine/default/${name}`).join('\n'), /it had failed \(It was unhealthy\)/);
});

t.test('a set that may not grow still deletes its failed machines', async (t) => {
  const world = await withSet({ replicas: 2 });
  world.edit(MachineSets, 'web', { metadata: { labels: { [Label.scaleUpDisabled]: '' } }, spec: { replicas: 4 } });
  const [failing, healthy] = liveNames(world);
  failMachine(world, failing);
  await world.run({ minutes: 1 });
  t.same(world.machines().map(nameOf), [healthy]);
  t.notOk(annotation(theSet(world), OwnAnnotation.vacancies));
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

t.test('machines whose last operation failed are listed by name', async (t) => {
  const world = emptyScene();
  world.cloud.always('create', 'Unavailable');
  world.add(aMachineSet('web', { spec: { replicas: 3 } }));
  await world.run({ seconds: 2 });
  const expected = liveNames(world).map((name) => ({
    name,
    ownerRef: 'web',
    lastOperation: { type: 'Create', state: 'Failed' },
  }));
  t.has(theSet(world).status.failedMachines, expected);
  world.cloud.always('create', 'OK');
  await world.run({ minutes: 5 });
  t.notOk(theSet(world).status.failedMachines);
});

t.test('a deleted set takes its machines with it, preserved ones too, and goes last', async (t) => {
  const world = await withSet({ replicas: 2, autoPreserveFailedMachineMax: 1 });
  failMachine(world, liveNames(world)[0]);
  const release = holdMachines(world);
  await world.run({ minutes: 1 });
  world.delete(MachineSets, 'web');
  await world.run({ minutes: 1 });
  t.same(liveNames(world), []);
  t.has(theSet(world).status, { replicas: 2, availableReplicas: undefined });
  release();
  await world.run({ seconds: 1 });
  t.same([theSet(world), world.cloud.vms.length, world.cloud.liveVms], [undefined, 2, []]);
});

t.test('a set that is deleted with the orphan policy leaves its machines', async (t) => {
  const world = await withSet({ replicas: 2 });
  world.edit(MachineSets, 'web', { metadata: { finalizers: [Finalizer.manager, 'orphan'] } });
  world.delete(MachineSets, 'web');
  await world.run({ minutes: 1 });
  t.equal(liveNames(world).length, 2);
  t.same(theSet(world).metadata.finalizers, ['orphan']);
});

t.test('an invalid set is reported by field and left alone', async (t) => {
  const world = emptyScene();
  world.add(aMachine('bystander'), aMachineSet('web', { spec: { selector: { matchLabels: undefined } } }));
  await world.run({ hours: 13 });
  t.has(theSet(world), { metadata: { finalizers: undefined }, status: undefined });
  t.same(
    world.machines().map(({ metadata }) => [metadata.name, metadata.ownerReferences]),
    [['bystander', undefined]],
  );
  t.equal(messages(world, 'ValidationFailed').length, 1);
  t.match(messages(world, 'ValidationFailed'), [/^spec.selector: /]);
});

t.test('a set that has lost its selector can still be deleted, with its machines and no others', async (t) => {
  const world = await withSet({ replicas: 2 });
  world.add(aMachine('bystander'));
  world.edit(MachineSets, 'web', { spec: { selector: undefined } });
  world.delete(MachineSets, 'web');
  await world.run({ minutes: 1 });
  t.same([theSet(world), liveNames(world)], [undefined, ['bystander']]);
});

t.test('the newest failures are preserved up to the limit, and hold their slots until they expire', async (t) => {
  const world = await withSet({
    replicas: 1,
    autoPreserveFailedMachineMax: 1,
    template: { spec: { machinePreserveTimeout: '1h' } },
  });
  const [older] = liveNames(world);
  resize(world, 2);
  await world.run({ minutes: 1 });
  const newer = liveNames(world).find((name) => name !== older);
  for (const name of [older, newer]) failMachine(world, name);
  await world.run({ minutes: 1 });
  t.notOk(world.get(Machines, older));
  t.has(theSet(world).status, {
    replicas: 2,
    readyReplicas: 1,
    preservedFailedReplicas: 1,
    autoPreserveFailedMachineCount: 1,
    failedMachines: undefined,
  });
  t.match(world.entry(setKey).message, `Failed machine ${newer} is preserved`);

  await world.run({ minutes: 60 });
  t.notOk(world.get(Machines, newer));
  t.has(theSet(world).status, { readyReplicas: 2, preservedFailedReplicas: undefined });
  t.match(world.history(`Machine/default/${newer}`).join('\n'), /its preservation ended/);
});

t.test('lowering the limit by one gives up exactly one machine, whatever the status says', async (t) => {
  const world = await withSet({ replicas: 2, autoPreserveFailedMachineMax: 2 });
  const [first, second] = liveNames(world);
  for (const name of [first, second]) failMachine(world, name);
  await world.run({ minutes: 1 });
  world.edit(MachineSets, 'web', {
    spec: { autoPreserveFailedMachineMax: 1 },
    status: { autoPreserveFailedMachineCount: 5 },
  });
  for (let pass = 0; pass < 5; pass++) await world.pass(setKey);
  await world.run({ minutes: 1 });
  t.same(
    world
      .sent(deletes)
      .filter(({ result }) => result === 'ok')
      .map(({ name }) => name),
    [first],
  );
});

t.test('a failed machine is kept while its Node cannot be read', async (t) => {
  const world = await withSet({ replicas: 1 });
  const [name] = liveNames(world);
  const outage = world.fail({ key: setKey, kind: 'Node' }, { times: Infinity });
  failMachine(world, name);
  await world.run({ minutes: 2 });
  t.same(liveNames(world), [name]);
  t.match(world.entry(setKey), { reason: 'node-unreadable' });
  annotate(world, Nodes, name, { [Annotation.preserve]: 'when-failed' });
  outage.remove();
  await world.run({ minutes: 2 });
  t.same(liveNames(world), [name]);
  resize(world, 0);
  await world.run({ minutes: 1 });
  t.same(world.machines(), [], 'preservation does not outrank the size');
});
