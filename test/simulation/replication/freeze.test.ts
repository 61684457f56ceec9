import t from 'tap';
import { MachineDeployments, MachineSets, Machines } from '../../../kube/kinds/resources.ts';
import { Annotation, Label } from '../../../kube/kinds/wire-keys.ts';
import {
  annotate,
  annotation,
  condition,
  editWeb,
  failMachine,
  holdMachines,
  liveNames,
  messages,
  nameOf,
  setFor,
  staysQuiet,
  useClass,
  web,
  withDeployment,
  withSet,
} from './scenes.ts';

const theSet = (world) => setFor(world, 'small');
const frozenCondition = (world) => theSet(world).status.machineSetCondition?.find(({ type }) => type === 'Frozen');
const signs = (world) => [
  theSet(world).metadata.labels?.[Label.freeze],
  frozenCondition(world)?.status,
  web(world).metadata.labels?.[Label.freeze],
  condition(world, 'Frozen')?.status,
];
const frozen = Array(4).fill('True');
const thawed = Array(4).fill(undefined);

/** Two replicas are wanted, and three more machines are still draining. */
async function overshot() {
  const world = await withDeployment({ replicas: 5 });
  holdMachines(world);
  editWeb(world, { replicas: 2 });
  await world.run({ seconds: 5 });
  return world;
}

function finishOne(world) {
  world.edit(
    Machines,
    world.machines().find(({ metadata }) => metadata.deletionTimestamp),
    { metadata: { finalizers: [] } },
  );
}

t.test('a set freezes at replicas + surge + 2, creates nothing, and thaws one lower', async (t) => {
  const world = await overshot();
  const name = nameOf(theSet(world));
  const message = `The number of machines backing MachineSet: ${name} is 5 >= 5 which is the Max-ScaleUp-Limit`;
  t.same(signs(world), frozen);
  for (const each of [frozenCondition(world), condition(world, 'Frozen')])
    t.has(each, { reason: 'OverShootingReplicaCount', message });

  failMachine(world, liveNames(world)[0]);
  await world.run({ minutes: 2 });
  t.same([liveNames(world).length, world.cloud.vms.length], [1, 5], 'it still deletes');
  finishOne(world);
  await world.until(() => world.cloud.vms.length === 6, { seconds: 1 });
  finishOne(world);
  await world.run({ minutes: 1 });
  t.same(signs(world), thawed);
  t.same(messages(world, 'FrozeMachineSet'), [
    `SafetyController: Froze MachineSet ${name} due to replica overshooting`,
  ]);
  const source = { component: 'machine-controller-manager' };
  t.has(world.events('UnfrozeMachineSet'), [
    {
      message: `SafetyController: Unfroze MachineSet ${name}`,
      source,
      involvedObject: { uid: theSet(world).metadata.uid },
    },
  ]);
  await staysQuiet(t, world);
});

t.test('an old set freezes by timer when the limit falls without it being touched', async (t) => {
  const world = await withDeployment({ replicas: 4, strategy: { type: 'Recreate' } });
  holdMachines(world);
  useClass(world, 'large');
  await world.run({ minutes: 1 });
  t.same(signs(world), thawed);
  editWeb(world, { replicas: 2 });
  await world.run({ seconds: 61 });
  t.same(signs(world), frozen);
});

t.test('a set without a deployment freezes at twice its size + 2', async (t) => {
  for (const [replicas, label] of [
    [3, undefined],
    [2, 'True'],
  ]) {
    const world = await withSet({ replicas: 6 });
    holdMachines(world);
    world.edit(MachineSets, 'web', { spec: { replicas } });
    await world.run({ seconds: 5 });
    t.equal(theSet(world).metadata.labels?.[Label.freeze], label);
  }
});

t.test('a freeze that was added by hand is undone', async (t) => {
  const world = await withDeployment({ replicas: 2 });
  const metadata = { labels: { [Label.freeze]: 'True' } };
  world.edit(MachineSets, theSet(world), { metadata });
  world.edit(MachineDeployments, 'web', { metadata });
  await world.run({ seconds: 5 });
  t.same(signs(world), thawed);
});

t.test('a deployment that loses its label is frozen again', async (t) => {
  const world = await overshot();
  world.edit(MachineDeployments, 'web', { metadata: { labels: undefined } });
  await world.run({ seconds: 5 });
  t.same([signs(world), condition(world, 'Frozen').reason], [frozen, 'MachineDeploymentStateSync']);
});

t.test(
  'the unfreeze annotation passes to the sets and is removed, and a set that is still over freezes again',
  async (t) => {
    const world = await overshot();
    annotate(world, MachineDeployments, 'web', { [Annotation.unfreeze]: '' });
    await world.until(() => annotation(theSet(world), Annotation.unfreeze) === 'True', { seconds: 1 });
    await world.until(() => signs(world).every((sign) => !sign), { seconds: 1 });
    t.same(
      [theSet(world), web(world)].map((each) => annotation(each, Annotation.unfreeze)),
      [undefined, undefined],
    );
    await world.run({ seconds: 61 });
    t.same(signs(world), frozen);
  },
);

t.test("a deployment's invalid replicas do not freeze its set", async (t) => {
  const world = await withDeployment({ replicas: 3 });
  editWeb(world, { replicas: -1 });
  holdMachines(world);
  for (const name of liveNames(world)) {
    failMachine(world, name);
    await world.run({ minutes: 1 });
  }
  t.same([signs(world), liveNames(world).length], [thawed, 3]);
});
