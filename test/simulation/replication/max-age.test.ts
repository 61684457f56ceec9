import t from 'tap';
import { MachineDeployments, Machines } from '../../../kube/kinds/resources.ts';
import { Annotation, OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { decideToRemove } from '../../support/autoscaler.ts';
import { aMachineDeployment } from '../../support/builders.ts';
import { aDisruptionBudget } from '../../support/disruption-budgets.ts';
import {
  annotate,
  deletes,
  deploymentKey,
  editWeb,
  inPlace,
  liveNames,
  messages,
  progress,
  rolling,
  sizes,
  staysQuiet,
  watchBounds,
  web,
  withDeployment,
} from './scenes.ts';

const setMaxAge = (world, age, name = 'web') =>
  annotate(world, MachineDeployments, name, { [OwnAnnotation.maxAge]: age });
const survivors = (world, names) => names.filter((name) => liveNames(world).includes(name));

for (const [replicas, strategy, expected] of [
  [5, rolling(1, 0), { most: 6, fewestAvailable: 5 }],
  [5, rolling(2, 1), { most: 7, fewestAvailable: 4 }],
  [5, rolling(0, 2), { most: 5, fewestAvailable: 3 }],
  [1, rolling(0, 1), { most: 1, fewestAvailable: 0 }],
  [3, { type: 'Recreate' }, { most: 3, fewestAvailable: 2 }],
  [3, inPlace('Auto', 1, 0), { most: 4, fewestAvailable: 3 }],
]) {
  t.test(`a pool of ${replicas} is replaced on time, within ${JSON.stringify(strategy)}`, async (t) => {
    const world = await withDeployment({ replicas, strategy });
    const old = liveNames(world);
    const bounds = watchBounds(world);
    const reasons = new Set();
    world.control.watch(() => reasons.add(progress(world)));
    setMaxAge(world, '30m');
    await world.run({ minutes: 10 });
    world.flushRedis();
    await world.run({ minutes: 18 });
    t.same(world.timers(deploymentKey), [{ name: 'max-age', at: Date.parse('2026-01-01T00:30:00Z') }]);
    t.equal(world.cloud.vms.length, replicas);

    await world.run({ minutes: 5 });
    t.same([survivors(world, old), world.cloud.vms.length, sizes(world)], [[], 2 * replicas, { small: replicas }]);
    t.same([bounds, [...reasons]], [expected, ['NewMachineSetAvailable']]);
    t.match(world.history(`Machine/default/${old[0]}`).join(), /maximum age/);
    await staysQuiet(t, world);
  });
}

t.test('the oldest goes first, whatever its priority, and a preserved machine is left', async (t) => {
  const world = await withDeployment({ replicas: 1 });
  const byAge = liveNames(world);
  for (const replicas of [2, 3, 4]) {
    editWeb(world, { replicas });
    await world.run({ minutes: 1 });
    byAge.push(liveNames(world).find((name) => !byAge.includes(name)));
  }
  annotate(world, Machines, byAge[0], { [Annotation.priority]: '9' });
  annotate(world, Machines, byAge[1], { [Annotation.preserve]: 'now' });
  await world.run({ minutes: 20 });
  setMaxAge(world, '10m');
  await world.run({ minutes: 5 });
  t.same(
    world.sent(deletes).map(({ name }) => name),
    [byAge[0], byAge[2], byAge[3]],
  );
});

t.test('a replacement that never joins costs no machine, and goes when the maximum age does', async (t) => {
  const world = await withDeployment({ replicas: 2, autoPreserveFailedMachineMax: 1 });
  const old = liveNames(world);
  world.kubelets.joins = () => false;
  setMaxAge(world, '5m');
  await world.run({ minutes: 30 });
  t.same([survivors(world, old), world.cloud.vms.length, world.entry(deploymentKey).reason], [old, 4, 'max-age']);
  setMaxAge(world, undefined);
  await world.run({ minutes: 1 });
  t.same(liveNames(world), old);
});

t.test("the autoscaler's late request for a machine that aged out costs no other", async (t) => {
  const world = await withDeployment({ replicas: 2 });
  await world.run({ minutes: 20 });
  const request = { namespace: 'default', deployment: 'web', machine: liveNames(world)[0], protocol: 'named' };
  const write = await decideToRemove(world.api, request);
  setMaxAge(world, '10m');
  await world.run({ seconds: 45 });
  const replacements = liveNames(world);
  await write();
  await world.run({ minutes: 3 });
  t.same([web(world).spec.replicas, liveNames(world)], [2, replacements]);
});

t.test('under a budget it waits for the window, and a short age does not keep the turn for ever', async (t) => {
  const world = await withDeployment({ replicas: 8 });
  world.add(aMachineDeployment('zone'), aDisruptionBudget({ windows: [{ schedule: '10 0 * * *', duration: '1h' }] }));
  await world.run({ minutes: 1 });
  const old = liveNames(world);
  setMaxAge(world, '1m');
  await world.run({ minutes: 1 });
  setMaxAge(world, '2m', 'zone');
  await world.run({ minutes: 6 });
  t.same([liveNames(world), world.entry(deploymentKey).reason], [old, 'disruption-window']);
  await world.run({ minutes: 4 });
  t.same(survivors(world, old), []);
});

t.test('a paused deployment replaces nothing, nor does an age that was stored though it is invalid', async (t) => {
  const world = await withDeployment({ replicas: 2 });
  setMaxAge(world, '1s');
  await world.run({ minutes: 3 });
  t.match(messages(world, 'ValidationFailed'), [/max-age.*at least 1m/]);
  editWeb(world, { paused: true });
  setMaxAge(world, '1m');
  await world.run({ minutes: 3 });
  t.equal(world.cloud.vms.length, 2);
});

t.test('scaling down while a replacement is joining takes one machine, and not the replacement too', async (t) => {
  const world = await withDeployment({ replicas: 4 });
  await world.run({ minutes: 20 });
  const [, , third, fourth] = liveNames(world);
  world.kubelets.joins = () => false;
  setMaxAge(world, '10m');
  await world.run({ seconds: 30 });
  await (
    await decideToRemove(world.api, { namespace: 'default', deployment: 'web', machine: fourth, protocol: 'timed' })
  )();
  await world.run({ seconds: 30 });
  annotate(world, Machines, third, { [Annotation.priority]: '1' });
  editWeb(world, { replicas: 2 });
  await world.run({ seconds: 30 });
  t.same([world.sent(deletes).map(({ name }) => name), world.cloud.vms.length], [[fourth, third], 5]);
});

t.test('replacements that never join give up the turn', async (t) => {
  const world = await withDeployment({ replicas: 2, template: { spec: { creationTimeout: '1m' } } });
  world.add(aMachineDeployment('zone'), aDisruptionBudget());
  await world.run({ minutes: 10 });
  const old = liveNames(world).filter((name) => name.startsWith('web'));
  world.kubelets.joins = ({ machine }) => machine.startsWith('zone');
  setMaxAge(world, '10m');
  await world.run({ seconds: 5 });
  world.edit(MachineDeployments, 'zone', { spec: { template: { spec: { class: { name: 'large' } } } } });
  await world.run({ minutes: 5 });
  t.same([survivors(world, old), world.machines().at(-1).spec.class.name], [old, 'large']);
  t.match(world.entry(deploymentKey).message, /once a replacement has joined/);

  world.kubelets.joins = () => true;
  await world.run({ minutes: 5 });
  t.same(survivors(world, old), []);
});

for (const [how, change] of Object.entries({
  'is removed': (world) => setMaxAge(world, undefined),
  'is raised': (world) => setMaxAge(world, '720h'),
  'is paused': (world) => editWeb(world, { paused: true }),
})) {
  t.test(`when the maximum age ${how}, its surge goes youngest first`, async (t) => {
    const world = await withDeployment({ replicas: 2, strategy: rolling(1, 0) });
    const old = liveNames(world);
    await world.run({ minutes: 2 });
    setMaxAge(world, '1m');
    await world.until(() => world.machines().length === 3);
    const surge = liveNames(world).find((name) => !old.includes(name));
    const stalled = world.fail({ key: deploymentKey }, { status: 500, times: Infinity });
    await world.run({ seconds: 20 });
    change(world);
    stalled.remove();
    await world.run({ minutes: 2 });
    t.same(liveNames(world), old);
    t.match(world.history(`Machine/default/${surge}`).join(), /no longer wanted/);
  });
}

for (const [hasJoined, paused] of [
  [false, false],
  [true, false],
  [true, true],
]) {
  t.test(`a shared failure costs no machine that had joined (${JSON.stringify({ hasJoined, paused })})`, async (t) => {
    const world = await withDeployment({ replicas: 3, strategy: rolling(1, 0) });
    const old = liveNames(world);
    await world.run({ minutes: 61 });
    setMaxAge(world, '1h');
    await world.until(() => world.machines().length === 4);
    const stalled = world.fail({ key: deploymentKey }, { status: 500, times: Infinity });
    if (!hasJoined) world.kubelets.joins = () => false;
    await world.run({ seconds: 20 });
    for (const vm of world.cloud.liveVms) world.kubelets.silence(vm);
    await world.run({ minutes: 1 });
    editWeb(world, { paused });
    stalled.remove();
    await world.run({ minutes: 2 });
    const { requests } = await world.run({ minutes: 20 });
    t.same([survivors(world, old), liveNames(world).length], [old, hasJoined ? 4 : 3]);
    t.ok(requests.filter(({ key }) => key === deploymentKey).length < 100, 'and the deployment does not spin');
  });
}

t.test('surge goes youngest first under Recreate too', async (t) => {
  const world = await withDeployment({ replicas: 2, strategy: rolling(1, 0) });
  const old = liveNames(world);
  await world.run({ minutes: 2 });
  setMaxAge(world, '1m');
  await world.until(() => world.machines().length === 3);
  const stalled = world.fail({ key: deploymentKey }, { status: 500, times: Infinity });
  await world.run({ seconds: 20 });
  setMaxAge(world, undefined);
  editWeb(world, { strategy: { type: 'Recreate', rollingUpdate: undefined } });
  stalled.remove();
  await world.run({ minutes: 2 });
  t.same(liveNames(world), old);
});
