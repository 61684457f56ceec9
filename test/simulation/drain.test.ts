import t from 'tap';
import { KubeError } from '../../kube/client/errors.ts';
import { hour, minute, second } from '../../kube/kinds/duration.ts';
import {
  Machines,
  Nodes,
  PersistentVolumeClaims,
  PersistentVolumes,
  PodDisruptionBudgets,
  Pods,
  VolumeAttachments,
} from '../../kube/kinds/resources.ts';
import { formatTime } from '../../kube/kinds/time.ts';
import { conditionOf } from '../../kube/rules/node-conditions.ts';
import { Deferred } from '../../providers/errors.ts';
import { aMachine, aMachineClass, aPod, aSecret, merged } from '../support/builders.ts';
import { aBudget, aClaim, anAttachment, aVolume, claiming, hopelessBudget } from '../support/workloads.ts';
import { createWorld } from './world.ts';

const unserved = new KubeError({ status: 404, reason: 'Refused', message: 'the server could not find the resource' });

/** One running machine `m`, on the Node `m`. */
async function scene(spec = {}, options = {}) {
  const world = createWorld({ target: 'separate', ...options });
  world.add(aSecret(), aMachineClass(), aMachine('m', { spec }));
  await world.run({ seconds: 10 });
  const editAttached = (change) =>
    world.edit(Nodes, 'm', ({ status }) => {
      status.volumesAttached = change(status.volumesAttached ?? []);
    });
  const pod = (name, overrides) => {
    const base = { metadata: { labels: { app: name } }, spec: { nodeName: 'm', terminationGracePeriodSeconds: 30 } };
    return world.add(aPod(name, merged(base, overrides)))[0];
  };
  return {
    world,
    pod,
    /** Its claim and volume have the pod's name, unless another is given. */
    claimPod(name, priority = 0, volume = name) {
      if (!world.get(PersistentVolumes, volume)) {
        world.add(aVolume(volume), aClaim(volume), anAttachment(volume, 'm'));
        editAttached((attached) => [...attached, { name: `kubernetes.io/csi/virtual^id-${volume}` }]);
      }
      return pod(name, { spec: { priority, volumes: claiming(volume) } });
    },
    detach: (volume) => editAttached((attached) => attached.filter(({ name }) => !name.endsWith(volume))),
    reattach: (volume) => world.add(anAttachment(volume, 'elsewhere')),
    start() {
      world.delete(Machines, 'm');
      return world.now();
    },
    finish: (within) => world.until(() => !world.get(Machines, 'm'), within),
    operation: () => world.get(Machines, 'm').status.lastOperation,
    pods: () => world.list(Pods).map(({ metadata }) => metadata.name),
    evictions: (name) => world.sent({ verb: 'evict', ...(name && { name }) }),
    evicted: () => world.sent({ verb: 'evict', result: 'ok' }).map(({ name }) => name),
    deletions: () => world.sent({ verb: 'delete', kind: 'Pod' }),
  };
}

const secondsBetween = (start, end) => Math.floor((end - start) / second);
const gaps = (requests) => requests.slice(1).map(({ at }, index) => at - requests[index].at);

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

t.test('without the eviction API, pods are deleted, in the same order and with the same waits', async (t) => {
  const { world, pod, claimPod, start, pods } = await scene();
  pod('plain');
  claimPod('first', 2);
  claimPod('second', 1);
  world.fail({ verb: 'evict' }, { error: unserved, times: Infinity });
  start();
  await world.run({ seconds: 30 });
  t.same(pods(), ['second']);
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
  t.equal(secondsBetween(startedAt, world.now()), 150 + 90);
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
  await finish({ seconds: 10 });
  t.equal(world.sent({ verb: 'volumeIds' }).length, 1);
});

t.test('a volume id is matched as text, not as a pattern', async (t) => {
  const { world, claimPod, reattach, start, finish } = await scene();
  claimPod('a');
  world.cloud.always('volumeIds', () => ['id.*']);
  reattach('a');
  start();
  await finish({ seconds: 3 });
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
