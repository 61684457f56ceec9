/** Sets, rollouts and the autoscaler's races on a real API server, with three workers. */
import t from 'tap';
import { MachineDeployments, MachineSets, Machines, Nodes } from '../../kube/kinds/resources.ts';
import { Annotation, Label, OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { conditionOf } from '../../kube/rules/node-conditions.ts';
import { decideToRemove, protocols } from '../support/autoscaler.ts';
import { phaseOf } from '../support/namespace.ts';
import { startSandbox } from '../support/sandbox.ts';
import { until } from '../support/until.ts';

// Long enough for a write to land inside it on a loaded machine.
const hold = '12s';
const sandbox = await startSandbox(t, { workers: 3, flags: [`--failed-join-replacement-hold=${hold}`] });
t.jobs = 20;

const nameOf = (object) => object.metadata.name;
const useClass = (ns, deployment, name) =>
  ns.edit(MachineDeployments, deployment, { spec: { template: { spec: { class: { name } } } } });

function untilComplete(ns, name) {
  return until(
    `${ns.name}/${name} is complete`,
    () => ns.get(MachineDeployments, name),
    (deployment) => {
      const { status, spec, metadata } = deployment;
      const counts = [status.replicas, status.updatedReplicas, status.availableReplicas];
      const isDone = conditionOf(deployment, 'Progressing').reason === 'NewMachineSetAvailable';
      return (
        isDone && status.observedGeneration === metadata.generation && counts.every((count) => count === spec.replicas)
      );
    },
  );
}

/** The fewest and the most VMs that lived at once, from the moment that the first `count` of them existed. */
function extremes(vms, count) {
  const changes = vms.flatMap(({ createdAt, deletedAt }) => [[createdAt, 1], ...(deletedAt ? [[deletedAt, -1]] : [])]);
  changes.sort((a, b) => new Date(a[0]) - new Date(b[0]) || a[1] - b[1]);
  let alive = 0;
  const counts = changes.map(([, change]) => (alive += change)).slice(count - 1);
  return { fewest: Math.min(...counts), most: Math.max(...counts) };
}

t.test("the cloud's ledger shows that a rolling update keeps to its surge and its availability", async (t) => {
  const ns = await sandbox.namespace();
  await ns.createClass('next', { providerSpec: { joinDelay: '500ms' } });
  const rollingUpdate = { maxSurge: '25%', maxUnavailable: 1 };
  await ns.createDeployment('rolled', { spec: { replicas: 8, strategy: { rollingUpdate } } });
  await untilComplete(ns, 'rolled');
  await useClass(ns, 'rolled', 'next');
  await untilComplete(ns, 'rolled');

  const vms = await ns.vms();
  const { fewest, most } = extremes(vms, 8);
  t.equal(vms.length, 16);
  t.ok(most <= 10, `at most ${most} VMs lived at once`);
  t.ok(fewest >= 7, `at least ${fewest} did`);
  // A new VM cannot have been available before its Node joined.
  const joined = vms.map((vm, index) => ({
    ...vm,
    createdAt: new Date(vm.createdAt).getTime() + (index < 8 ? 0 : 500),
  }));
  t.ok(extremes(joined, 8).fewest >= 7, 'and had had the time to join');
  const nodes = await Promise.all(
    (await ns.liveVms()).map(({ nodeName }) => sandbox.kube.get(Nodes, { name: nodeName })),
  );
  t.notMatch(JSON.stringify(nodes), /scale-down-disabled|prefer-no-schedule/);

  await ns.delete(MachineDeployments, 'rolled');
  await ns.untilGone(MachineDeployments, 'rolled');
  t.same([await ns.sets(), await ns.leftovers()], [[], []]);
});

t.test('Recreate never runs two templates together, and a rollback returns to the first set', async (t) => {
  const ns = await sandbox.namespace();
  await ns.createClass('next');
  await ns.createDeployment('recreated', { spec: { replicas: 2, strategy: { type: 'Recreate' } } });
  await untilComplete(ns, 'recreated');
  await useClass(ns, 'recreated', 'next');
  await untilComplete(ns, 'recreated');
  await ns.edit(MachineDeployments, 'recreated', { spec: { rollbackTo: {} } });
  await until('six VMs were made', ns.vms, (vms) => vms.length === 6);
  await untilComplete(ns, 'recreated');
  t.same(extremes(await ns.vms(), 2), { fewest: 0, most: 2 });
  const revisions = (await ns.sets()).map(
    ({ metadata, spec }) => `${spec.template.spec.class.name} ${metadata.annotations[Annotation.revision]}`,
  );
  t.same(revisions.sort(), ['next 2', 'small 3']);
});

t.test('an in-place update moves a machine to the new set and keeps its VM', async (t) => {
  const ns = await sandbox.namespace();
  await ns.createClass('next');
  const inPlaceUpdate = { orchestrationType: 'Auto', maxSurge: 0, maxUnavailable: 1 };
  await ns.createDeployment('updated', { spec: { strategy: { type: 'InPlaceUpdate', inPlaceUpdate } } });
  const name = nameOf((await ns.untilRunning(1))[0]);
  await useClass(ns, 'updated', 'next');
  await ns.untilPhase(name, 'InPlaceUpdating');
  await ns.edit(Nodes, name, { metadata: { labels: { [Label.updateResult]: 'successful' } } });
  const node = await until(
    'the update is finished',
    () => ns.get(Nodes, name),
    ({ metadata }) => !metadata.labels[Label.updateResult],
  );
  t.same(
    [node.spec.unschedulable, node.spec.taints.map(({ key }) => key)],
    [undefined, ['node.gardener.cloud/critical-components-not-ready']],
  );
  await ns.edit(Nodes, name, { spec: { taints: [] } });
  await untilComplete(ns, 'updated');
  const owner = await ns.get(MachineSets, (await ns.machine(name)).metadata.ownerReferences[0].name);
  t.same([owner.spec.template.spec.class.name, (await ns.vms()).length], ['next', 1]);
});

let races = 0;

/** Two replicas: one machine is healthy, and the other never joins. */
async function race(protocol, spec) {
  const ns = await sandbox.namespace({ providerSpec: { neverJoin: true } });
  const deployment = `race-${++races}`;
  await ns.createDeployment(deployment, { spec: { replicas: 2, ...spec } });
  // The healthy one comes first in the scale-down order, all else being equal.
  const [healthy, stuck] = (await until('two VMs exist', ns.liveVms, (vms) => vms.length === 2))
    .map(({ machine }) => machine)
    .sort();
  await sandbox.cloud.joinNode(healthy);
  await Promise.all([ns.untilPhase(healthy, 'Running'), ns.untilPhase(stuck, 'Pending')]);
  const replaces = (machine) => machine.metadata.annotations[OwnAnnotation.replaces] === stuck;
  return {
    ...{ ns, healthy, stuck },
    decide: (machine) => decideToRemove(sandbox.kube, { namespace: ns.name, deployment, machine, protocol }),
    /** Lets the creation timeout pass now. */
    timeOut: () =>
      ns.edit(Machines, stuck, { metadata: { annotations: { [Annotation.effectiveCreationTimeout]: '1ms' } } }),
    async replacement(phase = 'Pending') {
      const name = nameOf(await until('it is replaced', async () => (await ns.machines()).find(replaces)));
      await ns.untilPhase(name, 'Pending');
      if (phase === 'Running') await sandbox.cloud.joinNode(name);
      return nameOf(await ns.untilPhase(name, phase));
    },
    /** Judged once deployment and set have acted and no replacement is pending, so nothing more can follow. */
    async endsWith(t, replicas, machines, made) {
      const read = async () => ({
        owner: await ns.get(MachineDeployments, deployment),
        set: (await ns.sets())[0],
        live: await ns.machines(),
      });
      const { owner, live } = await until(
        'the request has been dealt with',
        read,
        ({ owner, set, live }) =>
          [owner, set].every(
            ({ metadata, spec, status }) =>
              status.observedGeneration === metadata.generation && spec.replicas === live.length,
          ) &&
          !set.metadata.annotations[OwnAnnotation.pendingReplacements] &&
          live.every((machine) => phaseOf(machine) && !machine.metadata.deletionTimestamp),
      );
      t.same([owner.spec.replicas, live.map(nameOf), (await ns.vms()).length], [replicas, machines.toSorted(), made]);
    },
  };
}

t.test('an autoscaler that sees the deletion does nothing, and the machine is replaced after the hold', async (t) => {
  const { ns, healthy, stuck, decide, timeOut, replacement, endsWith } = await race('timed');
  const failedAfter = Date.now();
  await timeOut();
  await ns.untilGone(Machines, stuck);
  t.equal(await decide(stuck), undefined);
  await endsWith(t, 2, [healthy, await replacement()], 3);
  t.ok(new Date((await ns.vms())[2].createdAt) - failedAfter >= Number.parseInt(hold, 10) * 1000);
});

for (const protocol of protocols) {
  t.test(`${protocol}: a request before the failure removes the stuck machine`, async (t) => {
    const { healthy, stuck, decide, endsWith } = await race(protocol);
    await (await decide(stuck))();
    await endsWith(t, 1, [healthy], 2);
  });

  t.test(`${protocol}: a request that lands during the hold takes the pending replacement`, async (t) => {
    const { ns, healthy, stuck, decide, timeOut, endsWith } = await race(protocol);
    const write = await decide(stuck);
    await timeOut();
    await until(
      'it is deleted',
      () => ns.machine(stuck),
      (machine) => !machine || machine.metadata.deletionTimestamp,
    );
    await write();
    await endsWith(t, 1, [healthy], 2);
  });

  t.test(`${protocol}: a request for the healthy machine during the hold leaves the pending replacement`, async (t) => {
    const { ns, healthy, stuck, decide, timeOut, replacement, endsWith } = await race(protocol);
    await timeOut();
    await until(
      'it is deleted',
      () => ns.machine(stuck),
      (machine) => !machine || machine.metadata.deletionTimestamp,
    );
    await (await decide(healthy))();
    await endsWith(t, 1, [await replacement()], 3);
  });
}

for (const [protocol, phase] of [
  ['named', 'Pending'],
  ['timed', 'Running'],
]) {
  t.test(`${protocol}: a request that lands when the replacement is ${phase} is undone`, async (t) => {
    const { ns, healthy, stuck, decide, timeOut, replacement, endsWith } = await race(protocol);
    const write = await decide(stuck);
    await timeOut();
    const successor = await replacement(phase);
    await write();
    await endsWith(t, 2, [healthy, successor], 3);
    t.equal((await ns.events()).filter(({ reason }) => reason === 'StaleScaleDownReverted').length, 1);
  });
}

t.test('priority: a late decrement takes the pending replacement, even ahead of an unhealthy bystander', async (t) => {
  const { ns, healthy, stuck, decide, timeOut, replacement, endsWith } = await race('priority');
  const write = await decide(stuck);
  await timeOut();
  await replacement();
  await sandbox.cloud.setNodeReady(healthy, false);
  await ns.untilPhase(healthy, 'Unknown');
  await write();
  await endsWith(t, 1, [healthy], 3);
});

t.test('timed: a request for a machine that has since been preserved is undone', async (t) => {
  const { ns, healthy, stuck, decide, timeOut, endsWith } = await race('timed', { autoPreserveFailedMachineMax: 1 });
  const write = await decide(stuck);
  await timeOut();
  await until(
    'it is preserved',
    () => ns.machine(stuck),
    ({ status }) => status.currentStatus.preserveExpiryTime,
  );
  await write();
  await endsWith(t, 2, [healthy, stuck], 2);
});
