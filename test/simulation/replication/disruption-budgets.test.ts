import t from 'tap';
import { KubeError } from '../../../kube/client/errors.ts';
import { MachineDeployments, MachineDisruptionBudgets, MachineSets, Machines } from '../../../kube/kinds/resources.ts';
import { decideToRemove } from '../../support/autoscaler.ts';
import { aMachineDeployment } from '../../support/builders.ts';
import { aDisruptionBudget } from '../../support/disruption-budgets.ts';
import { phaseOf } from '../../support/namespace.ts';
import {
  classesOf,
  deploymentKey,
  editWeb,
  emptyScene,
  failMachine,
  holdMachines,
  inPlace,
  isLive,
  liveNames,
  marksOn,
  nameOf,
  progress,
  rolling,
  runUpdater,
  selected,
  sizes,
  staysQuiet,
  useClass,
  watchBounds,
  withDeployment,
} from './scenes.ts';

const budgetKey = 'MachineDisruptionBudget/default/workers';
const status = (world, name = 'workers') => world.get(MachineDisruptionBudgets, name).status;
const editBudget = (world, spec) => world.edit(MachineDisruptionBudgets, 'workers', { spec });
const entryOf = (world, name) => world.entry(`MachineDeployment/default/${name}`);
const roll = (world, names, className = 'large') => {
  for (const name of names)
    world.edit(MachineDeployments, name, { spec: { template: { spec: { class: { name: className } } } } });
};
const only = (...values) => ({ matchExpressions: [{ key: 'name', operator: 'In', values }] });
/** The world begins at midnight. */
const atOne = (duration) => ({ windows: [{ schedule: '0 1 * * *', duration }] });

async function withZones(names, spec, ...budgets) {
  const world = emptyScene();
  world.add(
    budgets,
    names.map((name) => aMachineDeployment(name, { spec })),
  );
  await world.run({ minutes: 1 });
  return world;
}

async function governed(spec, budget) {
  return withZones(['web'], spec, aDisruptionBudget(budget));
}

/** Follows which deployments have machines of both templates, or fewer than their replicas, at the same moment. */
function watchRollouts(world) {
  const seen = { order: [], together: new Set() };
  world.control.watch(() => {
    const busy = world.control.view(MachineDeployments).filter(({ metadata, spec }) => {
      const own = world.control.view(Machines).filter((each) => each.metadata.labels.name === metadata.name);
      const working = own.filter((each) => isLive(each) && phaseOf(each) === 'Running');
      return new Set(own.map((each) => each.spec.class.name)).size > 1 || working.length < spec.replicas;
    });
    for (const name of busy.map(nameOf)) if (!seen.order.includes(name)) seen.order.push(name);
    if (busy.length > 1) seen.together.add(busy.map(nameOf).join());
  });
  return seen;
}

for (const strategy of [rolling(1, 0), rolling(0, 2), { type: 'Recreate' }]) {
  t.test(`zones roll one after another, longest waiting first: ${JSON.stringify(strategy)}`, async (t) => {
    const world = await withZones(['a', 'b', 'c'], { replicas: 2, strategy }, aDisruptionBudget());
    const seen = watchRollouts(world);
    for (const name of ['b', 'c', 'a']) {
      roll(world, [name]);
      await world.run({ seconds: 2 });
    }
    t.match(status(world), { turn: 'b', waiting: [{ deployment: 'c' }, { deployment: 'a' }] });
    t.match(entryOf(world, 'a'), {
      reason: 'disruption-turn',
      message: /MachineDisruptionBudget workers.* b goes first/,
    });
    world.flushRedis();
    await world.run({ minutes: 2 });
    t.same([seen.order, [...seen.together]], [['b', 'c', 'a'], []]);
    t.same(classesOf(world), Array(6).fill('large'));
    t.has(status(world), {
      disruptionsAllowed: 1,
      disrupted: 0,
      turn: undefined,
      waiting: undefined,
      grants: undefined,
    });
    await staysQuiet(t, world);
  });
}

t.test('a granted machine counts until it is gone, and a percentage rounds up', async (t) => {
  const world = await governed({ replicas: 6, strategy: rolling(6, 0) }, { maxDisrupted: '20%' });
  const release = holdMachines(world);
  useClass(world, 'large');
  await world.run({ minutes: 5 });
  const draining = world
    .machines()
    .filter((each) => !isLive(each))
    .map(nameOf);
  t.equal(draining.length, 2);
  t.same(
    status(world)
      .grants.map(({ machine }) => machine)
      .sort(),
    draining,
  );
  t.has(status(world), { disrupted: 2, disruptionsAllowed: 0, turn: 'web' });
  release();
  await world.run({ minutes: 3 });
  t.same(classesOf(world), Array(6).fill('large'));
});

t.test(
  'a rollout waits for its window through a lost Redis, shows nothing meanwhile, and starts on time',
  async (t) => {
    const world = await governed({ replicas: 2, progressDeadlineSeconds: 60 }, atOne('1h'));
    useClass(world, 'large');
    await world.run({ minutes: 10 });
    world.flushRedis();
    await world.run({ minutes: 10 });
    const opensAt = Date.parse('2026-01-01T01:00:00Z');
    t.same(
      [sizes(world), progress(world), world.nodes().flatMap(marksOn)],
      [{ small: 2, large: 0 }, 'NewMachineSetAvailable', []],
    );
    t.match(world.entry(deploymentKey), { deadline: opensAt, message: /workers, which opens at 2026-01-01T01:00:00Z/ });
    for (const key of [deploymentKey, budgetKey])
      t.same(world.timers(key), [{ name: 'disruption-window', at: opensAt }]);
    t.match(status(world), { nextWindow: '2026-01-01T01:00:00Z', conditions: [{ reason: 'WindowClosed' }] });

    await world.until(() => world.cloud.vms.length === 3);
    t.ok(world.now() >= opensAt && world.now() < opensAt + 1000);
    await world.run({ minutes: 2 });
    t.same([classesOf(world), progress(world)], [['large', 'large'], 'NewMachineSetAvailable']);
  },
);

t.test('when the window shuts, what has begun ends, nothing more begins, and no deadline runs', async (t) => {
  const world = await governed({ replicas: 3, strategy: rolling(0, 1), progressDeadlineSeconds: 60 }, atOne('5s'));
  useClass(world, 'large');
  await world.run({ hours: 2 });
  t.same([classesOf(world).sort(), progress(world)], [['large', 'small', 'small'], 'WaitingForDisruptionBudget']);
  t.match(status(world), { turn: undefined, waiting: [{ deployment: 'web' }] });

  for (const replicas of [5, 2]) {
    editWeb(world, { replicas });
    await world.run({ minutes: 1 });
    t.equal(liveNames(world).length, replicas);
  }
  editBudget(world, { windows: undefined });
  await world.run({ minutes: 1 });
  t.same([classesOf(world), progress(world)], [['large', 'large'], 'NewMachineSetAvailable']);
});

for (const strategy of [rolling(1, 0), { type: 'Recreate' }, inPlace('Auto', 1, 1)]) {
  t.test(`scaling and repair are not held by a budget of 0: ${strategy.type}`, async (t) => {
    const world = await governed({ replicas: 2, strategy }, { maxDisrupted: 0 });
    useClass(world, 'large');
    for (const replicas of [4, 3]) {
      editWeb(world, { replicas });
      await world.run({ minutes: 1 });
      t.same([sizes(world), liveNames(world).length], [{ small: replicas, large: 0 }, replicas]);
    }
    const [broken, ...others] = liveNames(world);
    failMachine(world, broken);
    await world.run({ minutes: 3 });
    const working = world
      .machines()
      .filter((each) => phaseOf(each) === 'Running')
      .map(nameOf);
    t.same([working.length, others.filter((name) => working.includes(name))], [3, others]);
    t.same(
      [progress(world), world.entry(deploymentKey).reason, selected(world)],
      ['NewMachineSetAvailable', 'disruption-budget', []],
    );

    runUpdater(world);
    world.delete(MachineDisruptionBudgets, 'workers');
    await world.run({ minutes: 3 });
    t.same(sizes(world), { small: 0, large: 3 }, 'and the rollout begins once the budget is gone');
  });
}

t.test('a pool whose machines are all down is rolled outside the window', async (t) => {
  const world = await governed({ replicas: 2 }, atOne('1h'));
  for (const name of liveNames(world)) world.setCondition(name, 'Ready', 'False');
  await world.run({ seconds: 10 });
  useClass(world, 'large');
  await world.run({ minutes: 3 });
  t.same(classesOf(world), ['large', 'large']);
});

t.test("another deployment's missing machine uses up the budget", async (t) => {
  const world = await withZones(['a', 'b'], { replicas: 2 }, aDisruptionBudget());
  const sick = liveNames(world).at(-1);
  world.setCondition(sick, 'Ready', 'False');
  await world.run({ seconds: 10 });
  roll(world, ['a']);
  await world.run({ minutes: 3 });
  t.same([world.cloud.vms.length, entryOf(world, 'a').reason, status(world).disrupted], [4, 'disruption-budget', 1]);
  world.setCondition(sick, 'Ready', 'True');
  await world.until(() => world.cloud.vms.length === 5, { seconds: 5 });
});

t.test('budgets that overlap in a ring let every deployment through, one at a time', async (t) => {
  const ring = ['ab', 'bc', 'ca'].map((name) => aDisruptionBudget({ selector: only(...name) }, { name }));
  const world = await withZones(['a', 'b', 'c', 'free'], { replicas: 2 }, ...ring);
  const seen = watchRollouts(world);
  world.crash({ verb: 'updateStatus', kind: 'MachineDisruptionBudget' });
  roll(world, ['a', 'b', 'c', 'free']);
  await world.run({ minutes: 5 });
  t.same(classesOf(world), Array(8).fill('large'));
  t.ok(
    seen.together.size > 0 && [...seen.together].every((names) => /^\w,free$/.test(names)),
    [...seen.together].join(' '),
  );
});

t.test('a pause passes the turn on, and a halt lets no other begin', async (t) => {
  const template = { spec: { creationTimeout: '1m' } };
  const world = await withZones(['a', 'b', 'c'], { template }, aDisruptionBudget());
  roll(world, ['a'], 'broken');
  await world.run({ seconds: 5 });
  roll(world, ['b']);
  await world.run({ seconds: 5 });
  world.edit(MachineDeployments, 'a', { spec: { paused: true } });
  await world.run({ seconds: 30 });
  t.same(classesOf(world).sort(), ['broken', 'large', 'small', 'small']);

  world.edit(MachineDeployments, 'a', { spec: { paused: false } });
  await world.run({ minutes: 10 });
  world.edit(MachineDeployments, 'a', { spec: { paused: true } });
  roll(world, ['c']);
  await world.run({ minutes: 5 });
  t.match(entryOf(world, 'c'), { reason: 'disruption-blocked', message: /MachineDeployment a has failed/ });
  t.match(status(world).conditions, [{ status: 'False', reason: 'RolloutHalted' }]);

  roll(world, ['a']);
  world.edit(MachineDeployments, 'a', { spec: { paused: false } });
  await world.run({ minutes: 3 });
  t.same(classesOf(world), Array(3).fill('large'));
});

t.test('in-place updates take one grant for each Node, and one that fails lets no other begin', async (t) => {
  const world = await withZones(['a', 'b'], { replicas: 3, strategy: inPlace('Auto', 0, 3) }, aDisruptionBudget());
  const last = liveNames(world)[2];
  const updater = runUpdater(world, (name) => (name === last ? 'failed' : 'successful'));
  roll(world, ['a']);
  await world.run({ seconds: 2 });
  roll(world, ['b']);
  await world.run({ minutes: 10 });
  t.same([updater.updated.length, updater.mostSelected, entryOf(world, 'b').reason], [3, 1, 'disruption-blocked']);
  world.delete(Machines, last);
  await world.run({ minutes: 10 });
  t.same([updater.updated.length, updater.mostSelected, status(world).turn], [6, 1, undefined]);
});

t.test('a rollout that is held up by its own disruption does pass its deadline', async (t) => {
  const world = await governed({ replicas: 2, strategy: inPlace('Auto', 0, 2), progressDeadlineSeconds: 60 });
  useClass(world, 'large');
  await world.run({ minutes: 2 });
  t.same([progress(world), world.entry(deploymentKey).reason], ['ProgressDeadlineExceeded', 'in-place-update']);
});

t.test("the autoscaler's removal of a new machine takes no old one outside the window", async (t) => {
  const world = await governed({ replicas: 4, strategy: rolling(4, 0) }, atOne('5s'));
  const old = liveNames(world);
  useClass(world, 'large');
  await world.run({ hours: 2 });
  const machine = liveNames(world).find((name) => !old.includes(name));
  await (await decideToRemove(world.api, { namespace: 'default', deployment: 'web', machine, protocol: 'named' }))();
  await world.run({ minutes: 3 });
  t.same(sizes(world), { small: 4, large: 3 });
});

t.test('a Recreate is not kept from beginning by a machine that it lacks itself', async (t) => {
  const world = await governed({ replicas: 2, strategy: { type: 'Recreate' } });
  world.setCondition(liveNames(world)[0], 'Ready', 'False');
  await world.run({ seconds: 10 });
  useClass(world, 'large');
  await world.run({ minutes: 3 });
  t.same(classesOf(world), ['large', 'large']);
});

t.test('an in-place update that lost its turn before it moved a machine still repairs and scales', async (t) => {
  const world = await governed({ replicas: 2, strategy: inPlace('Auto', 0, 1) }, { maxDisrupted: 0 });
  const [old] = world.list(MachineSets);
  useClass(world, 'large');
  await world.run({ minutes: 1 });
  world.edit(MachineSets, old, { metadata: { labels: { 'node.machine.sapcloud.io/scale-up-disabled': 'true' } } });
  failMachine(world, liveNames(world)[0]);
  await world.run({ minutes: 3 });
  t.same([liveNames(world).length, selected(world)], [2, []]);
  editWeb(world, { replicas: 3 });
  await world.run({ minutes: 3 });
  t.same([liveNames(world).length, selected(world)], [3, []]);
});

t.test('a grant that is not used lapses', async (t) => {
  const world = await governed({ replicas: 1, strategy: rolling(0, 1) });
  world.after(
    ({ kind, verb }) => kind === 'MachineDisruptionBudget' && verb === 'updateStatus' && status(world).grants,
    () => {
      world.fail({ key: deploymentKey, verb: 'get' }, { status: 500, times: Infinity });
      world.fail({ verb: 'update', kind: 'MachineSet' }, { status: 500, times: Infinity });
    },
  );
  useClass(world, 'large');
  await world.run({ minutes: 1 });
  t.equal(status(world).disrupted, 1);
  await world.run({ minutes: 2 });
  t.same([status(world).disrupted, status(world).grants, classesOf(world)], [0, undefined, ['small']]);
});

t.test('a budget that is made in mid-rollout stops it', async (t) => {
  const world = await withDeployment({ replicas: 4 });
  useClass(world, 'large');
  await world.run({ seconds: 15 });
  world.add(aDisruptionBudget({ maxDisrupted: 0 }));
  await world.run({ minutes: 5 });
  t.same(sizes(world), { small: 3, large: 2 });
});

t.test('an invalid budget allows nothing, and says why', async (t) => {
  const world = await governed({}, { windows: [{ schedule: 'nightly', duration: '1h' }] });
  useClass(world, 'large');
  await world.run({ minutes: 3 });
  t.same(classesOf(world), ['small']);
  for (const text of [
    status(world).conditions[0].message,
    world.entry(deploymentKey).message,
    world.events('ValidationFailed')[0].message,
  ]) {
    t.match(text, 'spec.windows[0].schedule');
  }
  editBudget(world, { windows: undefined });
  await world.run({ seconds: 30 });
  t.same(classesOf(world), ['large']);
});

t.test('without the CRD there are no budgets, and where it cannot be read only planned disruption waits', async (t) => {
  const world = await withDeployment({ replicas: 2 });
  const forbidden = world.fail({ kind: 'MachineDisruptionBudget' }, { status: 403, times: Infinity });
  useClass(world, 'large');
  editWeb(world, { replicas: 3 });
  await world.run({ minutes: 3 });
  t.same([classesOf(world), world.entry(deploymentKey).reason], [Array(3).fill('small'), 'disruption-blocked']);

  forbidden.remove();
  world.fail(
    { kind: 'MachineDisruptionBudget' },
    { error: new KubeError({ status: 404, reason: 'Unserved', message: '' }), times: Infinity },
  );
  await world.run({ minutes: 10 });
  t.same([classesOf(world), world.entry(deploymentKey).state], [Array(3).fill('large'), 'settled']);
});

t.test('without a budget, a rollout asks for them once, however many machines it has', async (t) => {
  const world = await withDeployment({ replicas: 8 });
  const bounds = watchBounds(world);
  useClass(world, 'large');
  await world.run({ minutes: 3 });
  t.same([classesOf(world), bounds.most, world.list(MachineSets).length], [Array(8).fill('large'), 9, 2]);
  t.equal(world.sent({ key: deploymentKey, kind: 'MachineDisruptionBudget' }).length, 1);
});

t.test('an unavailable machine that recovers before its set acts costs no other', async (t) => {
  const world = await governed({ replicas: 3, strategy: rolling(0, 1) }, { maxDisrupted: 1 });
  const [first, second, ill] = liveNames(world);
  world.setCondition(ill, 'Ready', 'False');
  await world.run({ seconds: 5 });
  const stalled = world.fail({ verb: 'delete', kind: 'Machine' }, { status: 500, times: Infinity });
  roll(world, ['web']);
  await world.until(() => stalled.hits > 0);
  editBudget(world, { maxDisrupted: 0 });
  world.setCondition(ill, 'Ready', 'True');
  await world.run({ seconds: 5 });
  stalled.remove();
  await world.run({ minutes: 2 });
  t.same(
    [first, second, ill].map((name) => liveNames(world).includes(name)),
    [true, true, false],
  );
});
