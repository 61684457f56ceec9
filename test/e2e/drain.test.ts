import pMap from 'p-map';
import t from 'tap';
import { hour } from '../../kube/kinds/duration.ts';
import {
  Machines,
  Nodes,
  PersistentVolumeClaims,
  PersistentVolumes,
  PodDisruptionBudgets,
  Pods,
  VolumeAttachments,
} from '../../kube/kinds/resources.ts';
import { formatTime } from '../../kube/kinds/time.ts';
import { OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { conditionOf } from '../../kube/rules/node-conditions.ts';
import { stopDelayAnnotation } from '../../providers/virtual/pods.ts';
import { spareNode } from '../../providers/virtual/volumes.ts';
import { aPod, merged } from '../support/builders.ts';
import { startSandbox } from '../support/sandbox.ts';
import { until } from '../support/until.ts';
import { aBudget, aClaim, aVolume, claiming, hopelessBudget } from '../support/workloads.ts';

const sandbox = await startSandbox(t, { workers: 1, flags: ['--concurrent-syncs=10'] });
const { kube } = sandbox;

/** No controller runs that would fill in the status, and a pending pod is evicted whatever its budget says. */
async function createWithStatus(resource, object) {
  const created = await kube.create(resource, object);
  return kube.patch(resource, created.metadata, { status: object.status }, 'status');
}

const runPod = (ns, name, nodeName, overrides) =>
  createWithStatus(
    Pods,
    aPod(name, merged({ metadata: { namespace: ns.name, labels: { app: name } }, spec: { nodeName } }, overrides)),
  );
const guard = (ns, name, overrides) =>
  createWithStatus(PodDisruptionBudgets, aBudget(name, merged({ metadata: { namespace: ns.name } }, overrides)));

async function runPodWithVolume(ns, name, nodeName, delays) {
  await kube.create(PersistentVolumes, aVolume(name, delays));
  await kube.create(PersistentVolumeClaims, aClaim(name, ns.name));
  await runPod(ns, name, nodeName, { spec: { volumes: claiming(name) } });
  const isAttached = ({ status }) => status.volumesAttached.some((each) => each.name.endsWith(name));
  await until(`${name} is attached`, () => kube.get(Nodes, { name: nodeName }), isAttached);
}

async function runningMachine(name) {
  const ns = await sandbox.namespace();
  await ns.createMachine(name);
  await ns.untilRunning(1);
  return ns;
}

const describes = (text) => (machine) => machine.status.lastOperation.description.includes(text);
const untilSays = (ns, name, text) => until(`${name} says "${text}"`, () => ns.machine(name), describes(text));
const podNames = async (ns) => (await ns.list(Pods)).map(({ metadata }) => metadata.name);
const evictionsIn = (ns) =>
  sandbox.audit().filter(({ objectRef }) => objectRef?.subresource === 'eviction' && objectRef.namespace === ns.name);

await t.test('against the real eviction API', async (t) => {
  t.jobs = 10;

  t.test('pods are evicted from a cordoned Node, and its VM outlives them', async (t) => {
    const ns = await runningMachine('plain');
    await runPod(ns, 'quick', 'plain');
    await runPod(ns, 'slow', 'plain', { metadata: { annotations: { [stopDelayAnnotation]: '1h' } } });
    const daemonSet = { apiVersion: 'apps/v1', kind: 'DaemonSet', name: 'gone', uid: '1', controller: true };
    await runPod(ns, 'daemon', 'plain', { metadata: { ownerReferences: [daemonSet] } });
    await ns.delete(Machines, 'plain');

    await untilSays(ns, 'plain', `pod ${ns.name}/slow to stop`);
    const node = await kube.get(Nodes, { name: 'plain' });
    t.same([node.spec.unschedulable, conditionOf(node, 'Terminating').reason], [true, 'ScaleDown']);
    t.equal((await ns.liveVms()).length, 1);
    await kube.delete(Pods, await ns.get(Pods, 'slow'), { gracePeriodSeconds: 0 });
    await ns.untilNothingLeft();
    t.same(await podNames(ns), ['daemon']);
    t.same(
      evictionsIn(ns)
        .map(({ objectRef }) => objectRef.name)
        .sort(),
      ['quick', 'slow'],
    );
  });

  t.test('a pod with a volume waits until the volume of the one before it has moved', async (t) => {
    const ns = await runningMachine('stateful');
    for (const name of ['db-0', 'db-1']) {
      await runPodWithVolume(ns, name, 'stateful', { detachDelay: '500ms', reattachDelay: '500ms' });
    }
    await ns.delete(Machines, 'stateful');
    await ns.untilNothingLeft();

    const movedAt = (volume) => {
      const isArrival = ({ objectRef }) =>
        objectRef?.name === `${volume}-on-${spareNode}` && objectRef.subresource === 'status';
      return Date.parse(sandbox.audit('virtual-cloud').find(isArrival).requestReceivedTimestamp);
    };
    const evictions = evictionsIn(ns);
    t.same(
      evictions.map(({ objectRef }) => objectRef.name),
      ['db-0', 'db-1'],
    );
    t.ok(Date.parse(evictions[1].requestReceivedTimestamp) >= movedAt('db-0'));
    t.ok(new Date((await ns.vms())[0].deletedAt).getTime() >= movedAt('db-1'));
  });

  t.test('a budget that can never be met is an error, until the force label ends the drain', async (t) => {
    const ns = await runningMachine('forced');
    await runPodWithVolume(ns, 'singleton', 'forced', { detachDelay: '1h' });
    await guard(ns, 'singleton', hopelessBudget);
    await ns.delete(Machines, 'forced');
    t.equal((await untilSays(ns, 'forced', `budget ${ns.name}/singleton`)).status.lastOperation.state, 'Failed');

    await ns.edit(Machines, 'forced', { metadata: { labels: { 'force-deletion': 'True' } } });
    await ns.untilNothingLeft();
    t.same(await podNames(ns), []);
    t.notOk(await kube.get(VolumeAttachments, { name: 'singleton-on-forced' }));
    t.ok((await ns.events()).some(({ reason }) => reason === 'DrainForced'));
  });
});

t.test('two hundred blocked drains each say why, and leave ten slots free for new machines', async (t) => {
  const ns = await sandbox.namespace();
  const names = Array.from({ length: 200 }, (_, index) => `blocked-${index}`);
  const forEach = (act) => pMap(names, act, { concurrency: 10 });
  const slowly = { every: 1000, timeout: 240_000 };
  await guard(ns, 'db');
  await forEach((name) => ns.createMachine(name));
  await forEach((name) => runPod(ns, name, name, { metadata: { labels: { app: 'db' } } }));
  const machines = await ns.untilRunning(200, slowly);
  await pMap(machines, (machine) => kube.delete(Machines, machine), { concurrency: 10 });

  const blocked = await until('all say so', ns.machines, (all) => all.every(describes('cannot be evicted')), slowly);
  const events = (await ns.events()).filter(({ reason }) => reason === 'DrainBlocked');
  const isExplained = ({ metadata: { name, uid, annotations, deletionTimestamp }, status }) => {
    // On a slow host a drain may wait so long for its turn that its timeout counts from then.
    const startedAt = Date.parse(annotations[OwnAnnotation.drainStart] ?? deletionTimestamp);
    const facts = [`Pod ${ns.name}/${name} `, `budget ${ns.name}/db `, formatTime(startedAt + 2 * hour)];
    const texts = [status.lastOperation.description, events.find((each) => each.involvedObject.uid === uid)?.message];
    return texts.every((text) => facts.every((fact) => text?.includes(fact)));
  };
  t.equal(blocked.filter(isExplained).length, 200);

  const startedAt = Date.now();
  await ns.createMachine('newcomer');
  await ns.untilPhase('newcomer', 'Running');
  t.comment(`a new machine of the same cluster ran after ${Date.now() - startedAt} ms`);
  t.equal((await ns.liveVms()).length, 201);
  t.equal((await podNames(ns)).length, 200);
});
