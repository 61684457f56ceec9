import t from 'tap';
import { freeNames } from '../../../functions/machine-set/names.ts';
import { MachineSets, Machines } from '../../../kube/kinds/resources.ts';
import { Annotation } from '../../../kube/kinds/wire-keys.ts';
import { aMachine, aMachineSet } from '../../support/builders.ts';
import {
  annotate,
  creates,
  deletes,
  emptyScene,
  failMachine,
  holdMachines,
  liveNames,
  messages,
  resize,
  setKey,
  webSet,
  withSet,
} from './scenes.ts';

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

t.test('a pass that starts over before it deletes does not report the new size as observed', async (t) => {
  const world = emptyScene({ workers: 0 });
  world.add(aMachineSet('web', { spec: { replicas: 3 } }));
  await world.pass(setKey);
  resize(world, 1);
  world.after({ verb: 'list', kind: 'Machine' }, () => annotate(world, MachineSets, 'web', { touched: 'yes' }));
  t.match(await world.pass(setKey), { reason: 'set-changed' });
  t.equal(liveNames(world).length, 3);
  t.ok(webSet(world).status.observedGeneration < webSet(world).metadata.generation);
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
  const conditions = webSet(world).status.machineSetCondition;
  t.match(conditions, [{ type: 'ReplicaFailure', status: 'True', reason: 'FailedCreate' }]);
  t.same(messages(world, 'FailedCreate'), [`Error creating: ${conditions[0].message}`]);

  await world.run({ seconds: 5 });
  await world.pass(setKey);
  t.same(webSet(world).status.machineSetCondition, conditions);
  quota.remove();
  await world.pass(setKey);
  t.has(webSet(world).status, { replicas: 50, machineSetCondition: undefined });
});

t.test('a delete that is refused raises the condition and is tried again', async (t) => {
  const world = await withSet({ replicas: 2 });
  const refusal = world.fail(deletes, { status: 403, times: Infinity });
  resize(world, 1);
  await world.run({ seconds: 1 });
  t.match(webSet(world).status.machineSetCondition, [{ type: 'ReplicaFailure', reason: 'FailedDelete' }]);
  t.match(messages(world, 'FailedDelete'), [/^Error deleting: /]);
  refusal.remove();
  await world.run({ seconds: 30 });
  t.has(webSet(world).status, { replicas: 1, machineSetCondition: undefined });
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

t.test('a late create collides with its repetition, though a machine of a pass that died has gone', async (t) => {
  const world = await withSet({ replicas: 0 });
  const death = world.crash(creates);
  resize(world, 1);
  await world.until(() => death.hits);
  const [first] = liveNames(world);
  const release = holdMachines(world);
  world.delete(Machines, first);
  const freeze = world.freeze(creates, { seconds: 60 }, 'before');
  await world.until(() => freeze.hits);
  release();
  await world.run({ minutes: 2 });
  t.same(
    world.sent(creates).map(({ name }) => name === first),
    [true, false, false],
  );
  t.same([world.sent(deletes).length, liveNames(world).length], [0, 1]);
});

t.test('a late create collides with its repetition, though the set deletes another machine first', async (t) => {
  const world = await withSet({ replicas: 1 });
  const [first] = liveNames(world);
  const [, late] = freeNames(webSet(world), new Set(), 2);
  // The next create overtakes this one, which leaves a gap among the names.
  world.wire.latency = ({ name }) => (name === late ? 5 : 0);
  const freeze = world.freeze({ ...creates, name: late }, { seconds: 60 }, 'before');
  resize(world, 4);
  await world.until(() => freeze.hits);
  failMachine(world, first);
  await world.run({ minutes: 2 });
  t.same(
    world
      .sent({ ...creates, name: late })
      .map(({ result }) => result)
      .sort(),
    ['AlreadyExists', 'ok'],
  );
  t.same([...new Set(world.sent(deletes).map(({ name }) => name))], [first]);
  t.equal(liveNames(world).length, 4);
});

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
  const [taken] = freeNames(webSet(world), new Set(), 1);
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
  t.notOk(webSet(world).status.machineSetCondition);
});

t.test('a deleted machine neither counts nor is available, though its phase still says Running', async (t) => {
  const world = await withSet({ replicas: 3 });
  world.pool.size = 0;
  resize(world, 2);
  await world.pass(setKey);
  await world.pass(setKey);
  const [{ name }, ...more] = world.sent(deletes);
  t.same([more, messages(world, 'SuccessfulDelete')], [[], [`Deleted machine: ${name}`]]);
  t.has(webSet(world).status, { replicas: 3, availableReplicas: 2 });
  t.equal(world.get(Machines, name).status.lastOperation.type, 'Create', 'its status is left to its own pass');
  t.match(world.history(`Machine/default/${name}`).at(-1), /first in the scale-down order/);
});

t.test('the log alone says which VM a machine had, and why both went', async (t) => {
  const world = await withSet({ replicas: 1 });
  const [{ metadata, spec }] = world.machines();
  resize(world, 0);
  await world.run({ minutes: 1 });
  const vm = { machine: metadata.name, providerID: spec.providerID };
  t.match(
    world.logs.filter(({ level, fields }) => level === 'info' && JSON.stringify(fields).includes(metadata.name)),
    [
      { message: 'event', fields: { reason: 'SuccessfulCreate' } },
      { message: 'VM is created', fields: vm },
      { message: 'history', fields: { text: /^Deleted by MachineSet web: / } },
      { message: 'event', fields: { reason: 'SuccessfulDelete' } },
      { message: 'VM is deleted', fields: vm },
      { message: 'history', fields: { text: 'Its VM and its Node are deleted.' } },
    ],
  );
});
