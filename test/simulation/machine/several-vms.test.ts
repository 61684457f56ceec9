/** The deletion of a machine that has recorded no VM, and for which the cloud shows several. */
import t from 'tap';
import { Machines, Nodes, Pods } from '../../../kube/kinds/resources.ts';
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
    await untilGone({ minutes: 1 });
    t.same(
      [evicted(world), world.cloud.liveVms.includes(vms[joined]), world.cloud.liveVms.length],
      [['app'], false, 2],
    );
    await world.run({ minutes: 5 });
    t.same(leftovers(), []);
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
