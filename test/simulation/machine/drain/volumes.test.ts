import t from 'tap';
import { second } from '../../../../kube/kinds/duration.ts';
import {
  Nodes,
  PersistentVolumeClaims,
  PersistentVolumes,
  PodDisruptionBudgets,
  Pods,
} from '../../../../kube/kinds/resources.ts';
import { Deferred } from '../../../../providers/errors.ts';
import { merged } from '../../../support/builders.ts';
import { aBudget, anAttachment } from '../../../support/workloads.ts';
import { scene, secondsBetween, unserved } from './scenes.ts';

t.test('pods with claims take turns by priority, each until its volume is attached elsewhere', async (t) => {
  const { world, pod, claimPod, detach, reattach, start, finish, evicted, operation } = await scene();
  claimPod('low', 1);
  claimPod('high', 9);
  pod('plain');
  start();
  await world.run({ seconds: 30 });
  t.same(evicted().sort(), ['high', 'plain']);
  t.match(operation().description, /volume high of pod default\/high to detach\. Pod default\/low awaits its turn/);

  detach('high');
  world.add(
    anAttachment('high', 'pending', false),
    merged(anAttachment('inline', 'x'), { spec: { source: { persistentVolumeName: undefined } } }),
  );
  await world.run({ seconds: 30 });
  t.match(operation().description, 'to attach to another Node');
  t.equal(evicted().length, 2);

  reattach('high');
  await world.run({ seconds: 10 });
  t.equal(evicted().at(-1), 'low');
  t.equal(world.cloud.liveVms.length, 1, 'the last volume is waited for although its pod is gone');
  detach('low');
  reattach('low');
  await finish({ seconds: 5 });
});

t.test('a refused pod with claims is passed over at once, and comes round again', async (t) => {
  const { world, claimPod, detach, reattach, start, evictions, evicted } = await scene();
  claimPod('guarded', 9);
  claimPod('free', 1);
  world.add(aBudget('guarded'));
  const startedAt = start();
  await world.run({ seconds: 30 });
  t.same(
    evictions().map(({ name, at }) => [name, secondsBetween(startedAt, at)]),
    [
      ['guarded', 0],
      ['free', 0],
    ],
  );
  world.edit(PodDisruptionBudgets, 'guarded', { status: { disruptionsAllowed: 1 } });
  await world.run({ seconds: 30 });
  t.same(evicted(), ['free'], 'but not during the turn of another');
  detach('free');
  reattach('free');
  await world.run({ seconds: 5 });
  t.same(evicted(), ['free', 'guarded']);
});

t.test('a volume that does not detach is one error, and one that does not reattach is none', async (t) => {
  const { world, claimPod, detach, start, finish, evictions } = await scene();
  claimPod('stuck', 2);
  claimPod('homeless', 1);
  world.after({ verb: 'evict', name: 'homeless' }, () => detach('homeless'));
  const startedAt = start();
  await finish();
  t.equal(secondsBetween(startedAt, evictions('homeless')[0].at), 30 + 120);
  t.equal(secondsBetween(startedAt, world.now()), 150 + 90 + 120, 'and the VM waits for it once more');
  t.match(world.events('DrainFailed'), { length: 1, 0: { message: 'volume stuck of pod default/stuck to detach' } });
});

t.test('a cluster without VolumeAttachments gets the whole reattach timeout, and no error', async (t) => {
  const { world, claimPod, detach, start, finish } = await scene();
  claimPod('a');
  world.fail({ kind: 'VolumeAttachment' }, { error: unserved, times: Infinity });
  world.after({ verb: 'evict' }, () => detach('a'));
  const startedAt = start();
  await finish();
  t.equal(secondsBetween(startedAt, world.now()), 90);
  t.same(world.events('DrainFailed'), []);
});

t.test('a pod whose volumes cannot be tracked has no volume waits, but must still stop', async (t) => {
  for (const [why, arrange] of Object.entries({
    'no claim': ({ world }) => world.delete(PersistentVolumeClaims, 'a'),
    'no volume': ({ world }) => world.delete(PersistentVolumes, 'a'),
    "another provider's volume": ({ world }) =>
      world.edit(PersistentVolumes, 'a', { spec: { csi: { driver: 'nfs' } } }),
    'a driver without ids': ({ world }) => world.cloud.always('volumeIds', 'Unimplemented'),
    'a driver that fails': ({ world }) => world.cloud.always('volumeIds', 'Internal'),
    'a driver that throws': ({ world }) => world.cloud.always('volumeIds', new TypeError('bug')),
    'a shared volume': ({ claimPod }) => claimPod('twin', 0, 'a'),
  })) {
    const here = await scene();
    here.world.kubelets.stopTime = () => 20 * second;
    here.claimPod('a');
    arrange(here);
    const startedAt = here.start();
    here.detach('a');
    await here.finish({ seconds: 26 });
    t.ok(here.world.now() - startedAt >= 20 * second, why);
  }
});

t.test('a shared volume stays untracked for the last of its pods', async (t) => {
  const { world, claimPod, detach, reattach, start, finish } = await scene();
  claimPod('a', 0, 'shared');
  claimPod('b', 0, 'shared');
  claimPod('between', 1);
  world.edit(Pods, 'a', { spec: { priority: 2 } });
  start();
  await world.run({ seconds: 10 });
  detach('between');
  reattach('between');
  detach('shared');
  await finish({ seconds: 10 });
  t.equal(world.sent({ verb: 'volumeIds' }).length, 1);
});

t.test('the VM outlives the volumes that pods shared, and those of a pod that left just before', async (t) => {
  for (const [how, arrange] of Object.entries({
    shared: ({ claimPod }) => [claimPod('a', 0, 'data'), claimPod('b', 0, 'data')],
    left: ({ world, claimPod }) => world.target.delete(Pods, claimPod('a', 0, 'data'), { gracePeriodSeconds: 0 }),
  })) {
    const here = await scene();
    arrange(here);
    here.start();
    await here.world.run({ seconds: 90 });
    t.same([here.pods(), here.world.cloud.liveVms.length], [[], 1], how);
    t.match(here.operation(), { state: 'Processing', description: /id-data to detach/ });
    here.detach('data');
    await here.finish({ seconds: 1 });
  }
});

t.test('the volume of a pod that the drain leaves does not hold the VM', async (t) => {
  const { world, claimPod, start, finish } = await scene();
  const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'DaemonSet', name: 'agent', uid: 'x', controller: true }];
  world.edit(Pods, claimPod('agent'), { metadata: { ownerReferences } });
  start();
  await t.resolves(finish({ seconds: 1 }));
});

t.test('a volume id is matched as text, not as a pattern', async (t) => {
  const { world, claimPod, reattach, start, finish } = await scene();
  claimPod('a');
  world.cloud.always('volumeIds', () => ['id.*']);
  reattach('a');
  start();
  await finish({ seconds: 123 });
  t.same(world.events('DrainFailed'), []);
});

t.test('a pod is not evicted while its volumes cannot be looked up', async (t) => {
  for (const hinder of [
    (world) => world.fail({ kind: 'PersistentVolume' }, { times: 2 }),
    (world) => world.cloud.script('volumeIds', new Deferred('rate limit', 10 * second)),
  ]) {
    const { world, claimPod, start, evicted, operation } = await scene();
    claimPod('a');
    hinder(world);
    start();
    await world.run({ seconds: 9 });
    t.same(evicted(), []);
    await world.run({ seconds: 5 });
    t.match(operation().description, 'to detach');
  }
});

t.test("a pod's volume wait survives a dead worker and a lost reply", async (t) => {
  for (const disturb of [
    (world) => world.crash({ verb: 'evict' }, 'after'),
    (world) => world.crash({ verb: 'evict' }, 'before'),
    (world) => world.fail({ verb: 'evict' }, { status: 0, when: 'after' }),
  ]) {
    const { world, claimPod, start, pods, operation } = await scene();
    claimPod('first', 2);
    claimPod('second', 1);
    const trap = disturb(world);
    start();
    await world.run({ minutes: 1 });
    t.same([trap.hits, pods(), world.get(Pods, 'second').metadata.deletionTimestamp], [1, ['second'], undefined]);
    t.match(operation().description, 'volume first of pod default/first to detach');
  }
});

t.test('after Redis is lost, a pod that is still stopping keeps its turn', async (t) => {
  const { world, claimPod, start, evicted } = await scene();
  world.kubelets.stopTime = () => 25 * second;
  claimPod('first', 1);
  start();
  await world.run({ seconds: 5 });
  claimPod('urgent', 9);
  world.flushRedis();
  await world.run({ minutes: 1 });
  t.same(evicted(), ['first']);
});

t.test('volume waits end when the Node disappears', async (t) => {
  const { world, claimPod, start, finish } = await scene();
  claimPod('a');
  claimPod('b');
  world.add(aBudget('b'));
  start();
  await world.run({ seconds: 10 });
  world.edit(Nodes, 'm', { metadata: { finalizers: [] } });
  world.delete(Nodes, 'm');
  await finish({ seconds: 5 });
  t.same(world.cloud.liveVms, []);
});
