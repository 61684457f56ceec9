/** The deletion of a machine that has recorded no VM, and for which the cloud shows several. */
import t from 'tap';
import { Machines, Nodes, Pods } from '../../../kube/kinds/resources.ts';
import { DriverError } from '../../../providers/errors.ts';
import { aPod } from '../../support/builders.ts';
import { name, scene } from './scenes.ts';

/** The machine's own create goes unanswered, and the cloud then answers no look-up until the machine is deleted. */
async function withUnrecordedVm(knobs = {}) {
  const it = await scene({ knobs });
  const { world, calls } = it;
  world.fail({ verb: 'create', kind: 'VM' }, { when: 'after' });
  await world.until(() => calls('create').length > 0);
  world.cloud.always('status', 'Unavailable');
  await world.run({ seconds: 30 });
  const addVm = (id, fields = {}) =>
    world.cloud.plant({
      providerID: `virtual:///late/${id}`,
      namespace: 'default',
      machine: name,
      nodeName: name,
      ...fields,
    });
  const remove = () => {
    world.cloud.always('status', 'OK');
    world.delete(Machines, name);
  };
  return { ...it, addVm, remove, boot: (vm) => world.kubelets.boot(vm, world.target) };
}

const evicted = (world) => world.sent({ verb: 'evict' }).map((request) => request.name);

t.test('VMs that keep the Node of a dead one Ready do not hold the deletion, and all go', async (t) => {
  const { world, addVm, boot, remove, untilGone, leftovers } = await withUnrecordedVm();
  const [first] = world.cloud.liveVms;
  for (const id of ['a', 'b']) boot(addVm(id));
  await world.cloud.terminate(first, { forget: true });
  world.add(aPod('app', { spec: { nodeName: name } }));
  remove();
  await untilGone({ minutes: 1 });
  t.same(evicted(world), ['app']);
  await world.run({ minutes: 5 });
  t.same(leftovers(), []);
});

for (const joined of ['a', 'b']) {
  t.test(`the deletion drains and takes the VM that has joined (${joined}), and the sweep the rest`, async (t) => {
    const { world, addVm, boot, remove, untilGone, leftovers } = await withUnrecordedVm({ neverJoin: true });
    const vms = { a: addVm('a'), b: addVm('b') };
    boot(vms[joined]);
    world.add(aPod('app', { spec: { nodeName: name } }));
    remove();
    await untilGone({ minutes: 10 });
    t.same([evicted(world), leftovers()], [['app'], []]);
  });
}

t.test('a second VM with a Ready Node of its own is spared and reported', async (t) => {
  const { world, addVm, boot, remove, untilGone } = await withUnrecordedVm();
  const other = addVm('a', { nodeName: 'other' });
  boot(other);
  world.add(aPod('app', { spec: { nodeName: 'other' } }));
  remove();
  await untilGone({ minutes: 1 });
  await world.run({ minutes: 20 });
  t.same([world.cloud.liveVms, world.list(Nodes).length, world.list(Pods).length], [[other], 1, 1]);
  t.match(world.events('OrphanVmsSpared'), [{ message: other.providerID }]);
});

t.test("none is chosen while one lacks the namespace's tag, since it may be a namesake's", async (t) => {
  const { world, addVm, boot, remove, operation } = await withUnrecordedVm();
  boot(addVm('a', { nodeName: 'other', namespace: undefined }));
  remove();
  await world.run({ minutes: 20 });
  t.equal(world.cloud.liveVms.length, 2);
  t.match(operation().description, 'OutOfRange');
});

t.test("a stranger's Node under the name of one VM does not make that the one to drain", async (t) => {
  const { world, addVm, boot, remove, untilGone } = await withUnrecordedVm({ neverJoin: true });
  const stranger = addVm('stranger', { machine: 'another', namespace: 'elsewhere', nodeName: 'ip-1' });
  boot(stranger);
  addVm('a', { nodeName: 'ip-1' });
  boot(addVm('b', { nodeName: 'ip-2' }));
  world.add(aPod('app', { spec: { nodeName: 'ip-2' } }));
  remove();
  await untilGone({ minutes: 10 });
  t.same([evicted(world), world.cloud.liveVms], [['app'], [stranger]]);
});

for (const code of ['NotFound', 'Uninitialized']) {
  t.test(`a VM whose status is ${code} is passed over`, async (t) => {
    const { world, addVm, boot, remove, untilGone } = await withUnrecordedVm();
    const [first] = world.cloud.liveVms;
    boot(addVm('a', { nodeName: 'other' }));
    remove();
    world.cloud.always('status', ({ machine }, usual) =>
      machine.spec?.providerID === first.providerID ? Promise.reject(new DriverError(code, 'as scripted')) : usual(),
    );
    await untilGone({ minutes: 1 });
    t.same(world.cloud.liveVms, [first]);
  });
}

t.test('none is chosen while the target shows no Ready Node of theirs, as the wrong cluster would', async (t) => {
  const { world, addVm, remove, machine } = await withUnrecordedVm({ neverJoin: true });
  addVm('a');
  remove();
  await world.run({ minutes: 1 });
  t.same([machine().spec.providerID, world.cloud.liveVms.length], [undefined, 2]);
});
