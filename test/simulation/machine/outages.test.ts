/** A wrong target, zones that are cut off, and VMs that the cloud has ended. */
import t from 'tap';
import { minute, second } from '../../../kube/kinds/duration.ts';
import { MachineDeployments, Machines, Nodes, Pods, Secrets } from '../../../kube/kinds/resources.ts';
import { Annotation, Label, targetSecret } from '../../../kube/kinds/wire-keys.ts';
import { aMachine, aMachineClass, aMachineDeployment, aNode, aPod, secretData } from '../../support/builders.ts';
import { aBudget } from '../../support/workloads.ts';
import { fleet, name, phaseOf, running } from './scenes.ts';

const vmOf = (world, machine) => world.cloud.vms.find((vm) => vm.machine === machine);
const silence = (world, names) => names.map((each) => world.kubelets.silence(vmOf(world, each)));
const ended = (world) => world.cloud.vms.filter((vm) => vm.deletedAt !== undefined).map((vm) => vm.machine);
const scale = (world, replicas) => world.edit(MachineDeployments, 'web', { spec: { replicas } });
const mendTarget = (world) => world.edit(Secrets, targetSecret.name, { data: secretData({ kubeconfig: 'control' }) });

t.test(
  'with the wrong target no machine fails, and a scale-down waits and then drains with its whole timeout',
  async (t) => {
    const { world, names, inPhase, entryOf } = await fleet(3);
    world.add(
      aBudget('app'),
      names.map((each) => aPod(each, { metadata: { labels: { app: 'app' } }, spec: { nodeName: each } })),
    );
    const wrong = world.addTarget('default');
    // Nodes of the same names, on other VMs, are not these machines'.
    for (const each of names) wrong.put(Nodes, aNode(each, { spec: { providerID: `virtual:///other/${each}` } }));
    await world.run({ minutes: 2 });
    scale(world, 2);
    await world.run({ hours: 3 });
    t.same([ended(world), inPhase('Unknown').length, inPhase('Terminating').length], [[], 2, 1]);
    t.same(
      world.requests.filter(
        (each) => each.isWrite && each.kind === 'Node' && each.key.startsWith('Machine/') && each.system === wrong.id,
      ),
      [],
    );
    for (const each of names) {
      t.match(entryOf(each), {
        state: 'waiting',
        reason: 'target-suspect',
        message: /millwright-target.*force-deletion/,
      });
    }
    t.equal(inPhase('Terminating')[0].status.lastOperation.state, 'Processing');
    t.ok(world.events('TargetSuspect').length > 0);

    mendTarget(world);
    world.flushRedis();
    await world.run({ minutes: 30 });
    t.same([ended(world), inPhase('Running').length, world.list(Pods).length], [[], 2, 3]);
    t.ok(world.sent({ verb: 'evict' }).length > 0, 'the drain has begun, and is not forced');
  },
);

t.test('a suspect target lets a deletion go on if it is forced, or if its VM is gone', async (t) => {
  const { world, names } = await fleet(4);
  world.addTarget('default');
  world.kubelets.joins = () => false;
  await world.run({ minutes: 2 });
  for (const each of names.slice(0, 2)) world.delete(Machines, each);
  await world.run({ minutes: 30 });
  t.same(world.events('CreationTimedOut'), [], 'not even a machine that never joins fails');
  world.edit(Machines, names[0], { metadata: { labels: { [Label.forceDeletion]: 'True' } } });
  world.cloud.terminateVm(names[1]);
  await world.until(() => !world.get(Machines, names[0]) && !world.get(Machines, names[1]), { minutes: 1 });
  t.same(ended(world).sort(), names.slice(0, 2));
});

t.test('the health timeout counts from when the target was mended', async (t) => {
  const { world, names } = await fleet(2);
  world.setCondition(names[0], 'Ready', 'False');
  world.addTarget('default');
  await world.run({ hours: 1 });
  mendTarget(world);
  const mendedAt = world.now();
  await world.until(() => phaseOf(world.get(Machines, names[0])) === 'Failed', { minutes: 12 });
  t.ok(world.now() - mendedAt >= 10 * minute);
});

t.test('a preservation that its Node asks for outlasts a wrong target', async (t) => {
  const { world, names } = await fleet(2);
  const expiry = () => world.get(Machines, names[0]).status.currentStatus.preserveExpiryTime;
  world.edit(Nodes, names[0], { metadata: { annotations: { [Annotation.preserve]: 'now' } } });
  const until = await world.until(expiry);
  await world.run({ seconds: 5 });
  world.addTarget('default');
  await world.run({ minutes: 5 });
  t.equal(expiry(), until);
});

/** `web` has five machines in zone a, and `db` six in zone b. */
async function twoZones() {
  const capacity = { cpu: '1', gpu: '0', memory: '1Gi' };
  const inZone = (zone) => ({ nodeTemplate: { capacity, instanceType: 'small', region: 'r', zone } });
  const it = await fleet(5, { machineClass: inZone('a') });
  const spec = { replicas: 6, template: { spec: { class: { name: 'b' } } } };
  it.world.add(aMachineClass('b', inZone('b')), aMachineDeployment('db', { spec }));
  await it.world.run({ minutes: 1 });
  return it;
}

t.test('the machines of a zone that is cut off are kept, and get a whole timeout when most are back', async (t) => {
  const { world, names, inPhase, entryOf } = await twoZones();
  silence(world, names);
  await world.run({ minutes: 2 });
  for (const each of names)
    t.match(entryOf(each), { reason: 'shared-failure', message: '5 of the 5 machines of zone a' });
  await world.run({ minutes: 30 });
  world.flushRedis();
  await world.run({ minutes: 30 });
  t.same([ended(world), inPhase('Unknown').length], [[], 5]);
  t.ok(world.events('SharedFailure').length >= 5);

  for (const each of names.slice(2)) world.kubelets.revive(vmOf(world, each));
  world.setCondition(names[1], 'Ready', 'False');
  const endedAt = world.now();
  await world.until(() => inPhase('Failed').length > 0, { minutes: 12 });
  t.ok(world.now() - endedAt >= 10 * minute);
  await world.until(() => ended(world).length === 2 && inPhase('Running').length === 11, { minutes: 5 });
});

t.test('a shared failure holds neither other ill machines, nor stopped VMs, scaling or a deletion', async (t) => {
  const { world, names, inPhase } = await fleet(12);
  silence(world, names.slice(0, 10));
  await world.run({ minutes: 5 });
  world.setCondition(names[11], 'DiskPressure', 'True');
  world.cloud.stopVm(names[1]);
  world.delete(Machines, names[0]);
  scale(world, 13);
  await world.run({ minutes: 40 });
  t.same(ended(world).sort(), [names[0], names[1], names[11]]);
  t.same([inPhase('Unknown').length, inPhase('Running').length], [8, 5]);
});

t.test('half of a group, or one machine, is no shared failure', async (t) => {
  for (const [size, silent] of [
    [4, 2],
    [1, 1],
  ]) {
    const { world, names } = await fleet(size);
    silence(world, names.slice(0, silent));
    await world.run({ minutes: 14 });
    t.same([ended(world).sort(), world.events('SharedFailure')], [names.slice(0, silent), []]);
  }
});

t.test('a failure that spreads just before a timeout ends is seen in time', async (t) => {
  const { world, names } = await fleet(3);
  world.setCondition(names[0], 'Ready', 'Unknown');
  await world.run({ minutes: 9, seconds: 58 });
  world.dropEvents();
  world.setCondition(names[1], 'Ready', 'Unknown');
  await world.run({ minutes: 30 });
  t.same(ended(world), []);
});

t.test('with 30 of 100 VMs terminated, all replacements start within 90 s', async (t) => {
  for (const isShown of [true, false]) {
    const { world, names, inPhase } = await fleet(100);
    const earlier = world.requests.length;
    for (const each of names.slice(0, 30)) world.cloud.terminateVm(each, { isShown });
    await world.until(() => world.cloud.vms.length === 130, { seconds: 90 });
    await world.until(() => inPhase('Running').length === 100 && world.nodes().length === 100, { minutes: 1 });
    t.equal(world.events('VmGone').length, 30);
    const asked = world.requests
      .slice(earlier)
      .filter(({ verb, key }) => verb === 'status' && names.slice(30).includes(key.split('/')[2]));
    t.same(asked, [], 'and the passes of healthy machines ask nothing');
  }
});

t.test('a VM that ends during a shared failure is replaced, and its drain is forced', async (t) => {
  const { world, names } = await fleet(6);
  world.add(aBudget('app'), aPod('app', { metadata: { labels: { app: 'app' } }, spec: { nodeName: names[0] } }));
  silence(world, names);
  await world.run({ minutes: 1 });
  world.cloud.terminateVm(names[0], { isShown: false });
  await world.until(() => !world.get(Machines, names[0]), { seconds: 90 });
  t.match(world.events('DrainForced'), [{ message: 'the VM is gone' }]);
});

t.test('"not found" is not believed of a Ready Node, a young VM, or a VM that the list shows', async (t) => {
  const ready = await fleet(3);
  ready.world.cloud.always('status', 'NotFound');
  ready.world.setCondition(ready.names[0], 'DiskPressure', 'True');
  ready.world.setCondition(ready.names[1], 'Ready', 'Unknown');
  await ready.world.run({ minutes: 9 });
  t.same([ended(ready.world), ready.world.events('VmGone')], [[], []]);

  const young = await fleet(3, { knobs: { readLag: '5m' } });
  young.world.add(
    aMachine('witness', {
      metadata: { labels: { node: 'w' } },
      spec: { providerID: young.world.cloud.plantForeign('w', { joins: young.world.target }).providerID },
    }),
  );
  young.world.setCondition(young.names[0], 'Ready', 'Unknown');
  await young.world.run({ minutes: 8 });
  t.same(young.world.events('VmGone'), []);
});

t.test('credentials for the wrong account change nothing, although VMs are made in it', async (t) => {
  const { world, names, inPhase } = await fleet(5);
  world.kubelets.joins = () => false;
  world.cloud.useAccount('default', 'other');
  scale(world, 6);
  silence(world, names.slice(0, 4));
  await world.run({ hours: 1 });
  t.same([ended(world).filter((each) => names.includes(each)), inPhase('Unknown').length], [[], 4]);
});

t.test(
  'when no VM at all is found, one machine is tried, and the rest follow once its replacement joins',
  async (t) => {
    for (const [hasList, losesNodes] of [
      [true, false],
      [false, true],
    ]) {
      const { world, names, inPhase } = await fleet(4);
      if (!hasList) world.cloud.always('list', 'Unimplemented');
      world.kubelets.joins = () => false;
      for (const each of names) {
        world.cloud.terminateVm(each, { isShown: false });
        if (!losesNodes) continue;
        world.edit(Nodes, each, { metadata: { finalizers: [] } });
        world.delete(Nodes, each);
      }
      await world.run({ minutes: 9 });
      t.equal(inPhase('Unknown').length, 4);
      await world.run({ minutes: 16 });
      t.same([inPhase('Unknown').length, inPhase('Pending').length], [3, 1]);

      world.kubelets.joins = () => true;
      world.kubelets.register(world.cloud.vms.at(-1));
      await world.until(() => inPhase('Running').length === 4 && world.machines().length === 4, { minutes: 3 });
    }
  },
);

t.test('a machine whose health timeout is off is kept although its VM is gone', async (t) => {
  const { world, phase } = await running({ machine: { spec: { disableHealthTimeout: true } } });
  world.cloud.terminateVm(name);
  await world.run({ hours: 1 });
  t.equal(phase(), 'Unknown');
});

t.test('a healthy machine lists neither Machines nor Nodes, from its creation to its deletion', async (t) => {
  const { world } = await fleet(20);
  scale(world, 0);
  await world.until(() => world.machines().length === 0, { ms: 10 * second });
  const lists = world.sent(
    ({ verb, kind, key }) => verb === 'list' && ['Machine', 'Node'].includes(kind) && key.startsWith('Machine/'),
  );
  t.same([lists.length, world.sent({ verb: 'status' }).length], [0, 40]);
});
