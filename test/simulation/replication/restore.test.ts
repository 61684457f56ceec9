import t from 'tap';
import { draftMachine } from '../../../functions/machine-set/new-machine.ts';
import { Deployments, MachineDeployments, MachineSets, Machines } from '../../../kube/kinds/resources.ts';
import { Label } from '../../../kube/kinds/wire-keys.ts';
import { aPlaceholder, merged } from '../../support/builders.ts';
import { phaseOf } from '../../support/namespace.ts';
import {
  editWeb,
  holdMachines,
  inPlace,
  isLive,
  liveNames,
  marksOf,
  nameOf,
  progress,
  rolling,
  sizes,
  staysQuiet,
  useClass,
  withDeployment,
} from './scenes.ts';

const switchTo = (world, replicas) => world.edit(Deployments, 'machine-controller-manager', { spec: { replicas } });
const liveVms = (world) => world.cloud.vms.filter(({ deletedAt }) => deletedAt === undefined);

/** Takes the objects away as a migration does, and gives what a backup keeps of them. The VMs and Nodes stay. */
async function backUp(world, hash) {
  world.add(aPlaceholder({ spec: { replicas: 0 } }));
  await world.run({ seconds: 10 });
  const hashLabel = hash && { [Label.templateHash]: hash };
  const [deployments, sets, machines] = [MachineDeployments, MachineSets, Machines].map((resource) =>
    world.list(resource).map((object) => {
      world.edit(resource, object, { metadata: { finalizers: [] } });
      if (isLive(object)) world.delete(resource, object);
      const { apiVersion, kind, spec, metadata } = object;
      const { name, namespace, labels, annotations } = metadata;
      const saved = { apiVersion, kind, spec, metadata: { name, namespace, labels, annotations } };
      if (!hash || kind === 'MachineDeployment') return saved;
      const relabelled = merged(saved, { metadata: { labels: hashLabel } });
      if (kind === 'Machine') return relabelled;
      const setSpec = { selector: { matchLabels: hashLabel }, template: { metadata: { labels: hashLabel } } };
      return merged(relabelled, { metadata: { name: `web-${hash}` }, spec: setSpec });
    }),
  );
  await world.run({ seconds: 10 });
  return { deployments, sets, machines };
}

async function endsAsItWas(t, world, { machines }) {
  await world.run({ minutes: 5 });
  const names = machines.map(nameOf);
  t.same(world.machines().map(nameOf), names);
  t.same(
    liveVms(world)
      .map(({ providerID }) => providerID)
      .sort(),
    machines.map(({ spec }) => spec.providerID).sort(),
  );
  t.same(world.nodes().map(nameOf).sort(), names);
  t.ok(world.machines().every((machine) => phaseOf(machine) === 'Running'));
  t.equal(progress(world), 'NewMachineSetAvailable');
  await staysQuiet(t, world);
}

t.test("a restore in Gardener's order creates and deletes nothing", async (t) => {
  const world = await withDeployment({ replicas: 4 });
  const backup = await backUp(world);
  world.add(backup.machines.slice(0, 2), backup.sets, backup.machines.slice(2));
  await world.run({ seconds: 20 });
  world.add(backup.deployments.map((each) => merged(each, { metadata: { annotations: undefined } })));
  switchTo(world, 1);
  await endsAsItWas(t, world, backup);
  t.equal(world.cloud.vms.length, 4);
});

for (const seconds of [3, 40]) {
  t.test(`a backup whose parents come ${seconds} s before its Machines ends with the original VMs`, async (t) => {
    const world = await withDeployment({ replicas: 4 });
    const backup = await backUp(world);
    switchTo(world, 1);
    world.add(backup.sets, backup.deployments);
    await world.run({ seconds });
    t.equal(world.machines().length, 4, 'the set has made stand-ins');
    for (const machine of backup.machines) {
      world.add(machine);
      await world.run({ ms: 700 });
    }
    await endsAsItWas(t, world, backup);

    editWeb(world, { replicas: 5 });
    await world.run({ minutes: 1 });
    t.equal(liveNames(world).length, 5, 'scaling works as before');
  });
}

t.test("a deployment that comes before a set with upstream's hash gives up the set that it made", async (t) => {
  const world = await withDeployment({ replicas: 3 });
  const backup = await backUp(world, '1771132415');
  switchTo(world, 1);
  for (const objects of [backup.deployments, backup.sets, backup.machines]) {
    world.add(objects);
    await world.run({ seconds: 15 });
  }
  await endsAsItWas(t, world, backup);
});

t.test('a set waits a minute at most for a restored machine, and never lets its VM run on', async (t) => {
  const world = await withDeployment({ replicas: 2 });
  const { sets, machines } = await backUp(world);
  const stalled = world.fail(({ key, isWrite }) => key.startsWith('Machine/') && isWrite, {
    status: 500,
    times: Infinity,
  });
  world.add(merged(sets[0], { spec: { replicas: 1 } }), machines);
  switchTo(world, 1);
  await world.run({ seconds: 50 });
  t.same(
    [liveNames(world).length, world.entry(`MachineSet/default/${nameOf(sets[0])}`).reason],
    [2, 'restore-pending'],
  );
  await world.run({ seconds: 20 });
  t.same([liveNames(world).length, world.machines().length], [1, 2]);
  stalled.remove();
  await world.run({ minutes: 5 });
  t.same([world.machines().length, liveVms(world).length], [1, 1]);
});

t.test("a copy of a machine's YAML is the one too many, even beside restored machines", async (t) => {
  const world = await withDeployment({ replicas: 3 });
  world.add(...Object.values(await backUp(world)));
  switchTo(world, 1);
  await world.run({ minutes: 1 });
  const before = liveNames(world);
  const { apiVersion, kind, metadata, spec } = world.machines()[1];
  const { namespace, labels, annotations, ownerReferences, finalizers } = metadata;
  world.add({
    apiVersion,
    kind,
    spec,
    metadata: { name: 'copy', namespace, labels, annotations, ownerReferences, finalizers },
  });
  await world.run({ minutes: 5 });
  t.same([world.machines().map(nameOf), liveVms(world).length, sizes(world)], [before, 3, { small: 3 }]);
});

t.test('an in-place update that is restored parents first keeps its old machines', async (t) => {
  const world = await withDeployment({ replicas: 4, strategy: inPlace('Manual', 0, 1) });
  useClass(world, 'large');
  await world.run({ minutes: 1 });
  const backup = await backUp(world);
  switchTo(world, 1);
  world.add(backup.sets, backup.deployments);
  for (const machine of backup.machines) {
    await world.run({ seconds: 10 });
    world.add(machine);
  }
  await world.run({ minutes: 10 });
  t.same(
    [liveNames(world), world.cloud.vms.length, sizes(world)],
    [backup.machines.map(nameOf), 4, { small: 4, large: 0 }],
  );
});

t.test('a restored machine that has had no pass outlasts one that never came up', async (t) => {
  const world = await withDeployment({ replicas: 1 });
  const { sets, machines } = await backUp(world);
  const original = `Machine/default/${nameOf(machines[0])}`;
  world.fail({ key: original }, { status: 500, times: Infinity });
  world.cloud.always('create', 'Unavailable');
  world.add(sets, machines);
  switchTo(world, 1);
  await world.run({ minutes: 2 });
  world.edit(MachineSets, nameOf(sets[0]), { spec: { replicas: 2 } });
  await world.run({ seconds: 10 });
  world.edit(MachineSets, nameOf(sets[0]), { spec: { replicas: 1 } });
  await world.run({ seconds: 10 });
  t.same(liveNames(world), machines.map(nameOf));
});

t.test("a Node that is restored after its rollout has ended loses the rollout's marks", async (t) => {
  const world = await withDeployment({ replicas: 2, strategy: rolling(1, 0) });
  holdMachines(world);
  useClass(world, 'large');
  await world.run({ minutes: 2 });
  const backup = await backUp(world);
  const kept = nameOf(backup.machines.find(({ spec }) => spec.class.name === 'large'));
  t.same(marksOf(world, kept), ['scale-down-disabled', 'scale-down-disabled-by-mcm']);

  switchTo(world, 1);
  world.add(backup.sets, backup.deployments);
  await world.run({ seconds: 50 });
  t.equal(progress(world), 'NewMachineSetAvailable');
  world.add(backup.machines);
  await world.run({ minutes: 5 });
  t.ok(liveNames(world).includes(kept));
  t.same(marksOf(world, kept), []);
});

t.test('a create that lands minutes after a restore costs no restored machine', async (t) => {
  const world = await withDeployment({ replicas: 2 });
  const backup = await backUp(world);
  world.add(backup.machines, backup.sets, backup.deployments);
  switchTo(world, 1);
  await world.run({ minutes: 3 });
  const stalled = world.fail({ kind: 'MachineSet', verb: 'get' }, { status: 500, times: Infinity });
  world.add({ apiVersion: Machines.apiVersion, kind: 'Machine', ...draftMachine(world.list(MachineSets)[0], 'late') });
  await world.run({ seconds: 30 });
  t.equal(phaseOf(world.get(Machines, 'late')), 'Running');
  stalled.remove();
  await endsAsItWas(t, world, backup);
});
