/** Clouds that take minutes, and answer "in progress" meanwhile. */
import t from 'tap';
import { minute, second } from '../../../kube/kinds/duration.ts';
import { Machines } from '../../../kube/kinds/resources.ts';
import { OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { InProgress } from '../../../providers/errors.ts';
import { aNode } from '../../support/builders.ts';
import { fleet, key, name, running, scene, start } from './scenes.ts';

const slow = { inProgress: true, createDelay: '2m', deleteDelay: '2m' };
const hasShownFailure = (world) =>
  world
    .sent({ verb: 'updateStatus', kind: 'Machine' })
    .some(({ body }) => body.status?.lastOperation?.state === 'Failed');

t.test('a slow create and delete hold no worker, outlive Redis, and never show as failures', async (t) => {
  for (const idempotent of [true, false]) {
    const { world, machine, calls, untilPhase, untilGone, leftovers } = await scene({ knobs: { ...slow, idempotent } });
    for (const [verb, ends] of [
      ['create', () => untilPhase('Running', { seconds: 75 })],
      ['delete', () => untilGone({ seconds: 75 })],
    ]) {
      if (verb === 'delete') world.delete(Machines, name);
      await world.run({ minutes: 1, ms: 500 });
      t.same([world.entry(key).reason, world.pool.busy], ['in-progress', []]);
      world.flushRedis();
      await ends();
      t.ok(
        calls(verb)
          .slice(1)
          .every(({ body }) => body.handle),
        `each further ${verb} has the handle`,
      );
      t.notOk(machine()?.metadata.annotations[OwnAnnotation.vmOperation]);
    }
    t.equal(new Set(calls('create').map(({ body }) => body.token)).size, 1);
    t.same([world.cloud.vms.length, leftovers(), hasShownFailure(world), world.events()], [1, [], false, []]);
  }
});

t.test('many slow creates on few workers take no longer than one', async (t) => {
  const { world, inPhase } = await fleet(40, { knobs: slow, workers: 2 });
  await world.until(() => inPhase('Running').length === 40, { seconds: 80 });
  t.equal(world.cloud.vms.length, 40);
});

t.test('an initialize in progress is followed to its end, whatever the status says', async (t) => {
  const { world, calls, phase, untilPhase } = await scene();
  world.cloud.script(
    'initialize',
    new InProgress('attaching', 'one', minute),
    'Unavailable',
    new InProgress('attaching', 'two', minute),
  );
  await world.run({ seconds: 30 });
  t.equal(phase(), undefined);
  await untilPhase('Running', { minutes: 2 });
  t.same(
    calls('initialize').map(({ body }) => body.handle),
    [undefined, 'one', 'one', 'two'],
  );
});

t.test('an initialize that cannot see its new VM yet is a wait', async (t) => {
  const { world, untilPhase } = await scene({ knobs: { readLag: '30s' } });
  world.cloud.script('initialize', 'NotFound', 'NotFound');
  await untilPhase('Running', { seconds: 15 });
  t.notOk(hasShownFailure(world));
});

t.test('an operation that ends in an error is begun anew, with a new token and no handle', async (t) => {
  const { world, calls, operation, untilPhase } = await scene();
  world.cloud.script('create', new InProgress('inserting', 'one', 10 * second), 'ResourceExhausted');
  await untilPhase('CrashLoopBackOff', { seconds: 11 });
  t.equal(operation().errorCode, 'ResourceExhausted');
  await untilPhase('Running', { minutes: 13 });
  t.same(
    calls('create').map(({ body }) => body.handle),
    [undefined, 'one', undefined],
  );
  t.same(
    calls('create').map(({ body }) => body.token.at(-1)),
    ['1', '1', '2'],
  );
});

t.test('a call that stays in progress runs into the creation timeout', async (t) => {
  for (const verb of ['create', 'initialize']) {
    const { world, phase, untilPhase } = await scene();
    world.cloud.always(verb, new InProgress('working', 'one', 7 * minute));
    await untilPhase('Failed');
    t.ok(Math.abs(world.now() - start - 20 * minute) <= second, verb);
    await world.run({ minutes: 5 });
    t.equal(phase(), 'Failed');
  }
});

t.test('a machine that is deleted in mid-create leaves nothing, and nor does a worker that dies there', async (t) => {
  const deleted = await scene({ knobs: slow });
  await deleted.world.run({ seconds: 30 });
  deleted.world.delete(Machines, name);
  await deleted.untilGone({ minutes: 5 });
  await deleted.world.run({ minutes: 5 });
  t.same(deleted.leftovers(), []);

  const crashed = await scene({ knobs: { ...slow, idempotent: false } });
  const crash = crashed.world.crash({ verb: 'create', kind: 'VM' });
  await crashed.untilPhase('Running', { minutes: 3 });
  t.same([crash.hits, crashed.world.cloud.vms.length], [1, 1]);
});

t.test('the Node goes only when the slow deletion of its VM has ended, which costs no write meanwhile', async (t) => {
  const { world, node, operation, untilGone } = await running({ knobs: { inProgress: true, deleteDelay: '2m' } });
  world.delete(Machines, name);
  await world.run({ seconds: 1 });
  const { writes } = await world.run({ seconds: 100 });
  t.same(
    writes.filter(({ system }) => system !== 'cloud'),
    [],
  );
  t.match(operation(), { state: 'Processing', description: /still deleting.*Initiate VM deletion$/ });
  t.notOk(node().metadata.deletionTimestamp);
  await untilGone({ seconds: 30 });
});

t.test('an error in mid-create costs no second VM, and a deletion waits for the first to show', async (t) => {
  for (const deletes of [false, true]) {
    const { world, calls, untilPhase, untilGone } = await scene({
      knobs: { inProgress: true, createDelay: '15s', readLag: '30s' },
    });
    await world.until(() => calls('create').length === 1);
    world.cloud.script('create', 'PermissionDenied');
    await untilPhase('CrashLoopBackOff');
    if (deletes) world.delete(Machines, name);
    else world.edit(Machines, name, { spec: { healthTimeout: '5m' } });
    await (deletes ? untilGone() : untilPhase('Running'));
    t.same([world.cloud.vms.length, world.cloud.liveVms.length], [1, deletes ? 0 : 1]);
  }
});

t.test('a forced deletion drains nothing until it knows whose the VM is', async (t) => {
  const { world, node, untilGone } = await running();
  world.cloud.always('status', 'Unavailable');
  world.edit(Machines, name, { metadata: { labels: { 'force-deletion': 'True' } } });
  world.delete(Machines, name);
  await world.run({ minutes: 2 });
  t.notOk(node().spec.unschedulable);
  world.cloud.always('status', 'OK');
  t.ok(await untilGone({ minutes: 1 }));
});

t.test("a VM that shows after its create has failed does not take over another VM's Node", async (t) => {
  const knobs = { inProgress: true, createDelay: '15s', readLag: '30s', joinDelay: '5m', nodeNamePrefix: 'ip-' };
  const { world, calls, phase } = await scene({ knobs });
  world.add(aNode(`ip-${name}`, { spec: { providerID: 'virtual:///default/earlier' } }));
  await world.until(() => calls('create').length === 1);
  world.cloud.script('create', 'PermissionDenied');
  await world.run({ minutes: 8 });
  t.same([phase(), world.cloud.vms.length, world.cloud.liveVms.length], ['Failed', 1, 0]);
});
