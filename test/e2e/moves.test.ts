/** The example cluster of `npm start` is stopped, migrated and restored, and keeps its VMs and Nodes. */
import t from 'tap';
import {
  Deployments,
  MachineClasses,
  MachineDeployments,
  MachineSets,
  Machines,
  Namespaces,
  Nodes,
  Secrets,
} from '../../kube/kinds/resources.ts';
import { keyOf } from '../../kube/rules/key.ts';
import { openBackend } from '../../queue/redis/backend.ts';
import { parseRedisUrl } from '../../queue/redis/url.ts';
import { aPlaceholder } from '../support/builders.ts';
import { forbiddenRequests } from '../support/main-job.ts';
import { handleOn } from '../support/namespace.ts';
import { startSandbox } from '../support/sandbox.ts';
import { until } from '../support/until.ts';

// So short that whatever mistakes a move for a failure, or a VM for an orphan, has time to act on it.
const flags = ['--machine-health-timeout=1s', '--machine-safety-orphan-vms-period=1s', '--poll-period=2s'];
const sandbox = await startSandbox(t, { examples: true, workers: 2, flags });
const { kube, cloud } = sandbox;
const backend = openBackend({ address: parseRedisUrl(sandbox.redisUrl) }, console);
t.teardown(() => backend.close());

const ns = handleOn(sandbox, 'default');
const switchName = 'machine-controller-manager';
const sweep = 'OrphanVms/default/-';
const childrenFirst = [Machines, MachineSets, MachineDeployments, MachineClasses, Secrets];
const nameOf = ({ metadata }) => metadata.name;

const fleet = async () => ({
  vms: (await ns.liveVms()).map(({ providerID }) => providerID),
  nodes: (await kube.list(Nodes)).map(({ metadata, spec }) => [
    metadata.uid,
    metadata.deletionTimestamp,
    spec.unschedulable,
  ]),
});

/** Has each key passed over, as often as asked and a sweep period apart, whatever comes of it. */
async function passOver(keys, rounds = 1) {
  for (let round = 0; round < rounds; round++) {
    const from = Date.now() + (round > 0 ? 1100 : 0);
    await until('a period has passed', () => Date.now() >= from);
    await backend.jobs.wake(keys.map((key) => ({ key })));
    const isIdle = async (key) => !(await sandbox.redis.exists(`{millwright}:reconcile:de:${key}`));
    for (const key of keys) await until(`${key} has had its pass`, () => isIdle(key));
  }
}

/** Keeps name, labels, annotations and spec, as Gardener and backup tools do. */
async function save() {
  const stripped = ({ metadata: { name, namespace, labels, annotations }, status, ...object }) => ({
    ...object,
    metadata: { name, namespace, labels, annotations },
  });
  const lists = await Promise.all(childrenFirst.map((resource) => ns.list(resource)));
  return new Map(childrenFirst.map((resource, index) => [resource, lists[index].map(stripped)]));
}

async function removeShallowly() {
  for (const resource of childrenFirst) {
    const isEmptied = async () => {
      const objects = await ns.list(resource);
      for (const object of objects) {
        await kube.patch(resource, object.metadata, { metadata: { finalizers: null } });
        await kube.delete(resource, object);
      }
      return objects.length === 0;
    };
    await until(`every ${resource.kind} is gone`, isEmptied);
  }
}

async function bringBack(backup, ...resources) {
  for (const resource of resources) await Promise.all(backup.get(resource).map((each) => kube.create(resource, each)));
}

async function endsAsBefore(t, before) {
  await ns.untilRunning(3);
  await until(
    'the Nodes are three',
    () => kube.list(Nodes),
    (nodes) => nodes.length === 3,
  );
  await passOver([sweep], 2);
  t.same(await fleet(), before, 'the same VMs and the same Nodes');

  await ns.scale('example', 4);
  const [sick] = await ns.untilRunning(4);
  await cloud.setNodeReady(sick.metadata.labels.node, false);
  await ns.untilGone(Machines, nameOf(sick));
  await ns.untilRunning(4);
  await ns.scale('example', 3);
  const ids = (await ns.untilRunning(3)).map(({ spec }) => spec.providerID);
  t.same((await fleet()).vms.sort(), ids.sort(), 'scaling and healing work, and leave no VM behind');
}

t.test('a stop holds everything still, even a machine that looks dead', async (t) => {
  const machines = await ns.untilRunning(3);
  const before = await fleet();
  await kube.create(Deployments, aPlaceholder());
  await ns.edit(Namespaces, 'default', { metadata: { labels: { 'gardener.cloud/role': 'shoot' } } });
  await ns.scale(switchName, 0, Deployments);
  const isStopped = async () =>
    (await sandbox.millwright(['status', '-n', 'default'])).stdout.includes('scaled to zero');
  await until('status says that it is stopped', isStopped, { every: 500 });
  await passOver([sweep], 3);

  await cloud.setNodeReady(machines[0].metadata.labels.node, false);
  await passOver(machines.map(keyOf), 3);
  t.same(await ns.machines(), machines);
  await cloud.setNodeReady(machines[0].metadata.labels.node, true);
  await ns.scale(switchName, 1, Deployments);
  await endsAsBefore(t, before);
});

t.test("Gardener's migration makes and deletes no VM", async (t) => {
  const [before, made] = [await fleet(), (await ns.vms()).length];
  await ns.delete(Deployments, switchName);
  const backup = await save();
  await removeShallowly();
  await passOver([sweep, ...(await kube.list(Nodes)).map((node) => `Node/default/${nameOf(node)}`)], 3);
  await sandbox.redis.flushall();

  await kube.create(Deployments, aPlaceholder({ spec: { replicas: 0 } }));
  await bringBack(backup, Secrets, MachineClasses, MachineSets, Machines, MachineDeployments);
  await ns.scale(switchName, 1, Deployments);
  await ns.untilRunning(3);
  t.equal((await ns.vms()).length, made);
  await endsAsBefore(t, before);
});

t.test('a backup that is restored parents first gets its own machines back', async (t) => {
  const before = await fleet();
  const backup = await save();
  await ns.scale(switchName, 0, Deployments);
  await removeShallowly();
  await ns.scale(switchName, 1, Deployments);

  await bringBack(backup, Secrets, MachineClasses, MachineSets, MachineDeployments);
  // The worst case: the set has filled the gap with machines that run, and the sweep has seen the old VMs twice.
  await ns.untilRunning(3);
  await passOver([sweep], 3);
  await bringBack(backup, Machines);
  await endsAsBefore(t, before);
});

t.test('the shipped roles allowed all of that', async (t) => t.same(forbiddenRequests(sandbox), []));
