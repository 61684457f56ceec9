import { fileURLToPath } from 'node:url';
import t from 'tap';
import { watch } from '../../kube/client/watch.ts';
import { hour, second } from '../../kube/kinds/duration.ts';
import { MachineDeployments, MachineSets, Machines, Nodes, Pods, Secrets } from '../../kube/kinds/resources.ts';
import { formatTime, parseTime } from '../../kube/kinds/time.ts';
import { Annotation, TaintKey } from '../../kube/kinds/wire-keys.ts';
import { annotationOf, createdAt } from '../../kube/rules/metadata.ts';
import { conditionOf } from '../../kube/rules/node-conditions.ts';
import { expiryOf } from '../../kube/rules/preservation.ts';
import { aPod, aSecret } from '../support/builders.ts';
import { phaseOf } from '../support/namespace.ts';
import { startSandbox } from '../support/sandbox.ts';
import { until } from '../support/until.ts';

// With so rare a poll, whatever happens in time is the work of an event or a timer.
const flags = ['--machine-health-timeout=1s', '--poll-period=30m'];
const sandbox = await startSandbox(t, { workers: 3, flags });
const { kube, cloud } = sandbox;

const nameOf = ({ metadata }) => metadata.name;
const wishOf = (object) => annotationOf(object, Annotation.preserve);
const annotate = (resource, ref, value) =>
  kube.patch(resource, ref, { metadata: { annotations: { [Annotation.preserve]: value } } });
const moveExpiry = (ns, name, at) =>
  kube.patch(
    Machines,
    { namespace: ns.name, name },
    { status: { currentStatus: { preserveExpiryTime: formatTime(at) } } },
    'status',
  );
const untilPreserved = (ns, name) => until(`${name} is preserved`, async () => expiryOf(await ns.machine(name)));
const untilNode = (name, what, accept) => until(`Node ${name} ${what}`, () => kube.get(Nodes, { name }), accept);
const vmOf = async (ns, name) => (await ns.vms()).find(({ machine }) => machine === name);
const survivors = async (ns, names) =>
  (await ns.liveVms())
    .map(({ machine }) => machine)
    .filter((name) => names.includes(name))
    .sort();

async function fail(ns, name) {
  await cloud.setNodeReady(name, false);
  return untilPreserved(ns, name);
}

async function millwright(...args) {
  const { code, stdout, stderr } = await sandbox.millwright(args);
  if (code !== 0) throw new Error(`millwright ${args.join(' ')} failed: ${stderr}`);
  return stdout;
}

function untilExpiryJob(ns, name, dueAt) {
  const read = async () => JSON.parse(await millwright('queue', 'list', '-n', ns.name, '-o', 'json')).jobs;
  const find = (jobs) => jobs.find((job) => job.key === `Machine/${ns.name}/${name}` && job.name === 'preserve-expiry');
  return until(
    `the expiry job of ${name} is due at ${dueAt}`,
    read,
    (jobs) => parseTime(find(jobs)?.dueAt) === dueAt,
    // Each look starts a process, which would starve the workers.
    { every: 1000 },
  ).then(find);
}

/** A running set whose machines may fail together, as they lack the label of the meltdown gate. */
async function runningSet(name, replicas, autoPreserveFailedMachineMax) {
  const ns = await sandbox.namespace({ name });
  const labels = { name: undefined, pool: name };
  const spec = {
    replicas,
    autoPreserveFailedMachineMax,
    selector: { matchLabels: labels },
    template: { metadata: { labels } },
  };
  await ns.createSet(name, { spec });
  return { ns, names: (await ns.untilRunning(replicas)).map(nameOf) };
}

async function expectDeletionAt(t, ns, name, expiry) {
  const deletedAt = await until(`the VM of ${name} is deleted`, async () => (await vmOf(ns, name)).deletedAt);
  const delay = new Date(deletedAt).getTime() - expiry;
  t.ok(delay >= 0, `the VM went ${delay} ms after the expiry, and not before`);
  await until('a replacement runs', ns.machines, (machines) => machines.some((each) => phaseOf(each) === 'Running'));
}

await t.test('with three workers', async (t) => {
  t.jobs = 10;

  t.test('lowering the limit from 2 to 1 costs exactly the oldest machine, whatever the status says', async (t) => {
    const {
      ns,
      names: [oldest],
    } = await runningSet('lowered', 1, 2);
    const born = createdAt(await ns.machine(oldest));
    await until('creation times, which are whole seconds, will differ', () => Date.now() >= born + second);
    await ns.scale('lowered', 2, MachineSets);
    const newest = (await ns.untilRunning(2)).map(nameOf).find((name) => name !== oldest);
    await fail(ns, newest);
    await fail(ns, oldest);

    const ref = { namespace: ns.name, name: 'lowered' };
    await kube.patch(MachineSets, ref, { spec: { autoPreserveFailedMachineMax: 1 } });
    for (const stale of [2, 2, 0, 5, 2, 2, 0, 2]) {
      await kube.patch(MachineSets, ref, { status: { autoPreserveFailedMachineCount: stale } }, 'status');
      await until(
        'the count is put right',
        () => kube.get(MachineSets, ref),
        (set) => set.status.autoPreserveFailedMachineCount === 1,
      );
    }
    await ns.untilGone(Machines, oldest);
    await until('a replacement runs', ns.machines, (machines) => machines.some((each) => phaseOf(each) === 'Running'));
    t.same(await survivors(ns, [oldest, newest]), [newest]);
    t.equal(wishOf(await ns.machine(newest)), 'auto-preserved');
    t.equal((await ns.vms()).length, 3);
  });

  t.test('of five machines that fail at once, never more than two are auto-preserved', async (t) => {
    const { ns, names } = await runningSet('five', 5, 2);
    const everPicked = new Set();
    const gone = new Set();
    const stop = new AbortController();
    t.teardown(() => stop.abort());
    await new Promise((synced, failed) => {
      const changed = (type, machine) => {
        if (wishOf(machine)) everPicked.add(nameOf(machine));
        if (type === 'DELETED') gone.add(nameOf(machine));
      };
      void watch(kube, Machines, { namespace: ns.name }, { synced, changed, failed }, stop.signal);
    });

    await Promise.all(names.map((name) => cloud.setNodeReady(name, false)));
    await until('three are gone', () => gone.size >= 3);
    const isRefilled = ({ status }) => status.readyReplicas === 3 && status.preservedFailedReplicas === 2;
    await until('they are replaced', () => ns.get(MachineSets, 'five'), isRefilled);
    t.equal(everPicked.size, 2);
    t.same(await survivors(ns, names), [...everPicked].sort());
    t.equal((await ns.vms()).length, 8);
  });

  t.test('the expiry job follows the expiry, and the VM goes when it is due', async (t) => {
    const {
      ns,
      names: [name],
    } = await runningSet('expiring', 1, 1);
    const first = await fail(ns, name);
    t.match(await untilExpiryJob(ns, name, first), { state: 'delayed' });
    await moveExpiry(ns, name, first + hour);
    await untilExpiryJob(ns, name, first + hour);

    const { uid } = (await ns.machine(name)).metadata;
    const expiry = expiryOf(await moveExpiry(ns, name, Date.now() + 3 * second));
    await expectDeletionAt(t, ns, name, expiry);
    const terms = (await ns.events()).filter((each) => each.involvedObject.uid === uid && each.reason === 'Preserved');
    t.equal(terms.length, 1, 'it was not preserved again');
  });

  t.test('a deployment whose only machine is preserved says so, and stays available', async (t) => {
    const ns = await sandbox.namespace();
    await ns.createDeployment('single', { spec: { autoPreserveFailedMachineMax: 1 } });
    const [name] = (await ns.untilRunning(1)).map(nameOf);
    await kube.create(Pods, aPod('app', { metadata: { namespace: ns.name }, spec: { nodeName: name } }));
    await fail(ns, name);

    const isCounted = ({ status }) => status.preservedFailedReplicas === 1;
    const { status } = await until('the deployment counts it', () => ns.get(MachineDeployments, 'single'), isCounted);
    t.has(status, { replicas: 1, unavailableReplicas: 1, failedMachines: undefined });
    t.has(
      status.conditions.find(({ type }) => type === 'Available'),
      { status: 'True', reason: 'MinimumReplicasAvailable' },
    );
    t.has((await ns.sets())[0].status, {
      preservedFailedReplicas: 1,
      autoPreserveFailedMachineCount: 1,
      failedMachines: undefined,
    });

    const node = await untilNode(name, 'is drained', (node) =>
      /drained successfully/.test(conditionOf(node, 'Preserved').message),
    );
    t.match(node.spec, { taints: [{ key: TaintKey.preserved, effect: 'NoSchedule' }], unschedulable: undefined });
    t.same(await ns.list(Pods), []);
    t.match(await millwright('release', `machine/${name}`, '-n', ns.name), 'its set now deletes and replaces it');
    await ns.untilGone(Machines, name);
  });

  t.test('scale-down takes ordinary machines, then auto-preserved ones, then those preserved on request', async (t) => {
    const { ns, names } = await runningSet('shrinking', 3, 1);
    const [requested, automatic, ordinary] = names;
    // Both the earlier expiry and the lower priority speak for taking the requested one first.
    await millwright('preserve', requested, '--when-failed', '--for=1h', '-n', ns.name);
    await ns.edit(Machines, requested, { metadata: { annotations: { [Annotation.priority]: '1' } } });
    await fail(ns, requested);
    await fail(ns, automatic);
    for (const [replicas, victim] of [
      [2, ordinary],
      [1, automatic],
      [0, requested],
    ]) {
      await ns.scale('shrinking', replicas, MachineSets);
      await ns.untilGone(Machines, victim);
      t.same(await survivors(ns, names), names.slice(0, replicas).sort());
    }
  });

  t.test("a user's cordon outlasts preservation, recovery and release, and the expiry job does not", async (t) => {
    const {
      ns,
      names: [name],
    } = await runningSet('cordoned', 1, 0);
    const isTainted = (node) => node.spec.taints?.some(({ key }) => key === TaintKey.preserved);
    await kube.patch(Nodes, { name }, { spec: { unschedulable: true } });
    await annotate(Nodes, { name }, 'now');
    const expiry = await fail(ns, name);
    t.equal((await untilNode(name, 'is tainted', isTainted)).spec.unschedulable, true);
    await cloud.setNodeReady(name, true);
    t.equal((await untilNode(name, 'is untainted', (node) => !isTainted(node))).spec.unschedulable, true);
    await untilExpiryJob(ns, name, expiry);

    t.match(
      await millwright('release', name, '-n', ns.name, '--kubeconfig', sandbox.kubeconfig),
      `node/${name} annotated`,
    );
    await untilExpiryJob(ns, name, undefined);
    const node = await kube.get(Nodes, { name });
    t.same([node.spec.unschedulable, conditionOf(node, 'Preserved').reason], [true, 'Preservation stopped.']);
    t.equal(annotationOf(node, Annotation.scaleDownDisabled), undefined);
    t.equal(expiryOf(await ns.machine(name)), undefined);
  });

  t.test('an unknown value gets a warning and destroys nothing', async (t) => {
    const {
      ns,
      names: [name],
    } = await runningSet('mistyped', 1, 0);
    const ref = { namespace: ns.name, name };
    const { uid } = (await annotate(Machines, ref, 'when-failed')).metadata;
    const expiry = await fail(ns, name);
    for (const [resource, value] of [
      [Machines, 'when-faild'],
      [Nodes, 'NOW'],
    ]) {
      await annotate(resource, ref, value);
      const warns = ({ involvedObject, type, message }) =>
        involvedObject.uid === uid && type === 'Warning' && message.includes(`"${value}"`);
      await until(`${value} is warned of`, ns.events, (events) => events.some(warns));
    }
    // A pass that follows an edit has seen both values, and has come to its end.
    await moveExpiry(ns, name, expiry + hour);
    await untilExpiryJob(ns, name, expiry + hour);
    t.same(await survivors(ns, [name]), [name]);
    t.equal(wishOf(await ns.machine(name)), 'when-faild');
  });

  t.test('the commands name what is wrong with their input', async (t) => {
    for (const [args, complaint] of [
      [['preserve', 'absent', '-n', 'nowhere'], 'there is no Machine absent in namespace nowhere'],
      [['preserve', 'm', '--for=2d'], /--for.*such as 90m/],
      [['release', '../nodes'], 'No Machine can have that name'],
    ]) {
      t.match(await sandbox.millwright(args), { code: 1, stderr: complaint });
    }
  });

  t.test('the example preserves its failed machine', async (t) => {
    await kube.create(Secrets, aSecret('example-cloud'));
    const folder = fileURLToPath(new URL('../../examples/preservation', import.meta.url));
    t.match(await sandbox.kubectl(['apply', '-f', folder]), { code: 0 });
    const read = () => kube.list(Machines, { namespace: 'default' });
    const [machine] = await until('it is preserved', read, ([each]) => expiryOf(each));
    t.same([phaseOf(machine), wishOf(machine)], ['Failed', 'auto-preserved']);
  });
});

t.test('an expiry is kept after every worker is restarted, and after Redis is emptied', async (t) => {
  const disturbances = {
    restarted: () => Promise.all([1, 2, 3].map((number) => sandbox.restart(`worker-${number}`))),
    flushed: () => sandbox.redis.flushall(),
  };
  for (const [setName, disturb] of Object.entries(disturbances)) {
    const { ns, names } = await runningSet(setName, 2, 2);
    const [soon, later] = names;
    const [, farOff] = await Promise.all(names.map((name) => fail(ns, name)));
    const expiry = expiryOf(await moveExpiry(ns, soon, Date.now() + 8 * second));
    await until(
      'the move has reached the Node',
      () => kube.get(Nodes, { name: soon }),
      (node) => conditionOf(node, 'Preserved').message.includes(formatTime(expiry)),
    );
    await disturb();
    await untilExpiryJob(ns, later, farOff);
    await expectDeletionAt(t, ns, soon, expiry);
    t.same(await survivors(ns, names), [later]);
  }
});
