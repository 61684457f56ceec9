import t from 'tap';
import { hour, second } from '../../../../kube/kinds/duration.ts';
import { Machines, Nodes, Pods, VolumeAttachments } from '../../../../kube/kinds/resources.ts';
import { conditionOf } from '../../../../kube/rules/node-conditions.ts';
import { aBudget, anAttachment, hopelessBudget } from '../../../support/workloads.ts';
import { scene, secondsBetween } from './scenes.ts';

t.test('a drain turns forced as soon as a cause appears', async (t) => {
  for (const [cause, after, happen] of [
    [
      /label force-deletion/,
      0,
      (world) => world.edit(Machines, 'm', { metadata: { labels: { 'force-deletion': 't' } } }),
    ],
    [/Ready has not been True/, 300, (world) => world.setCondition('m', 'Ready', 'Unknown')],
    [/ReadonlyFilesystem/, 300, (world) => world.setCondition('m', 'ReadonlyFilesystem', 'True')],
    [/timeout of 10m0s/, 590, () => {}],
  ]) {
    const { world, pod, start, finish, pods } = await scene({ drainTimeout: '10m' });
    pod('db');
    world.add(aBudget('db', hopelessBudget));
    start();
    await world.run({ seconds: 10 });
    const happenedAt = world.now();
    happen(world);
    await finish();
    t.equal(secondsBetween(happenedAt, world.now()), after);
    t.same(pods(), []);
    t.match(world.events('DrainForced'), [{ message: cause }]);
  }
});

t.test("a forced drain waits for nothing, and then deletes only this Node's attachments", async (t) => {
  const { world, pod, claimPod, start, finish, evictions } = await scene({ drainTimeout: '0s' });
  pod('held', { metadata: { finalizers: ['example.com/hold'] } });
  claimPod('a');
  claimPod('b');
  world.add(anAttachment('a', 'elsewhere'));
  world.edit(VolumeAttachments, 'b-on-m', { metadata: { finalizers: ['attacher'] } });
  const startedAt = start();
  await finish();
  t.ok(world.now() - startedAt < 50);
  t.same(evictions(), []);
  t.match(world.list(Pods), [{ metadata: { name: 'held', deletionGracePeriodSeconds: 0 } }]);
  const left = world
    .list(VolumeAttachments)
    .map(({ metadata }) => [metadata.name, Boolean(metadata.deletionTimestamp)]);
  t.same(left.sort(), [
    ['a-on-elsewhere', false],
    ['b-on-m', true],
  ]);
});

t.test('a deletion goes on after an error in a forced drain, and retries its attachments by itself', async (t) => {
  const { world, claimPod, start, finish } = await scene({ drainTimeout: '0s' }, { settings: { pollPeriod: hour } });
  claimPod('a');
  claimPod('b');
  world.fail({ verb: 'delete', kind: 'Pod', name: 'a' }, { times: Infinity });
  const trap = world.fail({ verb: 'delete', name: 'a-on-m' }, { times: 2 });
  start();
  await world.run({ seconds: 1 });
  t.match(world.events('DrainForced'), [{ message: /Deleted 1 of 2 pods.*default\/a could not be deleted/ }]);
  t.same(
    world.list(VolumeAttachments).map(({ metadata }) => metadata.name),
    ['a-on-m'],
  );
  world.dropEvents();
  await finish({ minutes: 1 });
  t.same([trap.hits, world.list(VolumeAttachments)], [2, []]);
});

t.test('attachments are left alone when the Node shows no volume', async (t) => {
  const { world, start, finish } = await scene({ drainTimeout: '0s' });
  world.add(anAttachment('a', 'm'));
  start();
  await finish();
  t.same(world.sent({ kind: 'VolumeAttachment' }), []);
});

t.test('a forced drain of a slow server ends within a minute', async (t) => {
  const { world, pod, start } = await scene({ drainTimeout: '0s' });
  for (let index = 0; index < 250; index++) pod(`pod-${index}`);
  world.wire.latency = ({ verb, kind }) => (verb === 'delete' && kind === 'Pod' ? 10 * second : 0);
  start();
  await world.run({ minutes: 1 });
  t.same(world.machines(), []);
});

t.test('a forced drain for an in-place update retries its errors, and keeps the attachments', async (t) => {
  const { world, claimPod, pods, operation } = await scene();
  claimPod('a');
  const trap = world.fail({ verb: 'delete', kind: 'Pod' }, { times: Infinity });
  world.edit(Machines, 'm', { metadata: { labels: { 'force-drain': 'True' } } });
  const labels = {
    'node.machine.sapcloud.io/candidate-for-update': '',
    'node.machine.sapcloud.io/selected-for-update': '',
  };
  world.edit(Nodes, 'm', { metadata: { labels } });
  await world.run({ minutes: 1 });
  t.match(operation(), { type: 'DrainNode', state: 'Processing', description: 'could not be deleted' });
  trap.remove();
  await world.run({ seconds: 5 });
  t.same(pods(), []);
  t.equal(conditionOf(world.get(Nodes, 'm'), 'InPlaceUpdate').reason, 'ReadyForUpdate');
  t.equal(world.get(Nodes, 'm').spec.unschedulable, true);
  t.equal(conditionOf(world.get(Nodes, 'm'), 'Terminating'), undefined);
  t.equal(world.list(VolumeAttachments).length, 1);
});
