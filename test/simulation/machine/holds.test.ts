/** Time in which a hook holds a deletion, or in which we may not act, is not taken from a machine's timeouts. */
import t from 'tap';
import { hour, minute, second } from '../../../kube/kinds/duration.ts';
import { Machines, Namespaces, Nodes, Pods } from '../../../kube/kinds/resources.ts';
import { Label, OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { hookPrefixes } from '../../../kube/rules/hook-annotations.ts';
import { aMachine, aPod } from '../../support/builders.ts';
import { aBudget } from '../../support/workloads.ts';
import { key, name, phaseOf, running, scene } from './scenes.ts';

const [backup, leave, detach] = [
  `${hookPrefixes.preDrain}backup`,
  `${hookPrefixes.preDrain}leave`,
  `${hookPrefixes.preTerminate}detach`,
];
const annotate = (world, annotations) => world.edit(Machines, name, { metadata: { annotations } });
const anApp = () => aPod('app', { metadata: { labels: { app: 'app' } }, spec: { nodeName: name } });

t.test('each hook holds exactly its step, across a loss of Redis, and is named', async (t) => {
  const { world, node, operation, untilGone, leftovers } = await running();
  world.add(anApp());
  annotate(world, { [backup]: '', [leave]: 'etcd', [detach]: '' });
  world.delete(Machines, name);
  await world.run({ minutes: 1 });
  t.match(operation(), { state: 'Processing', description: /\/backup, .*\/leave are removed\. Initiate node drain$/ });
  annotate(world, { [backup]: undefined });
  world.flushRedis();
  await world.run({ hours: 3 });
  t.match(world.entry(key), { reason: 'deletion-hook', message: leave });
  t.same([node().spec.unschedulable, world.list(Pods).length], [undefined, 1]);

  annotate(world, { [leave]: undefined });
  await world.run({ seconds: 5 });
  t.same([world.sent({ verb: 'evict' }).length, world.list(Pods)], [1, []]);
  world.flushRedis();
  await world.run({ hours: 3 });
  t.match(operation(), { state: 'Processing', description: /\/detach is removed\. Initiate VM deletion$/ });
  t.equal(world.cloud.liveVms.length, 1);
  annotate(world, { [detach]: undefined });
  await untilGone({ seconds: 1 });
  t.same(leftovers(), []);
});

t.test('the drain timeout starts when the last pre-drain hook goes', async (t) => {
  const { world, untilGone } = await running({ machine: { spec: { maxEvictRetries: 1000 } } });
  world.add(aBudget('app'), anApp());
  annotate(world, { [backup]: '' });
  world.delete(Machines, name);
  await world.run({ hours: 5 });
  annotate(world, { [backup]: undefined });
  const since = world.now();
  await world.run({ minutes: 1 });
  world.flushRedis();
  await untilGone();
  t.ok(Math.abs(world.now() - since - 2 * hour) <= 2 * second);
});

t.test(
  'a pre-terminate hook that is added as the drain ends still holds, and force-deletion overrides both',
  async (t) => {
    const { world, untilGone } = await running();
    world.after({ key, verb: 'list', kind: 'Pod' }, () => annotate(world, { [detach]: '', [backup]: '' }));
    world.delete(Machines, name);
    await world.run({ minutes: 1 });
    t.equal(world.cloud.liveVms.length, 1);
    world.edit(Machines, name, { metadata: { labels: { [Label.forceDeletion]: 'True' } } });
    await untilGone({ seconds: 1 });

    const forced = await running({
      machine: { metadata: { labels: { [Label.forceDeletion]: 'True' }, annotations: { [backup]: '' } } },
    });
    forced.world.delete(Machines, name);
    await t.resolves(forced.untilGone({ seconds: 1 }));
  },
);

t.test('a drain that could not begin for longer than its timeout is not forced', async (t) => {
  for (const [cause, begin] of Object.entries({
    credentials: (world) =>
      [world.cloud.always('status', 'Unauthenticated'), () => world.cloud.always('status', 'OK')][1],
    workers(world) {
      world.pool.size = 0;
      return () => Object.assign(world.pool, { size: 8 });
    },
    target(world) {
      const trap = world.fail({ system: 'target' }, { status: 0, times: Infinity });
      return () => trap.remove();
    },
  })) {
    const { world } = await running({ target: 'separate' });
    world.add(aBudget('app'), anApp());
    const mend = begin(world);
    world.delete(Machines, name);
    await world.run({ hours: 3 });
    mend();
    await world.run({ minutes: 10 });
    t.same([world.list(Pods).length, world.sent({ verb: 'evict' }).length > 0], [1, true], cause);
  }
});

async function pauseForAnHour(world, meanwhile = () => {}) {
  const pause = (value) =>
    world.edit(Namespaces, 'default', { metadata: { annotations: { [OwnAnnotation.paused]: value } } });
  pause('maintenance');
  await world.run({ seconds: 5 });
  meanwhile();
  await world.run({ hours: 1 });
  pause(undefined);
  return world.now();
}

t.test('a machine whose creation timeout ran out during a pause is looked at afresh', async (t) => {
  const { world, phase, untilPhase } = await scene({ knobs: { joinDelay: '5m' } });
  world.kubelets.joins = (vm) => vm.machine !== name;
  await untilPhase('Pending');
  const resumedAt = await pauseForAnHour(world, () => world.add(aMachine('late')));
  await world.run({ seconds: 30 });
  t.equal(phase(), 'Pending', 'a kubelet that was cut off has a minute to register');
  await untilPhase('Failed');
  t.ok(world.now() - resumedAt < 2 * minute);
  await world.until(() => phaseOf(world.get(Machines, 'late')) === 'Running', { minutes: 6 });
  t.equal(world.events('CreationTimedOut').length, 1, 'one that never had its chance gets the whole timeout');
});

t.test('an in-place update gets its whole timeout after a pause', async (t) => {
  const { world, untilPhase } = await running();
  world.edit(Nodes, name, {
    metadata: { labels: { [Label.candidateForUpdate]: 'true', [Label.selectedForUpdate]: 'true' } },
  });
  await untilPhase('InPlaceUpdating');
  const resumedAt = await pauseForAnHour(world);
  await untilPhase('InPlaceUpdateFailed');
  t.ok(world.now() - resumedAt >= 20 * minute - second);
});
