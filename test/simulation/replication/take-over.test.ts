import t from 'tap';
import { MachineDeployments, MachineSets, Machines } from '../../../kube/kinds/resources.ts';
import { Annotation } from '../../../kube/kinds/wire-keys.ts';
import { readDump, renewLease } from '../../support/dumps.ts';
import { withoutUpstreamData } from '../../support/upstream.ts';
import { createWorld } from '../world.ts';
import {
  annotation,
  classesOf,
  editWeb,
  liveNames,
  marksOn,
  nameOf,
  staysQuiet,
  watchBounds,
  withDeployment,
} from './scenes.ts';

t.test(
  'a settled cluster keeps its sets and machines exactly as upstream left them',
  { skip: withoutUpstreamData },
  async (t) => {
    const world = createWorld();
    world.add(readDump('settled'));
    const objects = () => [MachineDeployments, MachineSets, Machines].map((resource) => world.list(resource));
    const before = objects();
    await world.run({ minutes: 30 });
    t.same(objects(), before);
    t.same(world.sent({ system: 'cloud', isWrite: true }), []);
  },
);

t.test(
  'a rollout that upstream began goes on with the same sets, within its budgets',
  { skip: withoutUpstreamData },
  async (t) => {
    const world = createWorld();
    world.add(readDump('midflight'));
    const revisions = () =>
      world.list(MachineSets).map((set) => [nameOf(set), set.metadata.labels, annotation(set, Annotation.revision)]);
    const before = revisions();
    const bounds = watchBounds(world);
    await world.run({ minutes: 5 });
    t.same(
      [revisions(), classesOf(world), bounds],
      [before, Array(3).fill('virtual-c'), { most: 4, fewestAvailable: 3 }],
    );
    t.same(world.nodes().flatMap(marksOn), []);
    await staysQuiet(t, world);
  },
);

t.test('work stops while upstream renews its Lease, and goes on after the take-over delay', async (t) => {
  const world = await withDeployment({ replicas: 1 });
  await renewLease(world.api, 'default', world.now() + 3_600_000);
  await world.run({ seconds: 3 });
  editWeb(world, { replicas: 2 });
  t.same((await world.run({ minutes: 61 })).writes, []);
  await world.run({ minutes: 1 });
  t.equal(liveNames(world).length, 2);
});
