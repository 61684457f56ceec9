import t from 'tap';
import { MachineDeployments, MachineSets, Machines } from '../../../kube/kinds/resources.ts';
import { Annotation, OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { decideToRemove, protocols } from '../../support/autoscaler.ts';
import { aMachineDeployment } from '../../support/builders.ts';
import { phaseOf } from '../../support/namespace.ts';
import {
  annotate,
  annotation,
  editWeb,
  failMachine,
  holdMachines,
  liveNames,
  nameOf,
  rolling,
  setFor,
  sizes,
  staysQuiet,
  useClass,
  web,
  withDeployment,
} from './scenes.ts';

const named = protocols.filter((protocol) => protocol !== 'priority');
const replicas = (world) => web(world).spec.replicas ?? 0;
const trigger = (world) => annotation(web(world), Annotation.triggerDeletion);
const theSet = (world) => setFor(world, 'small');
const isDeleted = (world, name) => !liveNames(world).includes(name);
const replacementOf = (world, name) =>
  world.machines().find((each) => annotation(each, OwnAnnotation.replaces) === name);

const decide = (world, machine, protocol) =>
  decideToRemove(world.api, { namespace: 'default', deployment: 'web', machine, protocol, now: () => world.now() });
const remove = async (...args) => (await decide(...args))();
const request = (world, entries, spec) =>
  world.edit(MachineDeployments, 'web', { metadata: { annotations: { [Annotation.triggerDeletion]: entries } }, spec });

/** One machine is healthy. The other never joins, and fails two minutes after it was made. */
async function race(spec, options) {
  const world = await withDeployment({ replicas: 1, template: { spec: { creationTimeout: '2m' } }, ...spec }, options);
  const [healthy] = liveNames(world);
  world.kubelets.joins = () => world.cloud.vms.length !== 2;
  editWeb(world, { replicas: 2 });
  await world.run({ minutes: 1 });
  return { world, healthy, stuck: liveNames(world).find((name) => name !== healthy) };
}

async function endsWith(t, world, expected) {
  await world.run({ minutes: 5 });
  t.same(
    { replicas: replicas(world), machines: world.machines().map(nameOf), made: world.cloud.vms.length },
    { ...expected, machines: expected.machines.toSorted() },
  );
  const { annotations } = theSet(world).metadata;
  t.same(
    [trigger(world), annotations[OwnAnnotation.appliedRemovals], annotations[OwnAnnotation.pendingReplacements]],
    [undefined, undefined, undefined],
  );
}

for (const protocol of protocols) {
  t.test(`${protocol}: the chosen machine goes, though it is last in the ordinary order`, async (t) => {
    const world = await withDeployment({ replicas: 3 });
    const [first, second, last] = liveNames(world);
    await remove(world, last, protocol);
    await endsWith(t, world, { replicas: 2, machines: [first, second], made: 3 });
    await staysQuiet(t, world);
  });

  t.test(`${protocol}: a request before the failure removes the stuck machine`, async (t) => {
    const { world, healthy, stuck } = await race();
    await remove(world, stuck, protocol);
    await endsWith(t, world, { replicas: 1, machines: [healthy], made: 2 });
  });

  t.test(`${protocol}: a request that lands during the hold takes the pending replacement`, async (t) => {
    const { world, healthy, stuck } = await race();
    const write = await decide(world, stuck, protocol);
    await world.until(() => isDeleted(world, stuck));
    world.flushRedis();
    await world.run({ seconds: 60 });
    await write();
    await endsWith(t, world, { replicas: 1, machines: [healthy], made: 2 });
  });

  t.test(`${protocol}: the hold outlasts a lost reply to the failed machine's delete`, async (t) => {
    const { world, healthy, stuck } = await race();
    const write = await decide(world, stuck, protocol);
    world.fail({ verb: 'delete', kind: 'Machine' }, { status: 0, when: 'after' });
    await world.until(() => isDeleted(world, stuck));
    await world.run({ seconds: 60 });
    await write();
    await endsWith(t, world, { replicas: 1, machines: [healthy], made: 2 });
  });

  t.test(`${protocol}: a request for the healthy machine during the hold leaves the pending replacement`, async (t) => {
    const { world, healthy, stuck } = await race();
    await world.until(() => isDeleted(world, stuck));
    await remove(world, healthy, protocol);
    await world.run({ seconds: 80 });
    t.same(world.machines(), []);
    await world.run({ seconds: 12 });
    await endsWith(t, world, { replicas: 1, machines: [nameOf(replacementOf(world, stuck))], made: 3 });
  });
}

t.test(
  'without a request, a machine that never joined is replaced after the hold, and other scale-up does not wait',
  async (t) => {
    const { world, stuck } = await race();
    await world.until(() => isDeleted(world, stuck));
    const deletedAt = world.now();
    t.equal(await decide(world, stuck, 'timed'), undefined);
    t.match(
      annotation(theSet(world), OwnAnnotation.pendingReplacements),
      new RegExp(`^${stuck}~2026-01-01T00:04:3\\dZ~3$`),
    );
    editWeb(world, { replicas: 3 });
    await world.run({ seconds: 20 });
    t.has(web(world).status, { replicas: 2, availableReplicas: 2 });
    await world.until(() => replacementOf(world, stuck));
    t.equal(Math.floor((world.now() - deletedAt) / 2000), 45);
  },
);

t.test('with the hold switched off, the replacement comes at once', async (t) => {
  const { world, stuck } = await race({}, { settings: { failedJoinReplacementHold: 0 } });
  await world.until(() => isDeleted(world, stuck));
  await world.run({ ms: 100 });
  t.ok(replacementOf(world, stuck));
});

for (const protocol of named) {
  for (const phase of ['Pending', 'Running']) {
    t.test(`${protocol}: a request that lands when the replacement is ${phase} is undone, once`, async (t) => {
      const { world, healthy, stuck } = await race();
      const write = await decide(world, stuck, protocol);
      await world.until(() => phaseOf(replacementOf(world, stuck)) === phase);
      await write();
      await endsWith(t, world, { replicas: 2, machines: [healthy, nameOf(replacementOf(world, stuck))], made: 3 });
      t.equal(world.events('StaleScaleDownReverted').length, 1);
    });
  }

  t.test(`${protocol}: a request for a machine that has since been preserved is undone`, async (t) => {
    const { world, healthy, stuck } = await race({ autoPreserveFailedMachineMax: 1 });
    const write = await decide(world, stuck, protocol);
    await world.until(() => annotation(world.get(Machines, stuck), Annotation.preserve));
    await write();
    await endsWith(t, world, { replicas: 2, machines: [healthy, stuck], made: 2 });
  });
}

t.test('a set that sees such a request before its deployment does keeps the machine preserved', async (t) => {
  const { world, healthy, stuck } = await race({ autoPreserveFailedMachineMax: 1 });
  const write = await decide(world, stuck, 'timed');
  await world.until(() => world.get(Machines, stuck).status.currentStatus.preserveExpiryTime);
  const outage = world.fail({ key: 'MachineDeployment/default/web', verb: 'list' }, { times: Infinity });
  await write();
  world.edit(Machines, healthy, { metadata: { annotations: { touched: 'yes' } } });
  await world.run({ seconds: 10 });
  outage.remove();
  await endsWith(t, world, { replicas: 2, machines: [healthy, stuck], made: 2 });
});

t.test('a decrement without a name takes the young replacement, even ahead of an unhealthy bystander', async (t) => {
  const { world, healthy, stuck } = await race();
  const write = await decide(world, stuck, 'priority');
  await world.until(() => phaseOf(replacementOf(world, stuck)) === 'Pending');
  world.setCondition(healthy, 'Ready', 'Unknown');
  await world.run({ seconds: 1 });
  await write();
  await endsWith(t, world, { replicas: 1, machines: [healthy], made: 3 });
});

t.test('a late request is not undone if somebody else has scaled too, and then costs the replacement', async (t) => {
  const { world, healthy, stuck } = await race();
  await world.until(() => phaseOf(replacementOf(world, stuck)) === 'Running');
  editWeb(world, { replicas: 3 });
  await world.run({ minutes: 1 });
  const replacement = nameOf(replacementOf(world, stuck));
  const youngest = liveNames(world).find((name) => ![healthy, replacement].includes(name));
  request(world, stuck, { replicas: 1 });
  await endsWith(t, world, { replicas: 1, machines: [youngest], made: 4 });
});

t.test('a refill waits for a scale-down that has reached only the deployment', async (t) => {
  const { world, healthy, stuck } = await race();
  await world.until(() => isDeleted(world, stuck));
  await world.run({ seconds: 80 });
  const outage = world.fail({ key: 'MachineDeployment/default/web', verb: 'list' }, { times: Infinity });
  request(world, stuck, { replicas: 1 });
  await world.run({ minutes: 2 });
  outage.remove();
  await endsWith(t, world, { replicas: 1, machines: [healthy], made: 2 });
});

for (const protocol of protocols) {
  t.test(
    `${protocol}: no bystander goes, whichever write the request follows and whichever a worker dies after`,
    async (t) => {
      const isOwnersWrite = ({ key, isWrite, system, kind }) =>
        /^Machine(Set|Deployment)/.test(key) && isWrite && system === 'control' && kind !== 'Event';
      const nth = (count) => {
        let seen = 0;
        return (each) => isOwnersWrite(each) && ++seen === count;
      };
      const outcomes = new Set();
      for (let landing = 1; landing <= 9; landing++) {
        for (const delay of [0, 1, 2]) {
          const { world, healthy, stuck } = await race();
          const write = await decide(world, stuck, protocol);
          const moment = world.after(nth(landing), () => {});
          const crash = world.crash(nth(landing + delay));
          await world.until(() => moment.hits, { minutes: 3 });
          await write();
          await world.run({ minutes: 3 });
          const intact = liveNames(world).includes(healthy) && liveNames(world).length === replicas(world);
          outcomes.add(
            intact && crash.hits ? `${replicas(world)} of ${world.cloud.vms.length}` : `broken at ${landing}+${delay}`,
          );
        }
      }
      t.same([...outcomes].sort(), protocol === 'priority' ? ['1 of 2', '1 of 3'] : ['1 of 2', '2 of 3']);
    },
  );
}

t.test('count and names reach the set in one write, and the entry stays for two minutes', async (t) => {
  const world = await withDeployment({ replicas: 2 });
  const name = liveNames(world)[1];
  holdMachines(world);
  await remove(world, name, 'timed');
  const entry = trigger(world);
  await world.until(() => annotation(theSet(world), OwnAnnotation.appliedRemovals) || sizes(world).small === 1);
  const annotations = {
    [OwnAnnotation.appliedRemovals]: name,
    [Annotation.lastScaledByAutoscaler]: entry.split('~')[1],
    [Annotation.desiredReplicas]: '1',
    [Annotation.triggerDeletion]: undefined,
  };
  t.has(theSet(world), { spec: { replicas: 1 }, metadata: { annotations } });
  await world.run({ seconds: 115 });
  t.has(world.get(Machines, name).metadata.annotations, {
    [Annotation.priority]: '1',
    [Annotation.markedForDeletion]: '2026-01-01T00:01:00Z',
  });
  t.equal(trigger(world), entry);
  t.match(world.history(`Machine/default/${name}`).join(), /cluster-autoscaler asked/);
  await world.until(() => !trigger(world), { seconds: 7 });
  t.equal(annotation(theSet(world), OwnAnnotation.appliedRemovals), name, 'the set forgets it afterwards');
});

t.test('after a quick down and up, the named machine is still replaced', async (t) => {
  const world = await withDeployment({ replicas: 2 });
  const [kept, cordoned] = liveNames(world);
  request(world, cordoned, { replicas: 2 });
  await world.run({ minutes: 1 });
  t.same([isDeleted(world, kept), isDeleted(world, cordoned), liveNames(world).length], [false, true, 2]);
});

t.test("malformed entries and other deployments' machines are dropped, and the rest keep their spelling", async (t) => {
  const world = await withDeployment({ replicas: 2 });
  const [kept, leaving] = liveNames(world);
  holdMachines(world);
  world.add(aMachineDeployment('other'));
  await world.run({ minutes: 1 });
  const foreign = liveNames(world).find((name) => name.startsWith('other'));
  request(world, `${kept}~noon,${kept}~2026-01-01T00:00:00Z~x,,../x,${foreign},${leaving}`, { replicas: 1 });
  await world.run({ seconds: 10 });
  t.same([trigger(world), liveNames(world)], [leaving, [foreign, kept]]);
  t.equal(annotation(world.get(Machines, foreign), Annotation.priority), '3');
});

t.test('in a paused rollout, the set that holds the named machine shrinks', async (t) => {
  const world = await withDeployment({ replicas: 4, strategy: rolling(2, 0) });
  useClass(world, 'broken');
  await world.run({ minutes: 1 });
  editWeb(world, { paused: true });
  const before = liveNames(world);
  const leaving = before.findLast((name) => name.startsWith(nameOf(setFor(world, 'broken'))));
  await remove(world, leaving, 'timed');
  await world.run({ minutes: 1 });
  t.same([sizes(world), liveNames(world)], [{ small: 4, broken: 1 }, before.filter((name) => name !== leaving)]);
});

t.test('a named machine goes even if it is preserved and healthy, or fails meanwhile', async (t) => {
  const world = await withDeployment({ replicas: 3, autoPreserveFailedMachineMax: 1 });
  const [kept, preserved, failing] = liveNames(world);
  annotate(world, Machines, preserved, { [Annotation.preserve]: 'now' });
  await world.run({ seconds: 5 });
  world.after({ verb: 'update', kind: 'MachineSet' }, () => failMachine(world, failing));
  request(world, `${preserved},${failing}`, { replicas: 1 });
  await endsWith(t, world, { replicas: 1, machines: [kept], made: 3 });
});

t.test("upstream's own marks are honoured: priority 1 alone deletes nothing", async (t) => {
  const world = await withDeployment({ replicas: 3 });
  const [plain, later, due] = liveNames(world);
  const mark = (name, time) =>
    annotate(world, Machines, name, { [Annotation.priority]: '1', [Annotation.markedForDeletion]: time });
  mark(plain, undefined);
  mark(later, '2026-01-01T00:00:31Z');
  mark(due, '2026-01-01T01:00:30+01:00');
  annotate(world, MachineSets, theSet(world), { [Annotation.lastScaledByAutoscaler]: '2026-01-01T00:00:30Z' });
  await world.run({ minutes: 1 });
  t.same(
    [plain, later, due].map((name) => isDeleted(world, name)),
    [false, false, true],
  );
});

t.test('a late request for a machine whose replacement has gone too costs no bystander', async (t) => {
  const world = await withDeployment({ replicas: 2 });
  const before = liveNames(world);
  const gone = `${world.list(MachineSets)[0].metadata.name}-bbbbb`;
  const annotations = { 'node.machine.sapcloud.io/trigger-deletion-by-mcm': gone };
  world.edit(MachineDeployments, 'web', { metadata: { annotations }, spec: { replicas: 1 } });
  await world.run({ minutes: 1 });
  t.same([liveNames(world), world.events('StaleScaleDownReverted').length], [before, 1]);
});
