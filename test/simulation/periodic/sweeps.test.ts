import t from 'tap';
import { MachineClasses, Machines, Secrets } from '../../../kube/kinds/resources.ts';
import { Finalizer, targetSecret } from '../../../kube/kinds/wire-keys.ts';
import { aMachine, aMachineClass, aSecret } from '../../support/builders.ts';
import { name, running, scene } from '../machine/scenes.ts';

const sweep = 'OrphanVms/default/-';
const plant = (world, machine, namespace = 'default') =>
  world.cloud.plant({
    providerID: `virtual:///stray/${machine}`,
    namespace: namespace ?? undefined,
    machine,
    nodeName: machine,
  });
const sweepTwice = (world) => world.pass(sweep).then(() => world.run({ seconds: 125 }));
const living = (world) => world.cloud.liveVms.map(({ providerID }) => providerID.split('/').at(-1)).sort();
const finalizersOf = (world, resource, named) => world.get(resource, named).metadata.finalizers ?? [];

t.test('the periodic sweep deletes VMs that no machine owns, through a stand-in', async (t) => {
  const { world, calls } = await running();
  plant(world, 'nobody');
  plant(world, name);
  await world.run({ minutes: 18 });
  t.same(living(world), [`${name}-vm1`]);
  t.same(calls('delete')[1].body.machine, {
    metadata: { namespace: 'default', name: 'nobody' },
    spec: { providerID: 'virtual:///stray/nobody' },
  });
  t.match(world.events('OrphanVmDeleted'), [{ message: 'has another' }, { message: 'no Machine accounts for it' }]);
});

t.test(
  'the sweep spares VMs of other namespaces, untagged ones that a machine anywhere accounts for, and nameless ones',
  async (t) => {
    const { world } = await running();
    plant(world, 'tagged', 'other');
    plant(world, '');
    for (const untagged of ['by-name', 'by-id', 'untagged']) plant(world, untagged, null);
    world.add(
      aMachine('by-name', { metadata: { namespace: 'other' } }),
      aMachine('renamed', { metadata: { namespace: 'other' }, spec: { providerID: 'virtual:///stray/by-id' } }),
    );
    world.cloud.always('list', () => world.cloud.liveVms.map((vm) => ({ ...vm, machineName: vm.machine })));
    await sweepTwice(world);
    t.same(
      world.sent({ verb: 'delete', kind: 'VM' }).map(({ name }) => name),
      ['untagged'],
    );
  },
);

t.test('machines that go together are followed by one sweep', async (t) => {
  const { world } = await running();
  const others = world.add(aMachine('a'), aMachine('b'), aMachine('c'));
  await world.run({ minutes: 1 });
  for (const each of others) world.delete(Machines, each);
  const { requests } = await world.run({ seconds: 15 });
  t.equal(requests.filter(({ key, system, verb }) => key === sweep && system === 'cloud' && verb === 'list').length, 1);
});

t.test('where other namespaces may not be read, the served ones decide', async (t) => {
  const { world } = await running();
  plant(world, 'untagged', null);
  const trap = world.fail(({ kind, namespace }) => kind === 'Machine' && !namespace, { status: 403, times: Infinity });
  await sweepTwice(world);
  t.same([trap.hits > 0, living(world)], [true, [`${name}-vm1`]]);
});

t.test('the sweep deletes nothing on a read that fails, and tries again', async (t) => {
  for (const verb of ['list', 'get']) {
    const { world } = await running();
    plant(world, 'nobody');
    const outage = world.fail({ key: sweep, verb, kind: 'Machine' }, { status: 503, times: Infinity });
    await world.run({ minutes: 20 });
    t.same([outage.hits > 0, world.cloud.liveVms.length], [true, 2]);
    outage.remove();
    await world.run({ minutes: 4 });
    t.equal(world.cloud.liveVms.length, 1);
  }
});

t.test('the sweep spares a VM that is being created, and one whose machine comes after the listing', async (t) => {
  const { world, untilPhase } = await scene({ knobs: { createDelay: '1m', showEarly: true } });
  await world.run({ seconds: 10 });
  plant(world, 'late');
  world.after({ key: sweep, verb: 'list', kind: 'Machine' }, () => world.add(aMachine('late')));
  await world.pass(sweep);
  world.delete(Machines, name);
  await world.pass(sweep);
  t.same(world.sent({ verb: 'delete', kind: 'VM' }), []);
  await untilPhase(undefined);
});

t.test('a class or a VM that fails does not stop the others, and a driver without list is no failure', async (t) => {
  const { world } = await running();
  world.add(aMachineClass('a-broken', { providerSpec: { listError: 'Internal' } }));
  world.add(aMachineClass('b-listless', { providerSpec: { listError: 'Unimplemented' } }));
  for (const each of ['first', 'second']) plant(world, each);
  world.cloud.script('delete', 'Internal');
  await sweepTwice(world);
  t.same(living(world), ['first', `${name}-vm1`]);
  t.equal(world.logs.filter(({ message }) => message === 'orphan sweep met an error').length, 3);
  await world.run({ minutes: 16 });
  t.same(living(world), [`${name}-vm1`]);
});

t.test('several VMs of one name set off a sweep, which lets the deletion go on', async (t) => {
  const { world, untilGone } = await scene();
  plant(world, name);
  world.cloud.plant({ providerID: 'virtual:///stray/again', namespace: 'default', machine: name, nodeName: name });
  world.delete(Machines, name);
  await world.until(() => world.cloud.liveVms.length === 0, { seconds: 125 });
  t.ok(await untilGone({ minutes: 4 }));
});

t.test('a class is held while a machine uses it, and is swept before it is released', async (t) => {
  const { world, untilGone } = await running({ knobs: { deleteDelay: '5s' } });
  t.same(finalizersOf(world, MachineClasses, 'small'), [Finalizer.manager]);
  plant(world, 'nobody');
  world.delete(MachineClasses, 'small');
  world.delete(Secrets, 'cloud');
  world.delete(Machines, name);
  world.cloud.script('list', 'Unavailable');
  await untilGone({ seconds: 6 });
  await world.until(() => !world.get(MachineClasses, 'small'), { seconds: 140 });
  t.same(world.cloud.liveVms, []);
  t.ok(await world.until(() => !world.get(Secrets, 'cloud'), { seconds: 1 }));
});

t.test('a class that is not being deleted is released too, even if its provider refuses the sweep', async (t) => {
  const { world } = await running({ knobs: { listError: 'PermissionDenied' } });
  world.delete(Machines, name);
  await world.run({ seconds: 5 });
  t.same(finalizersOf(world, MachineClasses, 'small'), []);
  t.match(world.events('SweepFailed'), [{ message: 'PermissionDenied' }]);
});

t.test('a Secret is held exactly while a class of its namespace names it', async (t) => {
  const { world } = await scene({ machine: false, secret: { metadata: { finalizers: ['example.com/keep'] } } });
  t.same(finalizersOf(world, Secrets, 'cloud'), ['example.com/keep', Finalizer.secret]);
  world.edit(MachineClasses, 'small', { secretRef: { namespace: 'other' }, credentialsSecretRef: { name: 'keys' } });
  await world.run({ seconds: 1 });
  t.same(finalizersOf(world, Secrets, 'cloud'), ['example.com/keep']);
  world.add(aSecret('keys'));
  await world.run({ minutes: 1 });
  t.same(finalizersOf(world, Secrets, 'keys'), [Finalizer.secret]);
});

t.test('the target Secret is released with the last machine', async (t) => {
  const { world, untilPhase } = await scene();
  world.addTarget('default');
  await untilPhase('Running');
  await world.run({ seconds: 5 });
  world.delete(Secrets, targetSecret.name);
  await world.run({ minutes: 1 });
  t.ok(world.get(Secrets, targetSecret.name));
  world.delete(Machines, name);
  t.ok(await world.until(() => !world.get(Secrets, targetSecret.name), { seconds: 5 }));
});
t.test('the sweep leaves a deleted machine the VM that it has yet to find, so that its Node goes too', async (t) => {
  const { world, calls, untilGone, leftovers } = await scene({ knobs: { nodeNamePrefix: 'node-' } });
  world.fail({ verb: 'create', kind: 'VM' }, { when: 'after' });
  await world.until(() => calls('create').length > 0);
  world.cloud.always('status', 'Unavailable');
  world.delete(Machines, name);
  await world.run({ minutes: 20 });
  t.equal(world.cloud.liveVms.length, 1);
  world.cloud.always('status', 'OK');
  await untilGone();
  t.same(leftovers(), []);
});

t.test('the sweep frees a deletion that finds several VMs for its unanswered create', async (t) => {
  const { world, calls, untilGone } = await scene();
  world.fail({ verb: 'create', kind: 'VM' }, { when: 'after' });
  await world.until(() => calls('create').length > 0);
  plant(world, name);
  world.delete(Machines, name);
  await untilGone({ minutes: 20 });
  t.same([calls('status').some(({ result }) => result === 'OutOfRange'), living(world)], [true, []]);
});
