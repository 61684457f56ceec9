import t from 'tap';
import { second } from '../../../kube/kinds/duration.ts';
import { MachineDeployments, MachineSets, Machines, Nodes } from '../../../kube/kinds/resources.ts';
import { Annotation } from '../../../kube/kinds/wire-keys.ts';
import { phaseOf } from '../../../kube/rules/machine-state.ts';
import { aNode } from '../../support/builders.ts';
import { none, pool, wishing } from './scenes.ts';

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
      !body.metadata.annotations[Annotation.scaleDownDisabled],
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

t.test("another VM's Node has no say in the fate of a failed machine", async (t) => {
  const { world, names, isAlive } = await pool(1, 0);
  const [name] = names;
  world.add(aNode('reused', { ...wishing('when-failed'), spec: { providerID: 'virtual:///default/successor' } }));
  world.edit(Machines, name, { metadata: { labels: { node: 'reused' } } });
  await world.run({ minutes: 1 });
  t.notOk(isAlive(name));
});
