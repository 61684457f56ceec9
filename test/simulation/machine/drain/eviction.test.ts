import t from 'tap';
import { hour, minute, second } from '../../../../kube/kinds/duration.ts';
import { Machines, Nodes, PodDisruptionBudgets, Pods } from '../../../../kube/kinds/resources.ts';
import { formatTime } from '../../../../kube/kinds/time.ts';
import { conditionOf } from '../../../../kube/rules/node-conditions.ts';
import { aMachine, aMachineClass, aPod, aSecret } from '../../../support/builders.ts';
import { aBudget, hopelessBudget } from '../../../support/workloads.ts';
import { createWorld } from '../../world.ts';
import { scene, secondsBetween, unserved } from './scenes.ts';

const gaps = (requests) => requests.slice(1).map(({ at }, index) => at - requests[index].at);
const justClosed = (world) => ({
  status: { conditions: [{ type: 'DisruptionAllowed', status: 'False', lastTransitionTime: formatTime(world.now()) }] },
});

t.test('a Node without pods costs two writes and one list, and no pause', async (t) => {
  const { world, start, finish } = await scene();
  const earlier = world.requests.length;
  const startedAt = start();
  await finish();
  const onTarget = world.requests.slice(earlier).filter(({ system, key }) => system === 'target' && key.endsWith('/m'));
  const calls = onTarget.map(({ verb, kind }) => `${verb} ${kind}`);
  t.match(calls.slice(0, 4), ['get Node', 'updateStatus Node', 'update Node', /^(list|scan) Pod$/]);
  t.same(calls.slice(4, 6), ['update Node', 'delete Node'], 'and what follows is the removal of the Node');
  t.ok(world.now() - startedAt < 50);
});

t.test('even an empty Node stays, cordoned, until its VM is gone', async (t) => {
  const { world, start, finish } = await scene();
  world.edit(Nodes, 'm', { spec: { providerID: 'other://spelled-differently' } });
  const trap = world.fail({ verb: 'delete', kind: 'VM' }, { times: Infinity });
  start();
  await world.run({ minutes: 1 });
  world.delete(Nodes, 'm');
  await world.run({ minutes: 1 });
  t.match(world.get(Nodes, 'm'), { spec: { unschedulable: true } }, 'its kubelet cannot register it afresh');
  trap.remove();
  await finish({ minutes: 5 });
  t.same(world.nodes(), []);
});

t.test('the Node is closed before any pod is touched, and the VM outlives the pods', async (t) => {
  const { world, pod, start, finish, pods, evictions, operation } = await scene();
  world.kubelets.stopTime = () => 12 * second;
  pod('a');
  pod('b', { metadata: { namespace: 'kube-system' } });
  pod('daemon', { metadata: { ownerReferences: [{ kind: 'DaemonSet', name: 'gone', uid: '1', controller: true }] } });
  pod('mirror', { metadata: { annotations: { 'kubernetes.io/config.mirror': 'x' } } });
  pod('neighbour', { spec: { nodeName: 'other' } });
  let node;
  world.before({ verb: 'evict' }, () => {
    node = world.get(Nodes, 'm');
  });
  const startedAt = start();
  await world.run({ seconds: 11 });
  t.equal(node.spec.unschedulable, true);
  t.match(conditionOf(node, 'Terminating'), { status: 'True', reason: 'ScaleDown' });
  t.same(
    evictions().map(({ at }) => secondsBetween(startedAt, at)),
    [0, 0],
  );
  t.equal(world.cloud.liveVms.length, 1);
  t.match(operation(), { state: 'Processing', description: 'Waiting for pod default/a to stop.' });
  await finish({ seconds: 6 });
  t.same(pods().sort(), ['daemon', 'mirror', 'neighbour']);
  t.same(world.sent({ kind: 'VolumeAttachment' }), []);
});

t.test("a failed machine's Node is told so, and a Node that was told before keeps its reason", async (t) => {
  for (const [conditions, reason] of [
    [[], 'Unhealthy'],
    [[{ type: 'Terminating', status: 'False', reason: 'Earlier' }], 'Earlier'],
  ]) {
    const { world, pod, start } = await scene({ healthTimeout: '1s' });
    pod('a');
    world.edit(Nodes, 'm', { status: { conditions } });
    await world.until(() => world.get(Machines, 'm').status.currentStatus.phase === 'Failed');
    start();
    await world.run({ seconds: 10 });
    t.match(conditionOf(world.get(Nodes, 'm'), 'Terminating'), { status: 'True', reason });
  }
});

t.test('no pod is touched while the Node cannot be closed', async (t) => {
  for (const verb of ['updateStatus', 'update']) {
    const { world, pod, start, finish, evictions, operation } = await scene();
    pod('a');
    const trap = world.fail({ verb, kind: 'Node' }, { times: Infinity });
    start();
    await world.run({ minutes: 1 });
    t.same(evictions(), []);
    t.match(operation(), { state: 'Failed', description: /could not be drained.*Initiate node drain$/ });
    trap.remove();
    await finish({ seconds: 10 });
  }
});

t.test('a pod list that fails is not an empty Node', async (t) => {
  const { world, start } = await scene();
  world.fail({ kind: 'Pod' }, { status: 503, times: Infinity });
  start();
  await world.run({ minutes: 2 });
  t.equal(world.cloud.liveVms.length, 1);
});

t.test('a pod that lands during the drain goes too', async (t) => {
  const { world, pod, start, finish, evicted } = await scene();
  pod('first');
  world.after({ verb: 'evict' }, () => pod('late'));
  start();
  await finish({ seconds: 10 });
  t.same(evicted(), ['first', 'late']);
});

t.test('a pod that vanishes is done with, and its successor elsewhere is not touched', async (t) => {
  for (const [verb, spec] of [
    ['evict', {}],
    ['delete', { maxEvictRetries: 0 }],
    ['delete', { drainTimeout: '0s' }],
  ]) {
    const { world, pod, start, finish } = await scene(spec);
    const old = [pod('moves'), pod('vanishes')];
    world.before({ verb, kind: 'Pod' }, () => {
      for (const each of old) world.target.delete(Pods, each, { gracePeriodSeconds: 0 });
      pod('moves', { spec: { nodeName: 'other' } });
    });
    start();
    await finish({ seconds: 1 });
    t.equal(world.get(Pods, 'moves').metadata.deletionTimestamp, undefined);
    t.same(world.events('DrainFailed'), []);
  }
});

t.test('pods bound to a Node that is gone are still drained, and those with claims are not waited for', async (t) => {
  const { world, pod, claimPod, start, pods, evicted, operation } = await scene({}, { events: false });
  pod('plain');
  claimPod('data');
  world.edit(Nodes, 'm', { metadata: { finalizers: [] } });
  world.delete(Nodes, 'm');
  start();
  world.wake('Machine/default/m');
  await world.run({ seconds: 10 });
  t.same(evicted().sort(), ['data', 'plain']);
  t.match(operation().description, /^Waiting for pod default\/plain to stop\. The drain/);
  world.target.delete(Pods, world.get(Pods, 'plain'), { gracePeriodSeconds: 0 });
  await world.run({ seconds: 6 });
  t.same([pods(), world.machines()], [['data'], []]);
});

t.test('a blocked drain says what blocks it and until when, and then stays quiet', async (t) => {
  const { world, pod, start, finish, pods, evictions, operation } = await scene();
  pod('db');
  pod('web');
  world.add(aBudget('db'));
  const forcedAt = formatTime(start() + 2 * hour);
  await world.run({ seconds: 5 });
  const told = `Pod default/db cannot be evicted: disruption budget default/db allows no disruption now. The drain will be forced at ${forcedAt}.`;
  t.match(operation(), { state: 'Processing', description: `${told} Initiate node drain` });
  t.match(world.entry('Machine/default/m'), { message: told, deadline: Date.parse(forcedAt) });
  t.same(
    world.events('DrainBlocked').map(({ message }) => message),
    [told],
  );
  t.same(pods(), ['db'], 'other pods are not held up');

  const { requests, writes } = await world.run({ minutes: 5 });
  t.same([...new Set(writes.map(({ verb }) => verb))], ['evict']);
  t.ok(gaps(evictions('db')).every((gap) => gap >= 20 * second && gap <= 21 * second));
  t.equal(
    requests.filter(({ kind, isWrite }) => kind === 'Pod' && !isWrite).length,
    writes.length,
    'a pass an attempt',
  );

  world.edit(PodDisruptionBudgets, 'db', { status: { disruptionsAllowed: 1 } });
  await finish({ seconds: 25 });
});

t.test('refused pods go as soon as their budget has room, one for each place, and use no attempt for it', async (t) => {
  const { world, pod, start, finish, evictions, deletions, pods } = await scene({ maxEvictRetries: 2 });
  for (const name of ['a', 'b', 'c']) pod(name, { metadata: { labels: { app: 'db' } } });
  world.add(aBudget('db', justClosed(world)));
  const allow = (disruptionsAllowed) => world.edit(PodDisruptionBudgets, 'db', { status: { disruptionsAllowed } });
  start();
  await world.run({ seconds: 3 });
  t.equal(evictions().length, 3, 'a closed budget is only read');
  allow(1);
  await world.run({ seconds: 3 });
  t.same([evictions().length, pods().length], [4, 2]);

  const trap = world.fail({ verb: 'evict' }, { status: 429, times: Infinity });
  allow(2);
  await world.run({ seconds: 25 });
  t.ok(evictions().length > 10, 'others keep taking the room');
  trap.remove();
  await finish({ seconds: 9 });
  t.same(deletions(), []);
});

t.test('a budget that cannot be read between attempts is no error of the drain', async (t) => {
  const { world, pod, start, operation } = await scene();
  pod('db');
  world.add(aBudget('db', justClosed(world)));
  start();
  await world.run({ seconds: 1 });
  const trap = world.fail({ kind: 'PodDisruptionBudget' }, { status: 503 });
  await world.run({ seconds: 2 });
  t.same([trap.hits, operation().state, world.events('DrainFailed')], [1, 'Processing', []]);
});

t.test('a pod that has used up its attempts is deleted, however often its machine is looked at', async (t) => {
  const { world, pod, claimPod, start, finish, evictions, deletions, operation } = await scene({ maxEvictRetries: 3 });
  pod('plain');
  claimPod('data');
  world.add(aBudget('plain'), aBudget('data'));
  const startedAt = start();
  for (let round = 0; round < 59; round++) {
    world.wake('Machine/default/m');
    await world.run({ seconds: 1 });
  }
  t.match(operation().description, `deleted regardless at about ${formatTime(startedAt + minute)}`);
  t.same(deletions(), []);
  await world.run({ seconds: 5 });
  t.same([evictions('plain').length, evictions('data').length, deletions().length], [3, 3, 2]);
  t.equal(world.events('DrainDeletedPod').length, 2);
  await finish({ minutes: 5 });
});

t.test('losing Redis restarts the count of attempts, but not the drain timeout', async (t) => {
  const { world, pod, start, finish, deletions } = await scene({ maxEvictRetries: 3, drainTimeout: '3m' });
  pod('db');
  world.add(aBudget('db'));
  const startedAt = start();
  for (let round = 0; round < 4; round++) {
    await world.run({ seconds: 40 });
    world.flushRedis();
  }
  await finish();
  t.same(
    deletions().map(({ at }) => secondsBetween(startedAt, at)),
    [180],
  );
});

t.test('a budget that can never be met is an error, and uses no attempts', async (t) => {
  const { world, pod, start, finish, evictions, deletions, operation } = await scene({
    maxEvictRetries: 2,
    drainTimeout: '10m',
  });
  pod('db');
  world.add(aBudget('db', hopelessBudget));
  const startedAt = start();
  await world.run({ minutes: 5 });
  t.match(operation(), {
    state: 'Failed',
    description: /Pod default\/db .* budget default\/db .* Initiate node drain$/,
  });
  t.ok(gaps(evictions()).every((gap) => gap >= 20 * second));
  await finish();
  t.same(
    deletions().map(({ at }) => secondsBetween(startedAt, at)),
    [600],
  );
});

t.test('a refusal uses no attempt while the budgets cannot be read', async (t) => {
  const { world, pod, start, deletions } = await scene({ maxEvictRetries: 1 });
  pod('db');
  world.add(aBudget('db', hopelessBudget));
  world.fail({ kind: 'PodDisruptionBudget' }, { times: Infinity });
  start();
  await world.run({ minutes: 5 });
  t.same(deletions(), []);
});

t.test('errors of several pods are reported together, and only a pod with claims pays for them', async (t) => {
  const { world, pod, claimPod, start, pods, operation } = await scene({ maxEvictRetries: 2 });
  pod('a');
  pod('fine');
  claimPod('b');
  world.fail(({ verb, name }) => verb === 'evict' && name !== 'fine', { status: 403, times: Infinity });
  start();
  await world.run({ seconds: 10 });
  t.match(operation(), { state: 'Failed', description: /default\/b could not be evicted.*default\/a could not/ });
  await world.run({ minutes: 2 });
  t.same(pods(), ['a']);
});

t.test('a pod whose eviction is answered with "not found" is not deleted, however often that happens', async (t) => {
  for (const failure of [{ error: unserved }, { status: 404 }]) {
    const { world, pod, claimPod, start, pods, operation, deletions } = await scene({ maxEvictRetries: 2 });
    pod('plain');
    claimPod('claiming');
    const trap = world.fail({ verb: 'evict' }, { ...failure, times: Infinity });
    start();
    await world.run({ minutes: 10 });
    t.same([pods().sort(), deletions()], [['claiming', 'plain'], []]);
    t.match(operation(), { state: 'Processing', description: 'exists, but its eviction' });
    trap.remove();
    await world.until(() => pods().length === 0, { seconds: 30 });
  }
});

t.test('a pod that comes back in spite of the cordon does not hold the drain', async (t) => {
  for (const [toleration, isEvictedAgain] of [
    [{ operator: 'Exists' }, false],
    [{ key: 'node.kubernetes.io/unschedulable', operator: 'Exists', effect: 'NoSchedule' }, false],
    [{ key: 'node.kubernetes.io/unschedulable' }, false],
    [{ operator: 'Exists', effect: 'NoExecute' }, true],
    [{ key: 'example.com/gpu', operator: 'Exists' }, true],
  ]) {
    const { world, pod, start, finish, evicted } = await scene();
    world.kubelets.stopTime = () => 5 * second;
    const spec = { tolerations: [toleration] };
    pod('first', { spec });
    start();
    await world.run({ seconds: 2 });
    pod('second', { spec });
    await finish({ seconds: 20 });
    t.same(evicted(), isEvictedAgain ? ['first', 'second'] : ['first'], JSON.stringify(toleration));
  }
});

t.test('a budget that can never be met is named in the words that Gardener looks for', async (t) => {
  const { world, pod, start, operation } = await scene();
  pod('db');
  world.add(aBudget('db', hopelessBudget));
  start();
  await world.run({ seconds: 1 });
  t.match(operation(), {
    state: 'Failed',
    description: 'default/db is misconfigured and requires zero voluntary evictions',
  });
});

t.test('a pod that outstays its grace is an error, and is still waited for', async (t) => {
  const { world, pod, start, finish, operation, evictions } = await scene();
  pod('stuck', { metadata: { finalizers: ['example.com/hold'] } });
  start();
  await world.run({ seconds: 25 });
  t.equal(operation().state, 'Processing');
  await world.run({ seconds: 45 });
  t.match(operation(), { state: 'Failed', description: /default\/stuck should have been gone.*example.com\/hold/ });
  await world.run({ minutes: 3 });
  t.equal(evictions().length, 1);
  world.edit(Pods, 'stuck', { metadata: { finalizers: [] } });
  await finish({ seconds: 5 });
});

t.test('two hundred blocked drains hold no worker', async (t) => {
  const world = createWorld({ workers: 10 });
  const names = Array.from({ length: 200 }, (_, index) => `old-${index}`);
  world.add(
    aSecret(),
    aMachineClass(),
    aBudget('db'),
    names.map((name) => aMachine(name)),
  );
  world.wire.latency = ({ system }) => (system === 'redis' ? 0 : 2);
  const timeToRun = async (name) => {
    const startedAt = world.now();
    world.add(aMachine(name));
    await world.until(() => world.get(Machines, name).status?.currentStatus?.phase === 'Running');
    return world.now() - startedAt;
  };
  await world.run({ seconds: 20 });
  const idle = await timeToRun('on-idle');
  for (const name of names) {
    world.add(aPod(name, { metadata: { labels: { app: 'db' } }, spec: { nodeName: name } }));
    world.delete(Machines, name);
  }
  await world.run({ seconds: 21 });
  for (let probe = 0; probe < 10; probe++) {
    t.ok((await timeToRun(`new-${probe}`)) <= idle + second);
    await world.run({ seconds: 2 });
  }
  t.equal(world.events('DrainBlocked').length, 200);
});
