import t from 'tap';
import { MachineDeployments, MachineSets, Machines, Nodes } from '../../../kube/kinds/resources.ts';
import { Annotation, Label } from '../../../kube/kinds/wire-keys.ts';
import { aMachine, aMachineDeployment, aMachineSet, aPod } from '../../support/builders.ts';
import {
  deploymentKey,
  editWeb,
  emptyScene,
  holdMachines,
  inPlace,
  liveNames,
  marksOf,
  marksOn,
  progress,
  rolling,
  rollTo,
  runUpdater,
  selected,
  setFor,
  sizes,
  staysQuiet,
  useClass,
  watchBounds,
  withDeployment,
} from './scenes.ts';

const label = (world, name, labels) => world.edit(Nodes, name, { metadata: { labels } });
const isComplete = (world) => progress(world) === 'NewMachineSetAvailable';

t.test('an automatic update keeps every VM, and takes Nodes by name within the budget', async (t) => {
  const world = await withDeployment({ replicas: 5, strategy: inPlace('Auto', 0, 2) });
  const machines = liveNames(world);
  const updater = runUpdater(world);
  const bounds = watchBounds(world);
  useClass(world, 'large');
  await world.run({ seconds: 10 });
  t.same([sizes(world), selected(world)], [{ small: 5, large: 0 }, machines.slice(0, 2)]);
  t.same(marksOf(world, machines[4]), [
    'prefer-no-schedule',
    'candidate-for-update',
    'scale-down-disabled',
    'scale-down-disabled-by-mcm',
  ]);
  t.equal(setFor(world, 'small').metadata.labels[Label.scaleUpDisabled], 'true');
  await world.run({ seconds: 12 });
  t.same(marksOf(world, machines[0]), [
    'critical-components-not-ready',
    'scale-down-disabled',
    'scale-down-disabled-by-mcm',
  ]);

  await world.run({ minutes: 3 });
  t.same([sizes(world), liveNames(world), updater.updated.toSorted()], [{ small: 0, large: 5 }, machines, machines]);
  t.same([bounds, updater.mostSelected, isComplete(world)], [{ most: 5, fewestAvailable: 3 }, 2, true]);
  const newSet = setFor(world, 'large');
  for (const { metadata } of world.machines()) {
    t.has(metadata, {
      ownerReferences: [{ uid: newSet.metadata.uid }],
      labels: { ...newSet.spec.selector.matchLabels, [Label.updateResult]: undefined },
    });
  }
  t.same(
    world.nodes().flatMap((node) => [...marksOn(node), ...(node.spec.unschedulable ? ['cordon'] : [])]),
    [],
  );
  await staysQuiet(t, world);
});

t.test('surge machines are new VMs, and what they make redundant goes only once they are available', async (t) => {
  for (const replicas of [1, 3]) {
    const world = await withDeployment({ replicas, strategy: inPlace('Auto', 1, 0) });
    const updater = runUpdater(world);
    const bounds = watchBounds(world);
    // The second update returns to a set that exists already, and was barred from growing.
    for (const [round, className] of ['large', 'small'].entries()) {
      useClass(world, className);
      await world.run({ minutes: 4 });
      t.same(
        [sizes(world)[className], isComplete(world), world.cloud.vms.length],
        [replicas, true, replicas + round + 1],
      );
    }
    t.same([bounds, updater.updated.length], [{ most: replicas + 1, fewestAvailable: replicas }, 2 * (replicas - 1)]);
  }
});

t.test('a manual update waits for the user, and scaling meanwhile grows the new set', async (t) => {
  const world = await withDeployment({ replicas: 3, strategy: inPlace('Manual', 1, 1) });
  const machines = liveNames(world);
  runUpdater(world);
  useClass(world, 'large');
  await world.run({ minutes: 5 });
  t.same(
    [sizes(world), selected(world), world.entry(deploymentKey).reason],
    [{ small: 3, large: 0 }, [], 'awaiting-selection'],
  );
  for (const name of machines.slice(1)) label(world, name, { [Label.selectedForUpdate]: 'true' });
  await world.run({ minutes: 1 });
  t.same(sizes(world), { small: 1, large: 2 });
  editWeb(world, { replicas: 5 });
  await world.run({ minutes: 1 });
  t.same(sizes(world), { small: 1, large: 4 });
});

t.test('a failed update holds up the rollout until its machine is deleted', async (t) => {
  const world = await withDeployment({ replicas: 3, strategy: inPlace('Auto', 0, 1) });
  const [first] = liveNames(world);
  runUpdater(world, (name) => (name === first ? 'failed' : 'successful'));
  useClass(world, 'large');
  await world.run({ minutes: 5 });
  t.same([sizes(world), selected(world)], [{ small: 3, large: 0 }, [first]]);
  t.match(world.entry(deploymentKey).message, `update of Node ${first} failed`);
  world.delete(Machines, first);
  await world.run({ minutes: 5 });
  t.same([sizes(world), isComplete(world), world.cloud.vms.length], [{ small: 0, large: 3 }, true, 4]);
});

t.test('a machine without a Node does not keep the others from being updated', async (t) => {
  const world = await withDeployment({ replicas: 2, strategy: inPlace('Auto', 0, 2) });
  world.kubelets.joins = () => false;
  editWeb(world, { replicas: 3 });
  await world.run({ seconds: 5 });
  runUpdater(world);
  useClass(world, 'large');
  await world.run({ minutes: 3 });
  t.same(sizes(world), { small: 1, large: 2 });
});

t.test('wherever a move is interrupted, no machine is created or deleted because of it', async (t) => {
  const broken = [];
  for (let nth = 1; nth <= 8; nth++) {
    const world = await withDeployment({ replicas: 2, strategy: inPlace('Auto', 0, 1) });
    const machines = liveNames(world);
    runUpdater(world);
    useClass(world, 'large');
    await world.run({ seconds: 15 });
    let writes = 0;
    const crash = world.crash(({ key, verb }) => key === deploymentKey && verb === 'update' && ++writes === nth);
    await world.run({ minutes: 3 });
    const intact = isComplete(world) && world.cloud.vms.length === 2 && String(liveNames(world)) === String(machines);
    if (!intact || crash.hits !== 1 || world.nodes().flatMap(marksOn).length > 0) broken.push(nth);
  }
  t.same(broken, []);
});

for (const [change, strategy] of Object.entries({
  template: inPlace('Auto', 0, 1),
  'template and strategy': rolling(1, 0),
})) {
  t.test(`a machine that is in transit when the ${change} changes again is neither stranded nor skipped`, async (t) => {
    const world = await withDeployment({ replicas: 2, strategy: inPlace('Auto', 0, 1) });
    const [first] = liveNames(world);
    const updater = runUpdater(world);
    useClass(world, 'large');
    const crash = world.crash({ key: deploymentKey, verb: 'update', kind: 'Machine' });
    await world.until(() => crash.hits);
    editWeb(world, { strategy, template: { spec: { class: { name: 'huge' } } } });
    await world.run({ minutes: 5 });
    t.same([sizes(world), isComplete(world)], [{ small: 0, large: 0, huge: 2 }, true]);
    t.equal(updater.updated.filter((name) => name === first).length, strategy.inPlaceUpdate ? 2 : 1);
  });
}

t.test('a rollback in the middle of a move does not replace the machine that has moved', async (t) => {
  const world = await withDeployment({ replicas: 3, strategy: inPlace('Auto', 0, 1) });
  runUpdater(world);
  const interruption = world.after({ key: deploymentKey, verb: 'update', kind: 'Machine' }, ({ worker }) => {
    worker.kill();
    useClass(world, 'small');
  });
  useClass(world, 'large');
  await world.run({ minutes: 10 });
  t.same([interruption.hits, world.cloud.vms.length, sizes(world)], [1, 3, { small: 3, large: 0 }]);
});

t.test('a Node whose update is rolled back just as it is selected ends up uncordoned', async (t) => {
  const world = await withDeployment({ replicas: 2, strategy: inPlace('Auto', 0, 1) });
  const updater = runUpdater(world);
  useClass(world, 'large');
  await world.until(() => selected(world).length > 0);
  // The machine's pass is late, so the rollback looks complete.
  world.freeze(({ key }) => key.startsWith('Machine/'), { seconds: 3 }, 'before');
  useClass(world, 'small');
  await world.run({ minutes: 5 });
  t.equal(updater.updated.length, 1);
  t.same([selected(world), world.nodes().filter(({ spec }) => spec.unschedulable)], [[], []]);
});

t.test('the surge machine of an abandoned update uses up the surge until it is gone', async (t) => {
  const world = await withDeployment({ replicas: 2, strategy: inPlace('Auto', 1, 0) });
  runUpdater(world);
  const bounds = watchBounds(world);
  useClass(world, 'broken');
  await world.run({ seconds: 30 });
  const release = holdMachines(world);
  await rollTo(world, 'small', 'large');
  t.same(sizes(world), { small: 2, broken: 0, large: 0 });
  release();
  await world.run({ minutes: 10 });
  t.same([bounds.most, sizes(world)], [3, { small: 0, broken: 0, large: 2 }]);
});

t.test('a Node that was reported as failed and then succeeds loses the reason', async (t) => {
  const world = await withDeployment({ replicas: 1, strategy: inPlace('Auto', 0, 1) });
  const [name] = liveNames(world);
  runUpdater(world, () => 'failed');
  useClass(world, 'large');
  await world.run({ minutes: 1 });
  const metadata = {
    labels: { [Label.updateResult]: 'successful' },
    annotations: { [Annotation.updateFailedReason]: 'disk' },
  };
  world.edit(Nodes, name, { metadata });
  await world.run({ minutes: 2 });
  t.same(
    [isComplete(world), world.get(Nodes, name).metadata.annotations?.[Annotation.updateFailedReason]],
    [true, undefined],
  );
});

t.test('without a target cluster an in-place deployment is refused', async (t) => {
  const world = await withDeployment({ strategy: inPlace('Auto', 0, 1) }, { target: 'none' });
  t.has(world.entry(deploymentKey), {
    state: 'failed',
    message: 'in-place updates are not supported if running without a target cluster',
  });
  t.same(sizes(world), {});
});

t.test("an adopted set keeps the machines that lack the deployment's labels", async (t) => {
  const world = emptyScene();
  const metadata = { labels: { name: 'web', pool: 'a' } };
  const selector = { matchLabels: { name: undefined, pool: 'a' } };
  world.add(
    aMachine('early', { metadata: { labels: { pool: 'a' } } }),
    aMachineSet('web', { metadata, spec: { replicas: 2, selector, template: { metadata } } }),
  );
  await world.run({ minutes: 1 });
  const machines = liveNames(world);
  world.add(aMachineDeployment('web', { spec: { replicas: 2, strategy: inPlace('Manual', 0, 1) } }));
  await world.run({ minutes: 2 });
  t.same(liveNames(world), machines);
  t.has(world.get(MachineSets, 'web').status, { replicas: 2 });
});

t.test('a machine that the autoscaler names as its update ends is deleted, not moved', async (t) => {
  const world = await withDeployment({ replicas: 2, strategy: inPlace('Auto', 0, 1) });
  const [leaving, staying] = liveNames(world);
  runUpdater(world);
  useClass(world, 'large');
  await world.run({ seconds: 10 });
  const slow = world.fail({ verb: 'delete', kind: 'Machine' }, { times: Infinity });
  const annotations = { [Annotation.triggerDeletion]: leaving };
  world.edit(MachineDeployments, 'web', { metadata: { annotations }, spec: { replicas: 1 } });
  await world.run({ seconds: 30 });
  slow.remove();
  await world.run({ minutes: 5 });
  t.same([liveNames(world), isComplete(world), world.cloud.vms.length], [[staying], true, 2]);
});

for (const surge of [0, 1]) {
  t.test(
    `with a surge of ${surge}, an update that is called off during a drain ends cleanly and within budget`,
    async (t) => {
      const world = await withDeployment({ replicas: 2, strategy: inPlace('Auto', surge, 1 - surge) });
      const machines = liveNames(world);
      world.add(aPod('app', { spec: { nodeName: machines[0] } }));
      const budget = world.fail({ verb: 'evict' }, { status: 429, times: Infinity });
      const updater = runUpdater(world);
      const bounds = watchBounds(world);
      await rollTo(world, 'large', 'small');
      t.same([selected(world), updater.updated], [[machines[0]], []]);
      budget.remove();
      await world.run({ minutes: 3 });
      t.same([liveNames(world), isComplete(world), bounds.fewestAvailable], [machines, true, 1 + surge]);
      t.same([world.nodes().flatMap(marksOn), world.get(Nodes, machines[0]).spec.unschedulable], [[], undefined]);
    },
  );
}

for (const [outcome, failures, expected] of [
  ['succeeds keeps its machine', 1, { small: 2, large: 0 }],
  ['fails leaves its slot to the new set', 2, { small: 1, large: 1 }],
]) {
  t.test(`an old set whose repeated create is under way as the update begins, and ${outcome}`, async (t) => {
    const world = emptyScene();
    let count = 0;
    const isCreate = ({ verb, kind }) => verb === 'create' && kind === 'Machine';
    world.before(isCreate, () => count++, Infinity);
    const stall = world.freeze((request) => isCreate(request) && count === 3, { seconds: 3 }, 'before');
    world.fail((request) => isCreate(request) && count > 1, { times: failures });
    world.add(aMachineDeployment('web', { spec: { replicas: 2, strategy: inPlace('Auto', 0, 1) } }));
    await world.until(() => stall.hits);
    useClass(world, 'large');
    await world.run({ minutes: 1 });
    t.same([sizes(world), world.cloud.vms.length, world.sent({ verb: 'delete', kind: 'Machine' })], [expected, 2, []]);
  });
}
