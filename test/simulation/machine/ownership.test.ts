/** Machines that are restored or copied, and VMs that are not theirs. */
import t from 'tap';
import { minute } from '../../../kube/kinds/duration.ts';
import { MachineClasses, Machines, Nodes, Pods } from '../../../kube/kinds/resources.ts';
import { Label, OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { classVersionOf } from '../../../kube/rules/class-version.ts';
import { hadJoined, isRestored, nodeNameOf } from '../../../kube/rules/machine-state.ts';
import { aMachine, aMachineClass, aNode, aPod, aSecret, merged } from '../../support/builders.ts';
import { fleet, name, phaseOf, running, scene } from './scenes.ts';

const force = { metadata: { labels: { [Label.forceDeletion]: 'True' } } };

/** What a backup or `kubectl get -o yaml` carries over. */
function copyOf({ apiVersion, kind, metadata: { name, namespace, labels, annotations }, spec }, overrides) {
  return merged({ apiVersion, kind, metadata: { name, namespace, labels, annotations }, spec }, overrides);
}

function restore(world, machine) {
  world.edit(Machines, machine, { metadata: { finalizers: [] } });
  world.delete(Machines, machine);
  return world.add(copyOf(machine))[0];
}

t.test(
  'a restored machine runs on its VM and Node, with no token, and is still made from the same class',
  async (t) => {
    const { world, machine, calls, untilPhase } = await running();
    t.same([isRestored(machine()), hadJoined(machine())], [false, true]);
    const earlier = world.requests.length;
    t.ok(isRestored(restore(world, machine())), 'before its first pass too');
    await untilPhase('Running', { seconds: 3 });
    world.flushRedis();
    await world.run({ minutes: 5 });
    t.ok(isRestored(machine()));
    t.same([calls('create').length, world.cloud.liveVms.length], [1, 1]);
    t.same(
      world.requests.slice(earlier).filter(({ verb, kind }) => verb === 'create' && kind === 'Secret'),
      [],
    );
    t.equal(
      machine().metadata.annotations[OwnAnnotation.classVersion],
      classVersionOf(world.get(MachineClasses, 'small')),
    );
  },
);

t.test('a restored machine whose Node is ill gets the health timeout, and not the creation timeout', async (t) => {
  const { world, machine, operation, untilPhase } = await running({ machine: { spec: { creationTimeout: '1m' } } });
  world.setCondition(name, 'Ready', 'False');
  restore(world, machine());
  const since = world.now();
  await untilPhase('Unknown', { seconds: 3 });
  await untilPhase('Failed');
  t.ok(world.now() - since >= 10 * minute - 1000);
  t.same([operation().type, hadJoined(machine())], ['HealthCheck', true]);
});

t.test('a restored machine does not fail while the provider refuses us', async (t) => {
  const { world, machine, phase, untilPhase } = await running();
  world.cloud.always('status', 'Unauthenticated');
  restore(world, machine());
  await world.run({ hours: 1 });
  t.equal(phase(), 'CrashLoopBackOff');
  world.cloud.always('status', 'OK');
  await untilPhase('Running', { minutes: 4 });
});

t.test(
  'a machine that was backed up in mid-create adopts its VM, although its Node is older and has no id',
  async (t) => {
    const { world, machine, untilPhase } = await running({ knobs: { nodeNamePrefix: 'ip-' } });
    world.edit(Nodes, `ip-${name}`, { spec: { providerID: undefined } });
    restore(world, merged(machine(), { metadata: { labels: { node: undefined } }, spec: { providerID: undefined } }));
    await untilPhase('Running', { seconds: 3 });
    t.same([world.cloud.vms.length, world.cloud.liveVms.length], [1, 1]);
  },
);

t.test('a machine that died between its VM and its phase is not taken for restored', async (t) => {
  const { world, machine, untilPhase } = await scene({ knobs: { neverJoin: true } });
  const crash = world.crash({ verb: 'initialize' }, 'before');
  await untilPhase('Pending');
  t.same([crash.hits, isRestored(machine()), hadJoined(machine())], [1, false, false]);
});

t.test('a copy of a Machine harms nothing, alive or deleted', async (t) => {
  const copies = {
    whole: {},
    forced: force,
    'without the Node': { metadata: { labels: { node: undefined } } },
    'without the VM': { spec: { providerID: undefined } },
    'in another namespace': { metadata: { namespace: 'other', name } },
  };
  const drivers = {
    'tags that name the machine': 'OK',
    'no names in tags': async (_, usual) => ({ ...(await usual()), machineName: undefined }),
    'no status': 'Unimplemented',
  };
  for (const [how, overrides] of Object.entries(copies)) {
    for (const [driver, answer] of Object.entries(drivers)) {
      for (const livesFor of [0, 30]) {
        const { world, machine, node, phase } = await running({ settings: { namespaces: undefined } });
        const [vm] = world.cloud.vms;
        // This cloud hides the VM from other namespaces, but one that upstream made has no tag for that.
        if (overrides.metadata?.namespace) world.cloud.always('delete', () => t.fail('the VM is deleted'));
        world.add(
          aSecret(undefined, { metadata: { namespace: 'other' } }),
          aMachineClass(undefined, { metadata: { namespace: 'other' } }),
        );
        world.add(aPod('app', { spec: { nodeName: name } }));
        world.cloud.always('status', answer);
        const before = node();
        const metadata = { name: 'copy', finalizers: machine().metadata.finalizers };
        const [copy] = world.add(
          copyOf(
            machine(),
            merged({ metadata, spec: { nodeTemplate: { metadata: { labels: { a: 'b' } } } } }, overrides),
          ),
        );
        if (livesFor) await world.run({ minutes: livesFor });
        world.delete(Machines, copy);
        await world.until(() => !world.get(Machines, copy), { seconds: 10 });
        t.same(
          [node(), vm.deletedAt, phase(), world.list(Pods).length],
          [before, undefined, 'Running', 1],
          `${how}, ${driver}, ${livesFor} min`,
        );
      }
    }
  }
});

t.test('a set gives up a copy of one of its machines, and not a machine that works', async (t) => {
  const { world, names } = await fleet(3);
  const [original] = world.machines();
  world.add(copyOf(original, { metadata: { name: 'copy', ownerReferences: original.metadata.ownerReferences } }));
  await world.run({ minutes: 5 });
  t.same(
    world.machines().map((each) => [each.metadata.name, phaseOf(each)]),
    names.map((each) => [each, 'Running']),
  );
  t.equal(world.cloud.vms.length, 3);
});

t.test('the original is deleted as usual while a copy exists', async (t) => {
  const { world, machine, untilGone, leftovers } = await running();
  world.add(copyOf(machine(), { metadata: { name: 'copy' } }));
  await world.run({ minutes: 1 });
  world.delete(Machines, name);
  await untilGone({ seconds: 1 });
  t.same(leftovers(), ['Machine copy']);
});

t.test("a machine whose provider id is edited to another's does not delete that VM", async (t) => {
  const { world, machine } = await running();
  world.add(aMachine('other'));
  await world.run({ seconds: 10 });
  world.edit(Machines, 'other', { spec: { providerID: machine().spec.providerID } });
  world.delete(Machines, 'other');
  await world.until(() => !world.get(Machines, 'other'), { seconds: 1 });
  t.equal(world.cloud.vms[0].deletedAt, undefined);
  t.match(world.events('VmLeft'), [{ type: 'Warning', message: `Machine default/${name}` }]);
});

t.test("a Node's label is kept while the Machine that it names exists", async (t) => {
  const { world, node } = await running();
  world.add(aMachine('other'));
  for (const [named, kept] of [
    ['other', 'other'],
    ['nobody', name],
  ]) {
    world.edit(Nodes, name, { metadata: { labels: { [Label.machineName]: named } } });
    await world.run({ seconds: 5 });
    t.equal(node().metadata.labels[Label.machineName], kept);
  }
});

t.test('a Node whose id the provider spells differently is kept and deleted as any other', async (t) => {
  const { world, phase, untilPhase, untilGone, leftovers } = await scene({ knobs: { neverJoin: true } });
  await untilPhase('Pending');
  world.add(aNode(name, { spec: { providerID: 'other://12345' } }));
  await world.run({ hours: 13 });
  t.equal(phase(), 'Running');
  world.delete(Machines, name);
  await untilGone({ seconds: 1 });
  t.same(leftovers(), []);
});

t.test(
  'a VM without the ownership tags is found out before the drain, and only the Machine can be forced to go',
  async (t) => {
    const { world, node, operation, untilGone, leftovers } = await running();
    world.add(aPod('app', { spec: { nodeName: name } }));
    world.cloud.untagVm(name);
    world.delete(Machines, name);
    await world.run({ hours: 3 });
    t.match(operation(), {
      state: 'Failed',
      errorCode: 'FailedPrecondition',
      description: /lacks the tags.*force-deletion/,
    });
    world.edit(Machines, name, force);
    await untilGone({ seconds: 1 });
    t.same([leftovers().length, world.list(Pods).length, node().spec.unschedulable], [2, 1, undefined]);
    t.match(world.events('VmLeft'), [{ type: 'Warning', message: 'lacks the tags' }]);
  },
);

t.test('a forced deletion leaves a VM that lost its tags late, but not one that only refuses to go', async (t) => {
  const { world, machine, untilGone } = await running({ knobs: { deleteError: 'FailedPrecondition' }, machine: force });
  world.delete(Machines, name);
  await world.run({ minutes: 10 });
  t.ok(machine());
  world.cloud.untagVm(name);
  await untilGone({ seconds: 90 });
  t.same([world.cloud.liveVms.length, world.nodes().length], [1, 1]);
});

t.test('a machine whose Node has a long name joins, is drained, and goes with it', async (t) => {
  for (const deleted of [Machines, Nodes]) {
    const { world, machine, node, untilGone, leftovers } = await running({
      knobs: { nodeNamePrefix: `${'x'.repeat(70)}.` },
    });
    const nodeName = node().metadata.name;
    t.same([nodeNameOf(machine()), machine().metadata.labels?.node], [nodeName, undefined]);
    await world.run({ hours: 1 });
    t.notOk(Object.keys(node().metadata.annotations ?? {}).some((key) => key.includes('not-managed')));
    world.add(aPod('app', { spec: { nodeName } }));
    world.delete(deleted, deleted === Nodes ? nodeName : name);
    await untilGone({ seconds: 5 });
    t.same([leftovers(), world.sent({ verb: 'evict' }).length], [[], 1]);
  }
});
