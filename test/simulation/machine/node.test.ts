import t from 'tap';
import { hour, minute } from '../../../kube/kinds/duration.ts';
import { MachineClasses, Machines, Nodes, Pods } from '../../../kube/kinds/resources.ts';
import { formatTime } from '../../../kube/kinds/time.ts';
import { Annotation, Finalizer, Label } from '../../../kube/kinds/wire-keys.ts';
import { conditionOf } from '../../../kube/rules/node-conditions.ts';
import { aMachine, aNode, aPod } from '../../support/builders.ts';
import { key, name, running, start } from './scenes.ts';

const taint = { key: 'dedicated', value: 'db', effect: 'NoSchedule' };
const nodeTemplate = { metadata: { labels: { pool: 'db' }, annotations: { note: 'x' } }, spec: { taints: [taint] } };
const old = { metadata: { creationTimestamp: formatTime(start - hour) } };

t.test('a Node gets its name label, finalizer and template in one write, and gets them back', async (t) => {
  const { world, node } = await running({ machine: { spec: { nodeTemplate } } });
  const marks = {
    metadata: {
      labels: { pool: 'db', [Label.machineName]: name },
      annotations: { note: 'x', [Annotation.lastAppliedTemplate]: JSON.stringify(nodeTemplate) },
      finalizers: [Finalizer.node],
    },
    spec: { taints: [taint] },
  };
  t.has(node(), marks);
  t.equal(world.sent({ kind: 'Node', isWrite: true }).length, 1);
  world.edit(Nodes, name, { metadata: { labels: { pool: 'web', mine: 'yes' }, finalizers: [] }, spec: { taints: [] } });
  await world.run({ seconds: 1 });
  t.has(node(), marks);

  world.edit(Machines, name, { spec: { nodeTemplate: undefined } });
  await world.run({ seconds: 1 });
  t.same(node().metadata.labels, { mine: 'yes', [Label.machineName]: name });
  t.notOk(node().spec.taints?.length);
  t.same((await world.run({ hours: 13 })).writes, []);
});

t.test("the class's virtual capacity follows the class, and its plain capacity is never copied", async (t) => {
  const shape = { capacity: { cpu: 2, gpu: 0, memory: '4Gi' }, instanceType: 'm', region: 'r', zone: 'z' };
  const { world, node } = await running({
    machineClass: { nodeTemplate: { ...shape, virtualCapacity: { 'a.io/x': '1Gi' } } },
  });
  t.same(node().status.capacity, { 'a.io/x': '1Gi' });
  world.edit(MachineClasses, 'small', { nodeTemplate: { virtualCapacity: { 'a.io/x': '1024Mi' } } });
  t.same((await world.run({ seconds: 10 })).writes, []);

  world.edit(Nodes, name, { status: { capacity: { pods: '110' } } });
  world.edit(MachineClasses, 'small', { nodeTemplate: { virtualCapacity: undefined } });
  await world.run({ seconds: 10 });
  t.same(node().status.capacity, { pods: '110' });
  t.notOk(node().metadata.annotations?.[Annotation.lastAppliedVirtualCapacity]);
});

t.test('a template that the API server refuses is reported, and does not suspend the health timeout', async (t) => {
  const { world, untilPhase } = await running();
  world.fail({ verb: 'update', kind: 'Node' }, { status: 422, times: Infinity });
  world.edit(Machines, name, { spec: { nodeTemplate } });
  world.setCondition(name, 'Ready', 'False');
  await untilPhase('Failed', { minutes: 10, seconds: 1 });
  t.equal(world.events('NodeSyncFailed').length, 1);
});

t.test('two machines that name one Node neither fight over it nor go with it', async (t) => {
  const { world, machine } = await running();
  const { spec, status } = machine();
  world.add(aMachine('twin', { metadata: { labels: { node: name } }, spec, status }));
  const { writes } = await world.run({ minutes: 12 });
  t.same(
    writes.filter(({ kind }) => kind === 'Node'),
    [],
  );
  world.delete(Nodes, name);
  await world.run({ minutes: 2 });
  t.same(
    world.machines().map(({ metadata }) => metadata.deletionTimestamp),
    [undefined, undefined],
  );
});

t.test('the Node and VM of a machine whose finalizer was stripped stay while the Node is Ready', async (t) => {
  const { world, leftovers } = await running();
  world.edit(Machines, name, { metadata: { finalizers: [] } });
  world.delete(Machines, name);
  await world.run({ hours: 1 });
  t.equal(leftovers().length, 2);
});

t.test('a Node is not deleted while its machine lives, even if that names another Node', async (t) => {
  const { world, node } = await running({ machine: { spec: { disableHealthTimeout: true } } });
  world.edit(Machines, name, { metadata: { labels: { node: 'typo' } } });
  await world.run({ hours: 1 });
  t.ok(node() && !node().metadata.deletionTimestamp);
});

t.test('deleting a Node that is marked as not managed leaves its machine', async (t) => {
  const { world, machine } = await running();
  world.edit(Nodes, name, { metadata: { annotations: { [Annotation.notManaged]: '1' } } });
  world.delete(Nodes, name);
  await world.run({ minutes: 1 });
  t.ok(machine() && !machine().metadata.deletionTimestamp);
});

t.test('an old Node without a machine is marked as not managed, and is never deleted', async (t) => {
  const { world } = await running();
  const held = { metadata: { ...old.metadata, finalizers: [Finalizer.node] } };
  const restore = world.dropEvents();
  world.add(aNode('foreign', old), aNode('migrated', held), aNode('young'));
  restore();
  await world.run({ minutes: 16 });
  const marks = () =>
    world.nodes().map(({ metadata }) => [metadata.name, metadata.annotations?.[Annotation.notManaged]]);
  t.same(Object.fromEntries(marks()), { [name]: undefined, foreign: '1', migrated: '1', young: undefined });
  t.notOk(world.get(Nodes, 'migrated').metadata.finalizers?.length);
  await world.run({ minutes: 16 });
  t.equal(Object.fromEntries(marks()).young, '1');
});

t.test('a Node of a machine in a namespace that another controller serves is left alone', async (t) => {
  const { world } = await running();
  world.add(
    aMachine('theirs', { metadata: { namespace: 'other', labels: { node: 'theirs' } } }),
    aNode('theirs', { metadata: { finalizers: [Finalizer.node] } }),
  );
  t.same((await world.run({ hours: 1 })).writes, []);
});

t.test('a Node that is marked as not managed gets no finalizer until the sweep takes the mark off', async (t) => {
  const { world, node } = await running();
  world.edit(Nodes, name, { metadata: { annotations: { [Annotation.notManaged]: '' }, finalizers: [] } });
  await world.run({ minutes: 2 });
  t.notOk(node().metadata.finalizers?.length);
  await world.run({ minutes: 15 });
  t.same(
    [node().metadata.finalizers, node().metadata.annotations?.[Annotation.notManaged]],
    [[Finalizer.node], undefined],
  );
});

async function updating(options) {
  const it = await running(options);
  const label = async (labels, annotations = {}) => {
    it.world.edit(Nodes, name, { metadata: { labels, annotations } });
    await it.world.run({ seconds: 1 });
  };
  const reason = () => conditionOf(it.node(), 'InPlaceUpdate')?.reason;
  const select = () => label({ [Label.candidateForUpdate]: 'true', [Label.selectedForUpdate]: '' });
  return { ...it, label, reason, select };
}

t.test('an in-place update drains the Node before the updater is told, and ends in Running', async (t) => {
  const { world, machine, node, phase, operation, label, reason, select } = await updating();
  world.kubelets.stopTime = () => 10_000;
  world.add(aPod('app', { spec: { nodeName: name, terminationGracePeriodSeconds: 30 } }));
  await label({ [Label.candidateForUpdate]: 'true' });
  t.same([reason(), conditionOf(machine(), 'InPlaceUpdate').reason], ['CandidateForUpdate', 'CandidateForUpdate']);
  await select();
  t.same([reason(), phase(), operation().type], ['SelectedForUpdate', 'Running', 'DrainNode']);

  await world.until(() => reason() === 'DrainSuccessful');
  t.same([phase(), world.list(Pods)], ['InPlaceUpdating', []]);
  world.setCondition(name, 'Ready', 'False');
  await world.run({ minutes: 15 });
  t.same([reason(), phase(), conditionOf(machine(), 'Ready').status], ['ReadyForUpdate', 'InPlaceUpdating', 'False']);

  world.setCondition(name, 'Ready', 'True');
  await label({ [Label.updateResult]: 'successful' });
  const phases = world
    .sent({ key, verb: 'updateStatus', kind: 'Machine' })
    .map(({ body }) => body.status.currentStatus.phase);
  t.same([reason(), ...phases.slice(-2)], ['UpdateSuccessful', 'InPlaceUpdateSuccessful', 'Running']);
  t.match(node(), { spec: { unschedulable: true }, metadata: { labels: { [Label.candidateForUpdate]: 'true' } } });
  t.same((await world.run({ hours: 1 })).writes, []);
});

t.test('a failed update shows its reason, and a later success still counts', async (t) => {
  const { world, node, phase, operation, label, select } = await updating();
  await select();
  await label({ [Label.updateResult]: 'failed' }, { [Annotation.updateFailedReason]: 'disk full' });
  t.match(conditionOf(node(), 'InPlaceUpdate'), { status: 'True', reason: 'UpdateFailed', message: 'disk full' });
  t.match(operation(), { type: 'InPlaceUpdate', state: 'Failed', description: 'disk full' });
  await world.run({ hours: 1 });
  t.equal(phase(), 'InPlaceUpdateFailed', 'with a healthy Node it stays');

  world.setCondition(name, 'Ready', 'False');
  await label({ [Label.updateResult]: 'successful' });
  t.equal(phase(), 'Unknown', 'a success with an unhealthy Node has a timeout');
});

t.test('an update that times out writes nothing to the Node, and the machine fails if that is unhealthy', async (t) => {
  const { world, operation, reason, select, untilPhase } = await updating({
    machine: { metadata: { labels: { name: 'web' } }, spec: { inPlaceUpdateTimeout: '5m' } },
  });
  await select();
  const selectedAt = world.now();
  world.setCondition(name, 'Ready', 'False');
  await untilPhase('InPlaceUpdateFailed');
  t.equal(Math.round((world.now() - selectedAt) / minute), 5);
  t.equal(reason(), 'ReadyForUpdate');
  await untilPhase('Failed');
  t.equal(Math.round((world.now() - selectedAt) / minute), 15);
  t.match(operation(), { type: 'InPlaceUpdate', state: 'Failed' });
});

t.test('a drain error during an update keeps the phase and is tried again', async (t) => {
  const { world, phase, operation, select, untilPhase } = await updating();
  world.fail({ verb: 'list', kind: 'Pod' });
  await select();
  t.match({ phase: phase(), ...operation() }, { phase: 'Running', type: 'DrainNode', state: 'Processing' });
  await untilPhase('InPlaceUpdating', { seconds: 5 });
});

t.test("a Node's event reaches its machine although Redis has forgotten who follows it", async (t) => {
  const { world, untilPhase } = await running();
  world.redis.data.notes.clear();
  world.setCondition(name, 'Ready', 'False');
  t.ok(await untilPhase('Unknown', { seconds: 1 }));
});
