import t from 'tap';
import { MachineDeployments, MachineSets, Machines } from '../../../kube/kinds/resources.ts';
import { Annotation } from '../../../kube/kinds/wire-keys.ts';
import { aPlaceholder } from '../../support/builders.ts';
import { renewLease, upstreamClusters } from '../../support/dumps.ts';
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

function takeOver(objects) {
  const world = createWorld();
  world.add(objects);
  for (const { metadata, spec } of world.machines()) {
    world.cloud.plant({ providerID: spec.providerID, machine: metadata.name, nodeName: metadata.name });
  }
  return world;
}

for (const { source, skip, objectsOf } of upstreamClusters) {
  t.test(`a settled ${source} keeps its sets and machines exactly as upstream left them`, { skip }, async (t) => {
    const world = takeOver(objectsOf('settled'));
    const objects = () => [MachineDeployments, MachineSets, Machines].map((resource) => world.list(resource));
    const before = objects();
    await world.run({ minutes: 30 });
    t.same(objects(), before);
    t.same(world.sent({ system: 'cloud', isWrite: true }), []);
  });

  t.test(
    `the rollout that upstream began in a ${source} goes on with the same sets, within its budgets`,
    { skip },
    async (t) => {
      const world = takeOver(objectsOf('midflight'));
      const revisions = () =>
        world.list(MachineSets).map((set) => [nameOf(set), set.metadata.labels, annotation(set, Annotation.revision)]);
      const before = revisions();
      const newClass = world.list(MachineDeployments)[0].spec.template.spec.class.name;
      const bounds = watchBounds(world);
      await world.run({ minutes: 5 });
      t.same(
        [revisions(), classesOf(world), bounds],
        [before, Array(3).fill(newClass), { most: 4, fewestAvailable: 3 }],
      );
      t.same([world.nodes().flatMap(marksOn), world.cloud.liveVms.length], [[], 3]);
      await staysQuiet(t, world);
    },
  );
}

t.test('work stops while upstream renews its Lease, and goes on after the take-over delay', async (t) => {
  const world = await withDeployment({ replicas: 1 });
  world.add(aPlaceholder());
  await renewLease(world.api, 'default', world.now() + 3_600_000);
  await world.run({ seconds: 3 });
  editWeb(world, { replicas: 2 });
  t.same(
    (await world.run({ minutes: 61 })).writes.filter(({ kind }) => !/^(Namespace|Event)$/.test(kind)),
    [],
  );
  await world.run({ minutes: 1 });
  t.equal(liveNames(world).length, 2);
});
