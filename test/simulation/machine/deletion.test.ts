import t from 'tap';
import { minute, second } from '../../../kube/kinds/duration.ts';
import { MachineClasses, Machines, Nodes, Pods, Secrets } from '../../../kube/kinds/resources.ts';
import { formatTime } from '../../../kube/kinds/time.ts';
import { Finalizer, Label, OwnAnnotation, targetSecret } from '../../../kube/kinds/wire-keys.ts';
import { conditionOf } from '../../../kube/rules/node-conditions.ts';
import { Deferred, DriverError } from '../../../providers/errors.ts';
import { aMachine, aNode, aPod, secretData } from '../../support/builders.ts';
import { isEffect, key, name, running, scene } from './scenes.ts';

const isRequest = (request) => request.key === key && request.system !== 'redis';
const effectsOf = ({ writes }) => writes.filter(isEffect).map(({ verb, kind }) => `${verb} ${kind}`);
const aWorkload = () => aPod('app', { spec: { nodeName: name, terminationGracePeriodSeconds: 30 } });

t.test('a machine goes in order, pods first and finalizer last, with one status write', async (t) => {
  const { world, leftovers } = await running();
  world.delete(Machines, name);
  t.same(effectsOf(await world.run({ seconds: 1 })), [
    ...['updateStatus Node', 'update Node'],
    ...['updateStatus Machine', 'delete VM'],
    ...['update Node', 'delete Node', 'update Machine'],
  ]);
  t.same([leftovers(), world.events()], [[], []]);
  t.match(world.history(key).at(-1), 'VM and its Node are deleted');
});

t.test('the VM waits for the drain, and the status says so under the marker of that step', async (t) => {
  const expiry = { status: { currentStatus: { preserveExpiryTime: '2030-01-01T00:00:00Z' } } };
  const { world, machine, node, untilGone } = await running();
  world.kubelets.stopTime = () => 20 * second;
  world.add(aWorkload());
  world.edit(Machines, name, expiry);
  world.delete(Machines, name);
  await world.run({ seconds: 10 });
  t.match(machine().status, {
    currentStatus: { phase: 'Terminating' },
    lastOperation: { type: 'Delete', state: 'Processing', description: /default\/app.*Initiate node drain$/ },
  });
  t.notOk(machine().status.currentStatus.preserveExpiryTime);
  t.match(node(), { spec: { unschedulable: true } });
  t.match(conditionOf(node(), 'Terminating'), { status: 'True', reason: 'ScaleDown' });
  t.equal(world.cloud.liveVms.length, 1);
  await untilGone({ seconds: 20 });
});

t.test('the Node of a failed machine is told so, even if the first attempt is refused', async (t) => {
  const { world, node, untilPhase } = await running({
    knobs: { deleteError: 'Internal' },
    machine: { spec: { healthTimeout: '1m' } },
  });
  world.setCondition(name, 'Ready', 'False');
  await untilPhase('Failed');
  world.fail({ verb: 'updateStatus', kind: 'Node' });
  world.delete(Machines, name);
  await world.run({ seconds: 10 });
  t.equal(conditionOf(node(), 'Terminating').reason, 'Unhealthy');
});

t.test('a machine that upstream left at any marker is finished from that step', async (t) => {
  for (const [description, drains, deletesVm] of [
    ['Deleting machine from cloud provider', true, true],
    ['Set machine status to termination. Now, getting VM Status', true, true],
    ['Found VM. Initiate node drain', true, true],
    ['Force Drain successful. Delete Volume Attachments', false, true],
    ['Drain successful. Initiate VM deletion', false, true],
    ['VM deletion was successful. Remove node finalizers', false, false],
    ['VM deletion was successful. Initiate node object deletion', false, false],
    ['Deletion of Node Object is successful. Initiate machine object finalizer removal', false, false],
  ]) {
    const { world, calls, untilGone } = await running();
    const lastOperation = { type: 'Delete', state: 'Processing', description };
    world.edit(Machines, name, { status: { currentStatus: { phase: 'Terminating' }, lastOperation } });
    world.delete(Machines, name);
    await untilGone({ seconds: 1 });
    const nodeDeleted = !description.endsWith('finalizer removal');
    t.same(
      [
        world.sent({ kind: 'Pod' }).length > 0,
        calls('delete').length > 0,
        world.sent({ key, verb: 'delete', kind: 'Node' }).length > 0,
      ],
      [drains, deletesVm, nodeDeleted],
      description,
    );
  }
});

t.test('no deletion sticks, whichever request fails, with no events, and with Redis emptied too', async (t) => {
  const begin = async () => {
    const it = await running({ machine: { metadata: { labels: { [Label.forceDeletion]: 'True' } } } });
    it.world.add(aWorkload(), {
      ...{ apiVersion: 'storage.k8s.io/v1', kind: 'VolumeAttachment', metadata: { name: 'attachment' } },
      spec: { attacher: 'csi', nodeName: name, source: {} },
    });
    it.world.edit(Nodes, name, { status: { volumesAttached: [{ name: 'disk' }] } });
    await it.world.run({ seconds: 1 });
    it.world.dropEvents();
    it.world.delete(Machines, name);
    return it;
  };
  const { requests } = await (await begin()).world.run({ minutes: 1 });
  const steps = requests.filter(isRequest);
  t.ok(steps.some(({ verb, kind }) => verb === 'delete' && kind === 'VolumeAttachment'));
  for (const [index, { verb, kind }] of steps.entries()) {
    for (const fault of ['refused', 'refused and flushed', 'reply lost', 'crashed and flushed']) {
      const { world, untilGone, leftovers } = await begin();
      let seen = 0;
      const match = (request) => isRequest(request) && seen++ === index;
      const when = fault === 'reply lost' ? 'after' : 'before';
      const trap = fault.startsWith('crashed') ? world.crash(match) : world.fail(match, { when });
      await world.until(() => trap.hits);
      if (fault.endsWith('flushed')) {
        await world.run({ ms: 100 });
        world.flushRedis();
      }
      await untilGone({ seconds: 15 });
      t.same(leftovers(), [], `${verb} ${kind} ${fault}`);
    }
  }
});

t.test('each error of a deletion call keeps its step, with its retry delay', async (t) => {
  const [short, medium, long] = [5 * second, 3 * minute, 10 * minute];
  const markers = { status: /getting VM Status$/, delete: /Initiate VM deletion$/ };
  for (const [error, delays] of [
    ['NotFound', { status: 'go on', delete: 'go on' }],
    ['Unimplemented', { status: 'go on', delete: minute }],
    ['Uninitialized', { status: 'go on', delete: minute }],
    ['Unavailable', { status: short, delete: short }],
    ['ResourceExhausted', { status: medium, delete: long }],
    ['Internal', { status: minute, delete: minute }],
    [new Error('Initiate machine object finalizer removal'), { status: minute, delete: minute }],
  ]) {
    for (const [call, retryMs] of Object.entries(delays)) {
      const { world, operation } = await scene({ workers: 0 });
      world.cloud.script(call, error);
      world.delete(Machines, name);
      const outcome = await world.pass(key);
      if (retryMs === 'go on') t.equal(outcome.kind, 'gone', `${error} from ${call}`);
      else {
        t.match(outcome, { kind: 'failed', retryMs }, `${error} from ${call}`);
        t.match(operation(), { type: 'Delete', state: 'Failed', description: markers[call] });
        t.notMatch(operation().description, 'Initiate machine');
      }
    }
  }
});

t.test('a delete that keeps failing is written once, with its known state, and is not drained again', async (t) => {
  const { world, machine, calls, untilGone } = await running();
  world.cloud.always('delete', new DriverError('Unavailable', 'busy', { lastKnownState: 'stopping' }));
  world.delete(Machines, name);
  await world.run({ seconds: 1 });
  const { lastUpdateTime } = machine().status.currentStatus;
  t.same(new Set(effectsOf(await world.run({ minutes: 10 }))), new Set(['delete VM']));
  t.match(machine().status, { lastKnownState: 'stopping', currentStatus: { lastUpdateTime } });
  t.equal(calls('delete').at(-1).body.machine.status.lastKnownState, 'stopping');
  t.equal(world.events('DeletionFailed').length, 1);
  world.cloud.always('delete', 'OK');
  await untilGone({ minutes: 2 });
});

t.test('a machine without its node label finds the Node by its label, or else by asking the cloud', async (t) => {
  for (const nodeIsLabelled of [true, false]) {
    const { world, untilGone, leftovers } = await running({ knobs: { nodeNamePrefix: 'ip-' } });
    if (nodeIsLabelled) world.cloud.always('status', 'Unimplemented');
    world.edit(Machines, name, { metadata: { labels: { node: undefined } } });
    await world.run({ minutes: 3 });
    t.notOk(world.nodes()[0].metadata.deletionTimestamp, 'its Node is not taken for abandoned meanwhile');
    if (!nodeIsLabelled) world.edit(Nodes, `ip-${name}`, { metadata: { labels: undefined } });
    world.delete(Machines, name);
    await untilGone({ seconds: 1 });
    t.same(leftovers(), []);
  }
});

t.test('a Node that registers while its VM is being deleted goes too', async (t) => {
  const { world, untilPhase, untilGone, leftovers } = await scene({ knobs: { joinOnDelete: true } });
  await untilPhase('Pending');
  world.delete(Machines, name);
  await untilGone({ seconds: 1 });
  t.same(leftovers(), []);
});

t.test('a VM whose node name is unusable can still be deleted', async (t) => {
  const { world, untilPhase, untilGone } = await scene({ knobs: { nodeNamePrefix: 'x'.repeat(250), neverJoin: true } });
  await untilPhase('CrashLoopBackOff');
  world.delete(Machines, name);
  await untilGone({ seconds: 1 });
  t.same(world.cloud.liveVms, []);
});

t.test("others' finalizers are kept and not waited for, and without ours nothing is done", async (t) => {
  const keep = 'example.com/keep';
  const { world, machine, node, operation } = await running({ machine: { metadata: { finalizers: [keep] } } });
  world.edit(Nodes, name, (draft) => draft.metadata.finalizers.push(keep));
  world.delete(Machines, name);
  await world.run({ seconds: 1 });
  t.same([machine().metadata.finalizers, node().metadata.finalizers], [[keep], [keep]]);
  t.match(operation().description, /Initiate machine object finalizer removal$/);
  t.same(effectsOf(await world.run({ hours: 13 })), []);
});

t.test('a machine that is deleted before its first pass gets neither our finalizer nor a driver call', async (t) => {
  const { world } = await scene({ machine: { metadata: { finalizers: ['example.com/keep'] } } });
  world.delete(Machines, name);
  await world.run({ minutes: 2 });
  t.same([world.sent(isEffect), world.sent({ key, system: 'cloud' })], [[], []]);
});

t.test('deletion needs the class to exist, but not to be usable', async (t) => {
  const { world, operation, untilGone, leftovers } = await running();
  const machineClass = world.get(MachineClasses, 'small');
  world.edit(MachineClasses, 'small', { metadata: { finalizers: [] } });
  world.delete(MachineClasses, 'small');
  await world.run({ seconds: 3 });
  world.delete(Machines, name);
  await world.run({ minutes: 1 });
  t.match(operation(), { state: 'Failed', description: '"small" does not exist' });
  t.equal(world.cloud.liveVms.length, 1);

  const { provider, providerSpec, apiVersion, kind } = machineClass;
  const nodeTemplate = { capacity: {}, instanceType: '', region: '', zone: '' };
  world.add({
    apiVersion,
    kind,
    metadata: { namespace: 'default', name: 'small' },
    provider,
    providerSpec,
    nodeTemplate,
  });
  await untilGone({ seconds: 5 });
  t.same(leftovers(), []);
});

t.test('a machine that a mistyped class, provider or Secret kept from being created can be deleted', async (t) => {
  for (const options of [
    { machine: { spec: { class: { name: 'typo' } } } },
    { machineClass: { provider: 'typo' } },
    { machineClass: { secretRef: { name: 'typo' } }, knobs: { deleteError: 'Unauthenticated' } },
  ]) {
    const { world, untilGone } = await scene(options);
    await world.run({ minutes: 1 });
    world.delete(Machines, name);
    await untilGone({ seconds: 1 });
    t.same(world.machines(), []);
  }
});

t.test('a machine with a VM waits for its driver, and says so', async (t) => {
  const { world, operation, untilGone, leftovers } = await running();
  world.edit(MachineClasses, 'small', { provider: 'GCP' });
  world.delete(Machines, name);
  await world.run({ minutes: 30 });
  t.match(operation(), { state: 'Failed', description: /"GCP".*can only be deleted.*getting VM Status$/ });
  world.edit(MachineClasses, 'small', { provider: 'virtual' });
  await untilGone({ seconds: 5 });
  t.same(leftovers(), []);
});

t.test('a deletion waits for a target that is gone for good, until it is forced', async (t) => {
  for (const [how, lose] of Object.entries({
    'it does not answer': (world) => world.fail({ system: 'target-of-default' }, { status: 0, times: Infinity }),
    'it refuses us': (world) => world.fail({ system: 'target-of-default' }, { status: 401, times: Infinity }),
    'its Secret is mangled': (world) => world.edit(Secrets, targetSecret.name, { data: { kubeconfig: undefined } }),
    'its Secret is gone': (world) => {
      world.edit(Secrets, targetSecret.name, { metadata: { finalizers: [] } });
      world.delete(Secrets, targetSecret.name);
    },
  })) {
    const { world, untilPhase, untilGone } = await scene({ machine: false });
    world.addTarget('default');
    await world.run({ seconds: 5 });
    world.add(aMachine(name));
    await untilPhase('Running');
    const [namesake] = world.add(aNode(name));
    lose(world);
    await world.run({ seconds: 3 });
    world.delete(Machines, name);
    await world.run({ hours: 3 });
    t.equal(world.cloud.liveVms.length, 1, how);
    world.edit(Machines, name, { metadata: { labels: { [Label.forceDeletion]: 'True' } } });
    await world.until(() => world.cloud.liveVms.length === 0, { seconds: 1 });
    await untilGone({ seconds: 90 });
    t.notOk(world.get(Nodes, namesake).spec.unschedulable, 'a Node of that name in the default target is left');
  }
});

t.test('mended credentials end a deletion within 90 s, and clear its error', async (t) => {
  for (const code of ['Unauthenticated', 'InvalidArgument', 'Internal']) {
    const { world, operation } = await running({ knobs: { inProgress: true, deleteDelay: '5m' } });
    for (const call of ['status', 'delete']) {
      world.cloud.always(call, ({ secret }, usual) =>
        secret.key ? usual() : Promise.reject(new DriverError(code, 'who?')),
      );
    }
    world.delete(Machines, name);
    await world.run({ hours: 1 });
    t.match(operation(), { state: 'Failed', errorCode: code });
    world.edit(Secrets, 'cloud', { data: secretData({ key: 'right' }) });
    await world.until(() => operation().state === 'Processing', { seconds: 90 });
    t.notOk(operation().errorCode);
  }
});

t.test('a throttled deletion waits, and never shows as failed', async (t) => {
  for (const match of [
    { key, kind: 'Node', verb: 'get' },
    { key, kind: 'Pod' },
    { key, kind: 'Node', verb: 'delete' },
  ]) {
    const { world, untilGone } = await running();
    world.cloud.script('status', new Deferred('rate limit', second));
    world.cloud.script('delete', new Deferred('rate limit', second));
    const throttle = world.fail(match, { status: 429, times: 2 });
    world.delete(Machines, name);
    await untilGone({ minutes: 1 });
    t.equal(throttle.hits, 2);
    t.notMatch(
      JSON.stringify(world.sent({ verb: 'updateStatus', kind: 'Machine' }).map(({ body }) => body)),
      '"Failed"',
    );
  }
});

t.test('the failure that an earlier release noted in the description still reaches the Node', async (t) => {
  const { world, node } = await running({ knobs: { deleteError: 'Internal' } });
  const lastOperation = {
    type: 'Delete',
    state: 'Failed',
    description: 'The machine had failed. Refused. Initiate node drain',
  };
  world.edit(Machines, name, { status: { currentStatus: { phase: 'Terminating' }, lastOperation } });
  world.delete(Machines, name);
  await world.run({ seconds: 1 });
  t.equal(conditionOf(node(), 'Terminating').reason, 'Unhealthy');
});

t.test('deletion during a creation call waits for it, says so, and then needs no event', async (t) => {
  for (const [verb, answer] of [
    ['create', 'OK'],
    ['create', 'Internal'],
    ['initialize', 'OK'],
  ]) {
    const { world, calls, untilGone, leftovers } = await scene({
      knobs: { createDelay: '30s', nodeNamePrefix: 'ip-' },
    });
    world.cloud.script(verb, answer);
    world.before({ system: 'cloud', verb }, () => {
      world.dropEvents();
      world.delete(Machines, name);
    });
    await untilGone({ seconds: 31 });
    t.same(leftovers(), [], `${verb} answers ${answer}`);
    t.equal(
      world.logs.filter(({ message }) => message === 'deletion was postponed until the creation ended').length,
      1,
    );
    t.equal(calls('initialize').length, verb === 'initialize' ? 1 : 0);
    t.notMatch(JSON.stringify(world.sent({ verb: 'updateStatus', kind: 'Machine', result: 'ok' })), '"Pending"');
  }
});

t.test('no create starts for a machine that was deleted after it was read', async (t) => {
  const { world, calls, untilGone, leftovers } = await scene();
  world.before({ system: 'cloud', verb: 'status' }, () => world.delete(Machines, name));
  await untilGone({ seconds: 1 });
  t.same([calls('create'), leftovers()], [[], []]);
});

t.test('deletion does not believe "not found" while a create call may still take effect', async (t) => {
  for (const status of ['OK', 'Unimplemented']) {
    const { world, machine, untilGone, operation } = await scene({
      knobs: { createDelay: '30s', readLag: '1m', neverJoin: true },
    });
    world.cloud.always('status', status);
    await world.until(() => machine().metadata.annotations?.[OwnAnnotation.createAttempt]);
    await world.run({ seconds: 1 });
    world.pool.busy[0].kill();
    world.delete(Machines, name);
    await world.run({ seconds: 20 });
    t.match(operation().description, `If none has appeared by ${formatTime(world.now() + 75 * second)}`);
    await untilGone({ minutes: 2 });
    t.same([world.cloud.vms.length, world.cloud.liveVms], [1, []]);
  }
});

t.test('a worker that has lost its lock makes no further call or write', async (t) => {
  const { world, untilGone, leftovers } = await scene();
  const trap = world.freeze({ key, verb: 'update', kind: 'Machine' }, { minutes: 5 });
  await world.until(() => trap.hits);
  const [frozen] = world.sent({ key, verb: 'update', kind: 'Machine' }).map(({ worker }) => worker);
  world.delete(Machines, name);
  await untilGone({ minutes: 1 });
  const { writes } = await world.run({ minutes: 10 });
  t.same([writes.filter((request) => request.worker === frozen && isEffect(request)), leftovers()], [[], []]);
});

t.test('deleting a Node drains it and deletes its machine', async (t) => {
  const { world, node, untilGone, leftovers } = await running();
  world.add(aWorkload());
  world.delete(Nodes, name);
  await world.run({ ms: 500 });
  t.same(node().metadata.finalizers, [Finalizer.node]);
  await untilGone({ seconds: 5 });
  t.same([leftovers(), world.list(Pods)], [[], []]);
  t.match(world.history(key).join(), 'because its Node foo-machine was deleted');
});

t.test("a new machine does not go with the Node that an earlier namesake's deletion left", async (t) => {
  const { world, machine, untilGone } = await running();
  world.edit(Nodes, name, (draft) => draft.metadata.finalizers.push('example.com/keep'));
  world.delete(Machines, name);
  await untilGone();
  world.add(aMachine(name));
  await world.run({ minutes: 1 });
  t.ok(machine() && !machine().metadata.deletionTimestamp);
});
