import t from 'tap';
import { hour, minute, second } from '../../../kube/kinds/duration.ts';
import { Machines, Nodes, Pods } from '../../../kube/kinds/resources.ts';
import { formatTime } from '../../../kube/kinds/time.ts';
import { Annotation, TaintKey } from '../../../kube/kinds/wire-keys.ts';
import { phaseOf } from '../../../kube/rules/machine-state.ts';
import { annotationOf } from '../../../kube/rules/metadata.ts';
import { aMachine } from '../../support/builders.ts';
import { aBudget, hopelessBudget } from '../../support/workloads.ts';
import { lone, none, stage, term, wishing } from './scenes.ts';

t.test(
  'a running machine preserved on request is shielded from the autoscaler, and otherwise left alone',
  async (t) => {
    const { world, machine, node, pod, annotate, expiry, condition, taint, pair, alarm } = await lone();
    pod('a');
    const before = machine().status.currentStatus;
    const askedAt = world.now();
    await annotate(Machines, 'now');
    t.ok(expiry() >= askedAt + term && expiry() <= askedAt + term + second);
    t.same(machine().status.currentStatus, { ...before, preserveExpiryTime: formatTime(expiry()) });
    t.equal(alarm(), expiry());
    t.same(pair(), ['true', 'true']);
    const message = `Machine preserved until ${formatTime(expiry())}.`;
    t.has(condition(), { status: 'True', reason: 'Preserved by user.', message });
    t.same([taint(), node().spec.unschedulable, world.sent({ kind: 'Pod' })], [undefined, undefined, []]);
    t.same((await world.run({ minutes: 5 })).writes, []);
  },
);

t.test('at its expiry a preservation is undone, and the machine stays', async (t) => {
  for (const holder of [Machines, Nodes]) {
    const { world, machine, annotate, fail, expiry, wishes, condition, taint, pair, alarm } = await lone();
    await annotate(holder, 'now');
    await fail();
    const end = expiry();
    await world.until(() => expiry() === undefined);
    t.ok(world.now() >= end && world.now() < end + 100);
    await world.run({ minutes: 2 });
    t.same([wishes(), pair(), taint(), alarm(), expiry()], [none, none, undefined, undefined, undefined]);
    t.equal(annotationOf(machine(), Annotation.lastNodePreserveValue), undefined);
    t.same(
      [condition().status, condition().reason, condition().message],
      ['False', 'Preservation stopped.', undefined],
    );
    t.equal(phaseOf(machine()), 'Failed');
  }
});

t.test('an expiry is never recomputed, but an edited one moves the alarm and the condition', async (t) => {
  const { world, annotate, change, expiry, alarm, condition } = await lone({ spec: { machinePreserveTimeout: '1h' } });
  await annotate(Machines, 'now');
  const first = expiry();
  t.ok(first > world.now() + 59 * minute);
  await change(Machines, 'm', { spec: { machinePreserveTimeout: '2h' } });
  t.equal(expiry(), first);
  await change(Machines, 'm', { status: { currentStatus: { preserveExpiryTime: formatTime(first + hour) } } });
  t.equal(alarm(), first + hour);
  t.match(condition().message, formatTime(first + hour));
  world.flushRedis();
  await world.run({ seconds: 5 });
  t.equal(alarm(), first + hour);
});

t.test('each failure of a preserved machine is tainted and drained once, and recovery lifts the taint', async (t) => {
  const { world, node, pod, annotate, fail, recover, expiry, condition, taint, pair } = await lone();
  await annotate(Machines, 'now');
  const end = expiry();
  pod('daemon', { metadata: { ownerReferences: [{ kind: 'DaemonSet', name: 'd', uid: '1', controller: true }] } });
  const podNames = () => world.list(Pods).map(({ metadata }) => metadata.name);
  for (const round of ['first', 'second']) {
    pod(round);
    let taintedFirst;
    world.before({ verb: 'evict' }, () => {
      taintedFirst = Boolean(taint());
    });
    await fail();
    t.equal(taintedFirst, true);
    t.match(taint(), { effect: 'NoSchedule', timeAdded: String, value: undefined });
    t.match(condition(), { status: 'True', message: /^Machine preserved until/ }, 'the dead kubelet stops no pod');
    world.target.delete(Pods, world.get(Pods, round), { gracePeriodSeconds: 0 });
    await world.run({ seconds: 5 });
    t.match(condition(), { status: 'True', message: /^Preserved node drained successfully\. Machine preserved until/ });

    pod('debugger');
    world.wake('Machine/default/m');
    await world.run({ seconds: 10 });
    t.same(podNames(), ['daemon', 'debugger']);
    world.target.delete(Pods, world.get(Pods, 'debugger'), { gracePeriodSeconds: 0 });
    await recover();
    t.same([taint(), expiry(), pair(), node().spec.unschedulable], [undefined, end, ['true', 'true'], undefined]);
    t.match(condition(), { status: 'True', message: /^Machine preserved until/ });
  }
});

t.test('a drain error shows in the condition, and recovery drops the drain', async (t) => {
  const { world, pod, fail, recover, condition, alarm, expiry } = await lone(wishing('now'));
  pod('db');
  world.add(aBudget('db', hopelessBudget));
  await fail();
  t.match(condition(), { status: 'False', message: /^Preserved node could not be drained\. Machine preserved until/ });
  t.equal(alarm(), expiry());
  await recover();
  t.equal(condition().status, 'True');
  t.same((await world.run({ minutes: 2 })).writes, []);
});

t.test('the pods of a preserved Node that stays dead are deleted after five minutes', async (t) => {
  const { world, pod, fail, condition } = await lone(wishing('when-failed'));
  pod('a');
  await fail();
  await world.run({ minutes: 5 });
  t.same(world.list(Pods), []);
  t.match(condition().message, 'drained successfully');
  t.same(world.sent({ kind: 'VolumeAttachment' }), []);
});

t.test('a Node that upstream drained is not drained again', async (t) => {
  const { world, pod, fail, annotate, change } = await lone();
  await fail();
  pod('debugger');
  const drained = {
    type: 'Preserved',
    status: 'True',
    message: 'Preserved node drained successfully. Machine preserved until 2026-01-05 00:00:00 +0000 UTC.',
  };
  await change(Nodes, 'm', (draft) => void draft.status.conditions.push(drained));
  await annotate(Machines, 'when-failed');
  t.same(world.sent({ kind: 'Pod' }), []);
});

t.test('when-failed gives each failure a term of its own', async (t) => {
  const { world, fail, recover, expiry, wishes, condition, alarm } = await lone(wishing('when-failed'));
  t.same([expiry(), condition()], none);
  await fail();
  const first = expiry();
  await recover();
  t.same([expiry(), alarm(), wishes()[0], condition().status], [undefined, undefined, 'when-failed', 'False']);
  await world.run({ minutes: 1 });
  await fail();
  t.ok(expiry() > first + minute);
});

t.test("a Node's annotation replaces the Machine's, and after its removal the Machine's counts again", async (t) => {
  const { machine, annotate, expiry, wishes } = await lone(wishing('now'));
  const last = () => annotationOf(machine(), Annotation.lastNodePreserveValue);
  await annotate(Nodes, 'false');
  t.same([expiry(), wishes(), last()], [undefined, [undefined, 'false'], 'false']);
  await annotate(Nodes, 'now');
  t.ok(expiry());
  await annotate(Nodes, undefined);
  t.strictSame([expiry(), wishes(), last()], [undefined, none, '']);
  await annotate(Machines, 'now');
  t.ok(expiry());
  t.equal(wishes()[0], 'now');
});

t.test('every pass restores what was taken off a preserved Node', async (t) => {
  const { change, fail, pair, taint } = await lone(wishing('when-failed'));
  await fail();
  await change(Nodes, 'm', { metadata: { annotations: undefined }, spec: { taints: [] } });
  t.same(pair(), ['true', 'true']);
  t.ok(taint());
});

t.test("other people's marks on the Node outlast preservation", async (t) => {
  const { node, change, annotate, fail, pair } = await lone();
  const theirs = { key: 'theirs', effect: 'NoSchedule' };
  await change(Nodes, 'm', {
    metadata: { annotations: { [Annotation.scaleDownDisabled]: 'true' } },
    spec: { unschedulable: true, taints: [theirs] },
  });
  await annotate(Machines, 'now');
  await fail();
  t.same(pair(), ['true', undefined]);
  await annotate(Machines, 'false');
  t.same(pair(), ['true', undefined]);
  t.same([node().spec.unschedulable, node().spec.taints], [true, [theirs]]);
});

t.test('a machine that nobody preserves keeps even a taint that looks like ours', async (t) => {
  const { world, change, fail, taint, condition } = await lone();
  await change(Nodes, 'm', { spec: { taints: [{ key: TaintKey.preserved, effect: 'NoSchedule' }] } });
  await fail();
  t.ok(taint());
  t.same([condition(), world.events('PreservationStopped')], [undefined, []]);
});

t.test('a machine without a Node gets only an expiry, which survives creation errors', async (t) => {
  const { world, machine, expiry } = stage();
  world.cloud.script('create', 'Unavailable', 'Unavailable');
  world.add(aMachine('m', wishing('now')));
  await world.run({ seconds: 2 });
  t.equal(phaseOf(machine()), 'CrashLoopBackOff');
  const end = expiry();
  t.ok(end);
  await world.until(() => phaseOf(machine()) === 'Running');
  t.equal(expiry(), end);
});

t.test('without a target cluster, a term still starts and ends', async (t) => {
  const { world, machine, expiry } = await lone(wishing('now'), { target: 'none' });
  t.ok(expiry());
  await world.run({ ms: term });
  t.same([expiry(), annotationOf(machine(), Annotation.preserve)], none);
});

t.test('a Node that waits for its in-place update can be preserved', async (t) => {
  const { machine, change, annotate, expiry } = await lone();
  const labels = {
    'node.machine.sapcloud.io/candidate-for-update': '',
    'node.machine.sapcloud.io/selected-for-update': '',
  };
  await change(Nodes, 'm', { metadata: { labels } });
  await annotate(Nodes, 'now');
  t.equal(phaseOf(machine()), 'InPlaceUpdating');
  t.ok(expiry());
});

t.test('a Node that refuses its marks does not cost the term its alarm', async (t) => {
  const { world, annotate, expiry, alarm, pair } = await lone();
  const trap = world.fail({ verb: 'update', kind: 'Node' }, { status: 403, times: Infinity });
  await annotate(Machines, 'now');
  t.ok(alarm());
  t.equal(alarm(), expiry());
  t.equal(world.events('PreservationIncomplete').length, 1);
  trap.remove();
  await world.run({ seconds: 10 });
  t.same(pair(), ['true', 'true']);
});

t.test('a stop is finished wherever its worker dies', async (t) => {
  let crashes = 0;
  for (let survived = 0; crashes === survived; survived++) {
    const { world, annotate, fail, expiry, wishes, pair, taint, condition } = await lone({
      spec: { machinePreserveTimeout: '1m' },
    });
    await annotate(Nodes, 'now');
    await fail();
    let writes = 0;
    const trap = world.crash(({ isWrite, kind }) => isWrite && /^(Node|Machine)$/.test(kind) && writes++ === survived);
    await world.run({ minutes: 2 });
    t.same([expiry(), wishes(), pair(), taint(), condition().status], [undefined, none, none, undefined, 'False']);
    crashes += trap.hits;
  }
  t.ok(crashes >= 4);
});

t.test('deleting the Machine or its Node overrides preservation', async (t) => {
  for (const resource of [Machines, Nodes]) {
    const { world, alarm } = await lone(wishing('now'));
    world.delete(resource, 'm');
    await world.run({ seconds: 5 });
    t.same([world.machines(), world.cloud.liveVms, alarm()], [[], [], undefined]);
  }
});

t.test('an unknown value gets a warning, starts nothing, and is left in place', async (t) => {
  for (const [index, holder] of [Machines, Nodes].entries()) {
    const { world, annotate, expiry, wishes } = await lone();
    await annotate(holder, 'yes please');
    t.match(world.events('UnknownPreserveValue'), [
      { type: 'Warning', message: `${holder.kind} m has the unknown value "yes please"` },
    ]);
    t.same([expiry(), wishes()[index]], [undefined, 'yes please']);
  }
});

t.test('preservation pauses during a freeze, but the expiry does not move', async (t) => {
  const { world, expiry } = await lone(wishing('now'));
  const end = expiry();
  const outage = world.fail({ system: 'target', key: 'ApiHealth/default/-' }, { status: 503, times: Infinity });
  await world.run({ ms: 2 * term });
  t.equal(expiry(), end);
  outage.remove();
  await world.until(() => expiry() === undefined, { seconds: 7 });
});
