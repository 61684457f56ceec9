import t from 'tap';
import { minute, second } from '../../../kube/kinds/duration.ts';
import { MachineDeployments, MachineSets, Machines, Nodes, Pods } from '../../../kube/kinds/resources.ts';
import { formatTime } from '../../../kube/kinds/time.ts';
import { Annotation, TaintKey } from '../../../kube/kinds/wire-keys.ts';
import { apiHealthNote, parseApiHealth } from '../../../kube/rules/api-health.ts';
import { aMachine, aMachineClass, aMachineDeployment, aMachineSet, aNode, aPod } from '../../support/builders.ts';
import { aBudget } from '../../support/workloads.ts';
import { fleet, key, name, phaseOf, running, scene, start } from './scenes.ts';

const near = (a, b) => Math.abs(a - b) <= second;
const isProbe = ({ system, key }) => system === 'target' && /^(ApiHealth|Nodes)\//.test(key);
const criticalTaint = { key: TaintKey.criticalComponentsNotReady, effect: 'NoSchedule' };

t.test('conditions are copied when a status changes, not for heartbeats, and outlast the Node', async (t) => {
  const { world, machine, phase } = await running();
  world.setCondition(name, 'MemoryPressure', 'True');
  await world.run({ seconds: 1 });
  t.match(machine().status.conditions, [{ type: 'Ready' }, { type: 'MemoryPressure', status: 'True' }]);
  t.equal(phase(), 'Running');
  world.edit(Nodes, name, (node) => {
    Object.assign(node.status.conditions[0], { lastHeartbeatTime: formatTime(world.now()), message: 'still fine' });
  });
  t.same((await world.run({ minutes: 2 })).writes, []);

  world.edit(Nodes, name, { metadata: { finalizers: [] } });
  world.delete(Nodes, name);
  await world.run({ seconds: 1 });
  t.match(machine().status, {
    currentStatus: { phase: 'Unknown' },
    lastOperation: { type: 'HealthCheck', state: 'Processing', description: 'is missing' },
    conditions: { length: 2 },
  });
});

t.test('the critical-components taint holds back only a machine that has yet to join', async (t) => {
  const { world, phase, untilPhase } = await scene({ knobs: { nodeTaints: [criticalTaint] } });
  await world.run({ minutes: 1 });
  t.equal(phase(), 'Pending');
  t.match(world.entry(key).message, TaintKey.criticalComponentsNotReady);
  await untilPhase('Failed');
  await world.run({ minutes: 2 });
  t.equal(phase(), 'Failed', 'timing out does not get it past the taint');

  world.edit(Nodes, name, { spec: { taints: [] } });
  await untilPhase('Running', { seconds: 1 });
  world.edit(Nodes, name, { spec: { taints: [criticalTaint] } });
  await world.run({ minutes: 2 });
  t.equal(phase(), 'Running');
});

t.test('a machine that never joins fails at its creation deadline, and may still join afterwards', async (t) => {
  const { world, operation, tokens, untilPhase } = await scene({
    knobs: { neverJoin: true },
    machine: { metadata: { labels: { name: 'web' } }, spec: { creationTimeout: '90s', disableHealthTimeout: true } },
  });
  await untilPhase('Failed');
  t.ok(near(world.now(), start + 90 * second));
  t.match(operation(), { type: 'Create', state: 'Failed', description: /1m30s: Node foo-machine has not registered/ });
  await world.run({ seconds: 1 });
  t.equal(world.events('CreationTimedOut').length, 1);
  t.equal(world.measurements.filter((each) => each.name === 'mcm_machine_num_failed_join').length, 1);

  world.kubelets.register(world.cloud.vms[0]);
  await untilPhase('Running', { seconds: 1 });
  t.match(operation(), { type: 'Create', state: 'Successful' });
  t.same(tokens(), []);
});

t.test('an unhealthy machine fails at its health deadline, whatever its conditions do meanwhile', async (t) => {
  const { world, operation, untilPhase } = await running({ machine: { spec: { healthTimeout: '3m' } } });
  world.setCondition(name, 'Ready', 'False');
  await untilPhase('Unknown', { seconds: 1 });
  const since = world.now();
  await world.run({ minutes: 2 });
  t.match(world.timers(key), [{ name: 'health-timeout' }]);
  world.setCondition(name, 'Ready', 'Unknown');
  world.setCondition(name, 'DiskPressure', 'True');
  await untilPhase('Failed');
  t.ok(near(world.now(), since + 3 * minute));
  t.match(operation(), { type: 'HealthCheck', state: 'Failed', description: 'Ready=Unknown, DiskPressure=True' });

  world.setCondition(name, 'Ready', 'True');
  world.setCondition(name, 'DiskPressure', 'False');
  await untilPhase('Running', { seconds: 1 });
  t.match(operation(), { type: 'HealthCheck', state: 'Successful' });
});

t.test('a machine is not failed if its timeout is off, or if it recovered while no worker ran', async (t) => {
  const exempt = await running({ machine: { spec: { disableHealthTimeout: true } } });
  exempt.world.setCondition(name, 'Ready', 'False');
  await exempt.world.run({ hours: 1 });
  t.equal(exempt.phase(), 'Unknown');

  const { world, untilPhase } = await running();
  world.setCondition(name, 'Ready', 'False');
  await world.run({ seconds: 1 });
  world.pool.size = 0;
  await world.run({ hours: 1 });
  world.setCondition(name, 'Ready', 'True');
  world.pool.size = 8;
  await untilPhase('Running', { seconds: 1 });
  t.same(world.events('HealthTimedOut'), []);
});

t.test('losing Redis starts the health clock again', async (t) => {
  const { world, untilPhase } = await running();
  world.setCondition(name, 'Ready', 'False');
  await world.run({ minutes: 9 });
  world.flushRedis();
  const flushedAt = world.now();
  await untilPhase('Failed');
  t.ok(near(world.now(), flushedAt + 2 * second + 10 * minute));
});

t.test("a Node that has become another VM's counts as missing, and outlives the machine", async (t) => {
  const { world, operation, untilPhase, untilGone, leftovers } = await running({ knobs: { nodeNamePrefix: 'ip-' } });
  world.edit(Nodes, `ip-${name}`, { metadata: { finalizers: [] } });
  world.delete(Nodes, `ip-${name}`);
  const [successor] = world.add(aNode(`ip-${name}`, { spec: { providerID: 'virtual:///default/successor' } }));
  await untilPhase('Unknown', { seconds: 1 });
  t.match(operation().description, 'is missing');
  world.delete(Machines, name);
  await untilGone({ seconds: 1 });
  t.same(leftovers(), [`Node ip-${name}`]);
  t.equal(world.nodes()[0].metadata.resourceVersion, successor.metadata.resourceVersion);
});

t.test('machines that time out together are replaced one at a time, each promptly', async (t) => {
  for (const seed of [1, 2, 3]) {
    const { world, names, inPhase } = await fleet(10, { seed, workers: 3 });
    world.wire.latency = () => Math.floor(world.random.fraction() * 20);
    for (const each of names) world.setCondition(each, 'Ready', 'False');
    await world.run({ minutes: 9 });
    if (seed === 3)
      world.after({ verb: 'delete', kind: 'VM' }, () => world.redis.data.notes.delete('meltdown-turn/default/web'), 10);
    let fewest = 10;
    await world.until(() => {
      fewest = Math.min(fewest, inPhase('Running').length + inPhase('Unknown').length);
      return inPhase('Running').length === 10;
    });
    t.equal(fewest, 9);
    t.equal(world.cloud.vms.length, 20);
    t.ok(world.now() - start < 11 * minute + 10 * 23 * second, 'no turn waits for a poll');
  }
});

t.test('the gate goes by owner, whatever the labels, and across the sets of a deployment', async (t) => {
  const labels = { name: undefined, pool: 'a' };
  const spec = { replicas: 8, selector: { matchLabels: labels }, template: { metadata: { labels } } };
  for (const owner of [aMachineDeployment('web', { spec }), aMachineSet('web', { spec })]) {
    const { world } = await scene({ machine: false, knobs: { joinDelay: '20s' } });
    world.add(owner);
    await world.run({ minutes: 1 });
    if (owner.kind === 'MachineDeployment') {
      world.edit(MachineDeployments, 'web', { spec: { template: { metadata: { labels: { release: 'two' } } } } });
      await world.until(() => world.cloud.vms.length === 12);
      world.edit(MachineDeployments, 'web', { spec: { paused: true } });
      await world.run({ minutes: 1 });
      t.equal(new Set(world.machines().map(({ metadata }) => metadata.ownerReferences[0].uid)).size, 2);
    }
    const size = world.machines().length;
    for (const { metadata } of world.machines()) world.setCondition(metadata.name, 'Ready', 'False');
    let fewest = size;
    await world.until(() => {
      fewest = Math.min(
        fewest,
        world.machines().filter((each) => ['Running', 'Unknown'].includes(phaseOf(each))).length,
      );
      return world.events('HealthTimedOut').length === size;
    });
    t.equal(fewest, size - 1, owner.kind);
  }
});

t.test('a halted rollout does not keep the gate shut for the old machines', async (t) => {
  const { world, names, inPhase } = await fleet(3);
  world.add(aMachineClass('broken', { providerSpec: { neverJoin: true } }));
  world.edit(MachineDeployments, 'web', {
    spec: { template: { spec: { class: { name: 'broken' }, creationTimeout: '1m' } } },
  });
  await world.until(() =>
    world.get(MachineDeployments, 'web').status.conditions.some(({ reason }) => reason === 'RolloutHalted'),
  );
  for (const each of names.slice(0, 2)) world.setCondition(each, 'Ready', 'False');
  let fewest = 3;
  await world.run({ minutes: 9 });
  await world.until(
    () => {
      fewest = Math.min(fewest, inPhase('Running').length + inPhase('Unknown').length);
      return inPhase('Running').length === 3;
    },
    { minutes: 5 },
  );
  t.equal(fewest, 2);
});

t.test('a negative timeout that is already stored counts as unset', async (t) => {
  const spec = { creationTimeout: '-1s', healthTimeout: '-1s', drainTimeout: '-1s', maxEvictRetries: -1 };
  const metadata = { annotations: { [Annotation.effectiveCreationTimeout]: '-5m' } };
  const { world, untilPhase } = await running({ knobs: { joinDelay: '1m' }, machine: { metadata, spec } });
  t.same(world.events(), []);
  world.setCondition(name, 'DiskPressure', 'True');
  const since = world.now();
  await untilPhase('Failed');
  t.ok(near(world.now(), since + 10 * minute));
  world.add(aBudget('app'), aPod('app', { metadata: { labels: { app: 'app' } }, spec: { nodeName: name } }));
  world.delete(Machines, name);
  await world.run({ minutes: 30 });
  t.ok(world.get(Pods, 'app'), 'and the drain is not forced');
});

t.test('while the gate is shut, only the next in line lists the group, and each says why it waits', async (t) => {
  const { world, names, inPhase } = await fleet(30);
  world.kubelets.joins = () => false;
  for (const each of names) world.setCondition(each, 'Ready', 'False');
  await world.run({ minutes: 15 });
  t.same([inPhase('Unknown').length, inPhase('Pending').length], [29, 1]);
  const listers = world.sent((request) => request.verb === 'list' && request.key.startsWith('Machine/'));
  t.same(
    [...new Set(listers.filter(({ kind }) => kind === 'Machine').map((request) => request.key))].length <= 3,
    true,
  );
  const messages = inPhase('Unknown').map(({ metadata }) => world.entry(`Machine/default/${metadata.name}`).message);
  const next = inPhase('Unknown')[0].metadata.name;
  t.match(messages[0], /this one is next, but machine web-.* is Pending/);
  t.equal(messages.filter((message) => message.includes(`${next} is ahead`)).length, 28);
  t.equal(world.events('ReplacementDelayed').length, 29);
});

t.test('the gate opens as soon as the last machine is gone, if its replacement came first', async (t) => {
  const { world, names } = await fleet(2, { knobs: { deleteDelay: '7s' } });
  for (const each of names) world.setCondition(each, 'Ready', 'False');
  await world.until(() => !world.get(Machines, names[0]));
  t.ok(await world.until(() => phaseOf(world.get(Machines, names[1])) === 'Failed', { ms: 100 }));
});

t.test('a machine that recovers hands its turn on', async (t) => {
  const { world, names, inPhase } = await fleet(3);
  const refusal = world.fail({ verb: 'create', kind: 'Machine' }, { times: Infinity });
  world.edit(MachineDeployments, 'web', { spec: { replicas: 4 } });
  for (const each of names) world.setCondition(each, 'Ready', 'False');
  await world.run({ minutes: 11, seconds: 10 });
  t.equal(inPhase('Unknown').length, 3);
  world.setCondition(names[0], 'Ready', 'True');
  await world.until(() => world.entry(`Machine/default/${names[1]}`).message.includes('this one is next'), {
    seconds: 1,
  });
  refusal.remove();
  await world.until(() => inPhase('Running').length === 4, { minutes: 5 });
});

t.test('the gate stays shut until the set has made the replacement, and other groups go on', async (t) => {
  const { world, names, inPhase } = await fleet(2);
  const others = ['db', undefined, undefined].map((group, index) =>
    aMachine(`other-${index}`, { metadata: { labels: { name: group } } }),
  );
  world.add(others);
  await world.run({ minutes: 1 });
  const refusal = world.fail({ verb: 'create', kind: 'Machine' }, { times: Infinity });
  for (const { metadata } of world.machines()) world.setCondition(metadata.name, 'Ready', 'False');
  await world.run({ minutes: 15 });
  t.same(
    inPhase('Failed').map(({ metadata }) => metadata.name),
    ['other-0', 'other-1', 'other-2'],
  );
  t.same(
    inPhase('Unknown').map(({ metadata }) => metadata.name),
    [names[1]],
  );
  t.match(
    world.entry(`Machine/default/${names[1]}`).message,
    `${world.list(MachineSets)[0].metadata.name} has a machine to create`,
  );
  refusal.remove();
  await world.until(() => inPhase('Running').length === 2, { minutes: 3 });
});

for (const system of ['target', 'control']) {
  t.test(
    `an outage of the ${system} API server freezes the cluster, and ends with a whole new health timeout`,
    async (t) => {
      const { world, phase, untilPhase } = await running({ target: 'separate' });
      const health = () => parseApiHealth(world.redis.note(apiHealthNote('default')));
      world.setCondition(name, 'Ready', 'False');
      await world.run({ minutes: 5 });
      const outage = world.fail({ system }, { status: 503, times: Infinity });
      await world.until(() => health().frozen, { seconds: 100 });
      await world.run({ minutes: 30 });
      t.equal(phase(), 'Unknown');

      outage.remove();
      await untilPhase('Running', { seconds: 7 });
      t.ok(health().frozen, 'machines are reset before the freeze lifts');
      const thawedAt = world.now();
      await untilPhase('Unknown', { seconds: 1 });
      await untilPhase('Failed');
      t.ok(near(world.now(), thawedAt + 10 * minute));
    },
  );
}

t.test('a frozen cluster deletes machines but creates none', async (t) => {
  const { world, untilGone } = await running({ target: 'separate' });
  const outage = world.fail(isProbe, { status: 503, times: Infinity });
  await world.run({ minutes: 2 });
  world.add(aMachine('late'));
  world.delete(Machines, name);
  await untilGone({ seconds: 1 });
  await world.run({ minutes: 2 });
  t.same(world.cloud.liveVms, []);
  t.match(world.entry('Machine/default/late'), { reason: 'api-freeze' });
  outage.remove();
  await world.until(() => phaseOf(world.get(Machines, 'late')) === 'Running', { seconds: 7 });
});

t.test('short outages do not add up to a freeze', async (t) => {
  const { world } = await running({ target: 'separate' });
  for (let round = 0; round < 3; round++) {
    const outage = world.fail(isProbe, { status: 503, times: 5 });
    await world.run({ minutes: 2 });
    t.equal(outage.hits, 5);
  }
  t.same(
    world.logs.filter(({ message }) => message.includes('frozen')),
    [],
  );
});

t.test('a machine that refuses its reset does not keep the cluster frozen, nor fail early', async (t) => {
  const { world, untilPhase } = await running({ target: 'separate' });
  world.setCondition(name, 'Ready', 'False');
  await untilPhase('Unknown');
  const outage = world.fail({ system: 'target' }, { status: 503, times: Infinity });
  await world.run({ minutes: 30 });
  world.fail({ key: 'ApiHealth/default/-', verb: 'updateStatus' }, { status: 422, times: Infinity });
  outage.remove();
  const endedAt = world.now();
  await untilPhase('Failed', { minutes: 11 });
  t.ok(world.now() - endedAt >= 10 * minute);
});

t.test('a freeze fails no machine, but does not extend a creation timeout', async (t) => {
  const { world, phase, untilPhase } = await scene({ target: 'separate', knobs: { neverJoin: true } });
  await untilPhase('Pending');
  const outage = world.fail(isProbe, { status: 503, times: Infinity });
  await world.run({ minutes: 30 });
  t.equal(phase(), 'Pending');
  outage.remove();
  await untilPhase('Failed', { seconds: 7 });
});
