import t from 'tap';
import { MachineSets, Machines, Nodes } from '../../../kube/kinds/resources.ts';
import { Annotation, Label, OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { aMachineSet } from '../../support/builders.ts';
import {
  annotate,
  annotation,
  creates,
  deletes,
  emptyScene,
  failMachine,
  holdMachines,
  liveNames,
  nameOf,
  resize,
  setKey,
  webSet,
  withSet,
} from './scenes.ts';

t.test('a failed machine is deleted, and then replaced without waiting for it to go', async (t) => {
  const world = await withSet({ replicas: 2 });
  const [name] = liveNames(world);
  holdMachines(world);
  world.before(creates, () => t.ok(world.get(Machines, name).metadata.deletionTimestamp));
  failMachine(world, name);
  await world.run({ seconds: 1 });
  t.equal(world.machines().length, 3);
  t.equal(world.machines().filter((machine) => annotation(machine, OwnAnnotation.replaces) === name).length, 1);
  t.notOk(annotation(webSet(world), OwnAnnotation.pendingReplacements));
  const counted = world.measurements.filter((each) => each.name === 'mcm_machine_stale_machines_total');
  t.same(
    counted.map(({ labels }) => labels?.namespace),
    [undefined, 'default'],
  );
  t.match(world.history(`Machine/default/${name}`).join('\n'), /it had failed \(It was unhealthy\)/);
});

t.test('a set that may not grow still deletes its failed machines', async (t) => {
  const world = await withSet({ replicas: 2 });
  world.edit(MachineSets, 'web', { metadata: { labels: { [Label.scaleUpDisabled]: '' } }, spec: { replicas: 4 } });
  const [failing, healthy] = liveNames(world);
  failMachine(world, failing);
  await world.run({ minutes: 1 });
  t.same(world.machines().map(nameOf), [healthy]);
  t.notOk(annotation(webSet(world), OwnAnnotation.pendingReplacements));
});

t.test('machines whose last operation failed are listed by name', async (t) => {
  const world = emptyScene();
  world.cloud.always('create', 'Unavailable');
  world.add(aMachineSet('web', { spec: { replicas: 3 } }));
  await world.run({ seconds: 2 });
  const expected = liveNames(world).map((name) => ({
    name,
    ownerRef: 'web',
    lastOperation: { type: 'Create', state: 'Failed' },
  }));
  t.has(webSet(world).status.failedMachines, expected);
  world.cloud.always('create', 'OK');
  await world.run({ minutes: 5 });
  t.notOk(webSet(world).status.failedMachines);
});

t.test('the newest failures are preserved up to the limit, and hold their slots until they expire', async (t) => {
  const world = await withSet({
    replicas: 1,
    autoPreserveFailedMachineMax: 1,
    template: { spec: { machinePreserveTimeout: '1h' } },
  });
  const [older] = liveNames(world);
  resize(world, 2);
  await world.run({ minutes: 1 });
  const newer = liveNames(world).find((name) => name !== older);
  for (const name of [older, newer]) failMachine(world, name);
  await world.run({ minutes: 1 });
  t.notOk(world.get(Machines, older));
  t.has(webSet(world).status, {
    replicas: 2,
    readyReplicas: 1,
    preservedFailedReplicas: 1,
    autoPreserveFailedMachineCount: 1,
    failedMachines: undefined,
  });
  t.match(world.entry(setKey).message, `Failed machine ${newer} is preserved`);

  await world.run({ minutes: 60 });
  t.notOk(world.get(Machines, newer));
  t.has(webSet(world).status, { readyReplicas: 2, preservedFailedReplicas: undefined });
  t.match(world.history(`Machine/default/${newer}`).join('\n'), /its preservation ended/);
});

t.test('lowering the limit by one gives up exactly one machine, whatever the status says', async (t) => {
  const world = await withSet({ replicas: 2, autoPreserveFailedMachineMax: 2 });
  const [first, second] = liveNames(world);
  for (const name of [first, second]) failMachine(world, name);
  await world.run({ minutes: 1 });
  world.edit(MachineSets, 'web', {
    spec: { autoPreserveFailedMachineMax: 1 },
    status: { autoPreserveFailedMachineCount: 5 },
  });
  for (let pass = 0; pass < 5; pass++) await world.pass(setKey);
  await world.run({ minutes: 1 });
  t.same(
    world
      .sent(deletes)
      .filter(({ result }) => result === 'ok')
      .map(({ name }) => name),
    [first],
  );
});

t.test('a failed machine is kept while its Node cannot be read', async (t) => {
  const world = await withSet({ replicas: 1 });
  const [name] = liveNames(world);
  const outage = world.fail({ key: setKey, kind: 'Node' }, { times: Infinity });
  failMachine(world, name);
  await world.run({ minutes: 2 });
  t.same(liveNames(world), [name]);
  t.match(world.entry(setKey), { reason: 'node-unreadable' });
  annotate(world, Nodes, name, { [Annotation.preserve]: 'when-failed' });
  outage.remove();
  await world.run({ minutes: 2 });
  t.same(liveNames(world), [name]);
  resize(world, 0);
  await world.run({ minutes: 1 });
  t.same(world.machines(), [], 'preservation does not outrank the size');
});
