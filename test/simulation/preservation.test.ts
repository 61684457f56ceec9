import t from 'tap';
import { carryOut } from '../../cli/preserve/annotate.ts';
import { hour, minute, second } from '../../kube/kinds/duration.ts';
import { MachineDeployments, MachineSets, Machines, Nodes, Pods } from '../../kube/kinds/resources.ts';
import { formatTime } from '../../kube/kinds/time.ts';
import { Annotation, OwnAnnotation, TaintKey } from '../../kube/kinds/wire-keys.ts';
import { phaseOf } from '../../kube/rules/machine-state.ts';
import { annotationOf } from '../../kube/rules/metadata.ts';
import { conditionOf } from '../../kube/rules/node-conditions.ts';
import { expiryOf } from '../../kube/rules/preservation.ts';
import { aMachine, aMachineClass, aMachineDeployment, aPod, aSecret, merged } from '../support/builders.ts';
import { aBudget, hopelessBudget } from '../support/workloads.ts';
import { apiPort } from './world/ports.ts';
import { createWorld } from './world.ts';

const term = 10 * minute;
const { scaleDownDisabled, scaleDownDisabledByUs } = Annotation;

function stage(options = {}) {
  const settings = { machineHealthTimeout: 5 * second, machinePreserveTimeout: term };
  const world = createWorld(merged({ target: 'separate', settings }, options));
  world.add(aSecret(), aMachineClass());
  const machine = (name = 'm') => world.get(Machines, name);
  const node = (name = 'm') => world.get(Nodes, name);
  const settle = () => world.run({ seconds: 2 });
  const change = async (resource, name, overrides) => {
    world.edit(resource, name, overrides);
    await settle();
  };
  return {
    world,
    machine,
    node,
    settle,
    change,
    annotate: (resource, value, name = 'm') =>
      change(resource, name, { metadata: { annotations: { [Annotation.preserve]: value } } }),
    async fail(name = 'm') {
      world.setCondition(name, 'Ready', 'False');
      await world.until(() => phaseOf(machine(name)) === 'Failed');
      await settle();
    },
    async recover(name = 'm') {
      world.setCondition(name, 'Ready', 'True');
      await settle();
    },
    pod: (name, overrides) =>
      world.add(aPod(name, merged({ metadata: { labels: { app: name } }, spec: { nodeName: 'm' } }, overrides))),
    expiry: (name) => expiryOf(machine(name)),
    wishes: (name) => [machine(name), node(name)].map((each) => annotationOf(each, Annotation.preserve)),
    condition: (name) => conditionOf(node(name), 'Preserved'),
    taint: (name) => node(name).spec.taints?.find(({ key }) => key === TaintKey.preserved),
    pair: (name) => [scaleDownDisabled, scaleDownDisabledByUs].map((key) => annotationOf(node(name), key)),
    alarm: (name = 'm') => world.timers(`Machine/default/${name}`).find((each) => each.name === 'preserve-expiry')?.at,
    isAlive: (name) => world.cloud.liveVms.some((vm) => vm.machine === name),
  };
}

/** A running machine `m` that has no owner. */
async function lone(overrides = {}, options = {}) {
  const here = stage(options);
  here.world.add(aMachine('m', overrides));
  await here.world.run({ seconds: 10 });
  return here;
}

/** A deployment `pool`, whose machines are a minute apart in age. `names` has the oldest first. */
async function pool(replicas, limit, options = {}) {
  const here = stage(options);
  const { world } = here;
  world.add(aMachineDeployment('pool', { spec: { replicas: 0, autoPreserveFailedMachineMax: limit } }));
  const names = [];
  while (names.length < replicas) {
    world.edit(MachineDeployments, 'pool', { spec: { replicas: names.length + 1 } });
    await world.run({ minutes: 1 });
    names.push(world.machines().find(({ metadata }) => !names.includes(metadata.name)).metadata.name);
  }
  return { ...here, names, respec: (spec) => here.change(MachineDeployments, 'pool', { spec }) };
}

const wishing = (value) => ({ metadata: { annotations: { [Annotation.preserve]: value } } });
const none = [undefined, undefined];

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
    metadata: { annotations: { [scaleDownDisabled]: 'true' } },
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

t.test('a typing error neither ends the term of a failed machine nor lengthens it', async (t) => {
  for (const holder of [Machines, Nodes]) {
    const {
      world,
      names: [name],
      annotate,
      fail,
      expiry,
      isAlive,
    } = await pool(1, 0);
    await annotate(holder, 'when-failed', name);
    await fail(name);
    const end = expiry(name);
    await annotate(holder, 'when-faild', name);
    await world.until(() => !isAlive(name));
    t.ok(world.now() >= end && world.now() < end + second);
  }
});

t.test(
  'a failed machine holds its slot until its expiry, is then replaced, and never gets a second term',
  async (t) => {
    for (const late of [undefined, 'Machine', 'MachineSet']) {
      const {
        world,
        names: [name],
        fail,
        expiry,
        condition,
        isAlive,
      } = await pool(1, 1);
      await fail(name);
      const end = expiry(name);
      t.equal(condition(name).reason, 'Preserved by MCM.');
      await world.run({ ms: end - world.now() - 1 });
      t.equal(world.cloud.vms.length, 1);
      const trap = late && world.freeze(({ key }) => key.startsWith(`${late}/`), { seconds: 2 }, 'before');
      await world.until(() => !isAlive(name), { seconds: 3 });
      t.ok(world.now() >= end, `with ${late ?? 'neither'} late`);
      t.equal(trap?.hits, late && 1);
      await world.run({ seconds: 10 });
      t.same([world.machines().map(phaseOf), world.events('Preserved').length], [['Running'], 1]);
    }
  },
);

t.test('preserved failures do not shut the meltdown gate, and only automatic ones are limited', async (t) => {
  const { world, names, annotate, fail, isAlive, expiry } = await pool(4, 1);
  await annotate(Machines, 'when-failed', names[0]);
  await annotate(Nodes, 'when-failed', names[1]);
  for (const name of names.slice(0, 3)) await fail(name);
  world.setCondition(names[3], 'Ready', 'False');
  await world.run({ minutes: 1 });
  t.same(names.map(isAlive), [true, true, true, false]);
  t.ok(names.slice(0, 3).every(expiry));
  t.has(world.list(MachineSets)[0].status, {
    autoPreserveFailedMachineCount: 1,
    preservedFailedReplicas: 3,
    failedMachines: undefined,
  });
});

t.test('a lowered limit goes by age, and lowered replicas go by expiry', async (t) => {
  for (const [spec, alive] of [
    [{ autoPreserveFailedMachineMax: 1 }, [false, true]],
    [{ replicas: 1 }, [true, false]],
  ]) {
    const { world, names, fail, respec, isAlive } = await pool(2, 2);
    await fail(names[1]);
    await fail(names[0]);
    await respec(spec);
    await world.run({ minutes: 2 });
    t.same(names.map(isAlive), alive);
    t.equal(world.list(MachineSets).length, 1, 'neither starts a rollout');
  }
});

t.test('lowering the limit costs one machine wherever a worker dies', async (t) => {
  let crashes = 0;
  for (let survived = 0; crashes === survived; survived++) {
    const { world, names, fail, respec, isAlive } = await pool(2, 2);
    for (const name of names) await fail(name);
    let writes = 0;
    const isStep = ({ isWrite, kind, name }) =>
      isWrite && (kind === 'MachineSet' || (kind === 'Machine' && names.includes(name)));
    const trap = world.crash((request) => isStep(request) && writes++ === survived);
    await respec({ autoPreserveFailedMachineMax: 1 });
    await world.run({ minutes: 2 });
    t.same(names.map(isAlive), [false, true]);
    crashes += trap.hits;
  }
  t.ok(crashes >= 5);
});

t.test('removing auto-preserved by hand releases nothing, but false does', async (t) => {
  const {
    names: [name],
    fail,
    annotate,
    wishes,
    isAlive,
  } = await pool(1, 1);
  await fail(name);
  await annotate(Machines, undefined, name);
  t.equal(wishes(name)[0], 'auto-preserved');
  await annotate(Machines, 'false', name);
  t.notOk(isAlive(name));
});

t.test('a machine that recovers gives its slot back', async (t) => {
  const { names, fail, recover, wishes, expiry } = await pool(2, 1);
  await fail(names[0]);
  await recover(names[0]);
  t.same([wishes(names[0]), expiry(names[0])], [none, undefined]);
  await fail(names[1]);
  t.ok(expiry(names[1]));
});

t.test('a failed machine is kept while its Node cannot be read', async (t) => {
  const {
    world,
    names: [name],
    fail,
    isAlive,
  } = await pool(1, 0);
  const trap = world.fail(({ key, kind }) => key.startsWith('MachineSet/') && kind === 'Node', { times: Infinity });
  await fail(name);
  await world.run({ minutes: 2 });
  t.ok(isAlive(name));
  trap.remove();
  await world.until(() => !isAlive(name), { minutes: 2 });
});

t.test('preservation does not protect against a rollout, scaling to zero or deletion of the owner', async (t) => {
  for (const act of [
    (world) => world.edit(MachineDeployments, 'pool', { spec: { template: { metadata: { labels: { v: '2' } } } } }),
    (world) => world.edit(MachineDeployments, 'pool', { spec: { replicas: 0 } }),
    (world) => world.delete(MachineDeployments, 'pool'),
  ]) {
    const {
      world,
      names: [name],
      fail,
      isAlive,
    } = await pool(1, 1);
    await fail(name);
    act(world);
    await world.run({ minutes: 1 });
    t.notOk(isAlive(name));
  }
});

t.test('preservation and a rollout each leave the autoscaler annotations to the one that ends last', async (t) => {
  const { world, names, annotate, change, respec, pair } = await pool(3, 0);
  const blocked = new Set();
  world.kubelets.joins = (vm) => world.cloud.vms.length < 6 || !blocked.add(vm);
  await respec({ template: { metadata: { labels: { v: '2' } } } });
  await world.run({ minutes: 2 });
  const [released, kept] = world
    .nodes()
    .map(({ metadata }) => metadata.name)
    .filter((name) => !names.includes(name));
  for (const name of [released, kept]) await annotate(Machines, 'now', name);
  const removals = world.before(
    ({ kind, name, body }) =>
      kind === 'Node' &&
      name === released &&
      body?.metadata?.annotations &&
      !body.metadata.annotations[scaleDownDisabled],
    () => {},
  );
  await change(Machines, released, wishing('false'));
  t.same([pair(released), removals.hits], [['true', 'true'], 0]);

  for (const vm of blocked) world.kubelets.register(vm);
  await world.run({ minutes: 2 });
  t.same([pair(released), pair(kept)], [none, ['true', 'true']]);
  await annotate(Machines, 'false', kept);
  t.same(pair(kept), none);
});

/** The commands' work, against the world's servers. */
function commandsIn({ world, machine, settle }) {
  const target = { api: apiPort(world.target, async (_call, effect) => effect()), isGuess: false };
  return async (order, openTarget = async () => target) => {
    const receipt = await carryOut(order, machine(), { control: world.api, openTarget }, world.now());
    await settle();
    return receipt;
  };
}

t.test('the commands annotate the Node when it has the say, and otherwise the Machine', async (t) => {
  const here = await lone();
  const { world, annotate, wishes, expiry } = here;
  const command = commandsIn(here);
  t.match(await command({ value: 'now' }), { lines: [/^machine\/m annotated/, /starting now/] });
  t.same(wishes(), ['now', undefined]);
  await annotate(Nodes, 'now');
  t.match(await command({ value: 'false' }), { lines: [/^node\/m annotated/, /released/] });
  t.same([wishes(), expiry()], [[undefined, 'false'], undefined]);
  world.edit(Nodes, 'm', wishing(undefined));
  await command({ value: 'now' });
  t.ok(expiry(), 'even before the removal from the Node has been noticed');
});

t.test('a requested length applies to the running term, or waits for the failure', async (t) => {
  const here = await lone();
  const { world, machine, fail, recover, expiry } = here;
  const command = commandsIn(here);
  const minutesLeft = () => Math.round((expiry() - world.now()) / minute);
  await command({ value: 'now', term: hour });
  t.equal(minutesLeft(), 60);
  t.match(await command({ value: 'now', term: 2 * minute }), { lines: [/./, /is preserved until 2026/] });
  t.equal(minutesLeft(), 2);
  await command({ value: 'when-failed', term: 3 * minute });
  t.equal(expiry(), undefined);
  await fail();
  await recover();
  await fail();
  t.equal(minutesLeft(), 3);
  await world.run({ minutes: 4 });
  t.equal(annotationOf(machine(), OwnAnnotation.preserveFor), undefined);
});

t.test('the commands refuse what would silently have no effect', async (t) => {
  const here = await lone({ metadata: { finalizers: ['example.com/hold'] } });
  const { world, annotate, wishes } = here;
  const command = commandsIn(here);
  const unreachable = () => Promise.reject(new Error('forbidden'));
  t.match(await command({ value: 'now' }, unreachable), { warning: /Node m cannot be read \(forbidden\)/ });
  await annotate(Nodes, 'now');
  await t.rejects(command({ value: 'false' }, unreachable), /forbidden.*--target-kubeconfig/);
  await t.rejects(
    command({ value: 'false' }, async () => ({ api: world.api, isGuess: true })),
    /not in the control cluster/,
  );
  t.same(wishes(), [undefined, 'now']);
  world.edit(Machines, 'm', { status: { currentStatus: { preserveExpiryTime: formatTime(world.now()) } } });
  await t.rejects(command({ value: 'now' }), /has just expired/);
  world.delete(Machines, 'm');
  await t.rejects(command({ value: 'now' }), /already being deleted/);
});
