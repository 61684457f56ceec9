import t from 'tap';
import { MachineClasses, Machines, Namespaces } from '../../kube/kinds/resources.ts';
import { pollKey } from '../../kube/rules/key.ts';
import { conditionOf } from '../../kube/rules/node-conditions.ts';
import { contract } from '../support/api-contract.ts';
import { aMachine, aMachineClass, aNamespace, aSecret } from '../support/builders.ts';
import { leaseMs } from './world/pool.ts';
import { createWorld } from './world.ts';

const passesOver = (world, key) => world.pool.passes.filter((pass) => pass.key === key);

for (const [behaviour, check] of Object.entries(contract)) {
  t.test(`in memory, ${behaviour}`, (t) => check(t, createWorld().api, 'contract'));
}

t.test('without events, a change waits for the poll', async (t) => {
  const world = createWorld({ events: false });
  await world.run({ seconds: 1 });
  world.add(aSecret(), aMachineClass(), aMachine('a'));
  await world.run({ seconds: 55 });
  t.same(passesOver(world, 'Machine/default/a'), []);
  await world.run({ seconds: 10 });
  t.ok(world.entry('Machine/default/a'));
});

t.test("a dead worker's job goes to another once its lease has run out", async (t) => {
  const world = createWorld();
  world.crash({ key: pollKey });
  await world.run({ seconds: 30 });
  const [lost, repeated] = passesOver(world, pollKey);
  t.equal(lost.outcome, undefined);
  t.equal(repeated.beganAt - lost.beganAt, leaseMs + 1);
  t.equal(repeated.outcome.kind, 'waiting');
});

t.test('a failed request is logged with its answer', async (t) => {
  const world = createWorld({ workers: 0 });
  const trap = world.fail({ verb: 'list', kind: 'Machine' }, { status: 503 });
  t.match(await world.pass(pollKey), { kind: 'failed', reason: 'api-error' });
  t.equal(trap.hits, 1);
  t.match(world.requests.at(-1), { key: pollKey, system: 'control', result: 'ServiceUnavailable' });
  t.match(world.timers(pollKey), [{ name: 'retry' }]);
});

t.test('the trace says what changed', async (t) => {
  const world = createWorld({ workers: 0 });
  world.add(aMachineClass(), aMachine('a'));
  await world.run({ minutes: 61 });
  world.edit(Machines, 'a', { status: { currentStatus: { phase: 'Failed' } } });
  world.delete(MachineClasses, 'small');
  t.match(world.trace(2), /^1:01:00.000 +Machine a: phase="Failed"\n1:01:00.000 +MachineClass small is gone$/);
});

t.test('a Namespace comes with its first object, and once deleted goes with its last', async (t) => {
  const world = createWorld({ workers: 0, target: 'separate' });
  world.add(aMachine('a', { metadata: { namespace: 'shop', finalizers: ['held'] } }));
  world.add(aNamespace('shop', { metadata: { labels: { team: 'a' } } }));
  t.same(world.control.get(Namespaces, { name: 'shop' }).metadata.labels, { team: 'a' });
  world.deleteNamespace('shop');
  t.ok(world.get(Namespaces, 'shop').metadata.deletionTimestamp);
  await t.rejects(world.api.create(Machines, aMachine('b', { metadata: { namespace: 'shop' } })), { status: 403 });
  world.edit(Machines, 'shop/a', { metadata: { finalizers: undefined } });
  t.same(world.list(Namespaces), []);
});

t.test('the cloud tells of stopped, terminated and untagged VMs, and hides those of another account', async (t) => {
  const world = createWorld();
  const [machineClass] = world.add(
    aMachineClass(),
    aSecret(),
    ['a', 'b', 'c'].map((name) => aMachine(name)),
  );
  await world.run({ minutes: 1 });
  world.pool.size = 0;
  const request = (name) => ({ machineClass, machine: world.get(Machines, name) });
  world.cloud.stopVm('a');
  world.cloud.terminateVm('b');
  world.cloud.untagVm('c');
  await world.run({ minutes: 1 });
  t.same(
    world.nodes().map((node) => conditionOf(node, 'Ready').status),
    ['Unknown', 'Unknown', 'True'],
  );
  t.match(await world.cloud.status(request('a')), { state: 'stopped' });
  t.match(await world.cloud.status(request('b')), { state: 'gone' });
  await t.rejects(world.cloud.delete(request('c')), { code: 'FailedPrecondition' });
  t.same(
    (await world.cloud.list({ machineClass })).map((vm) => vm.machineName),
    ['a'],
  );
  world.cloud.useAccount('default', 'another');
  t.same(await world.cloud.list({ machineClass }), []);
  await t.rejects(world.cloud.status(request('a')), { code: 'NotFound' });
});
