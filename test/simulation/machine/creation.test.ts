import t from 'tap';
import { minute } from '../../../kube/kinds/duration.ts';
import { MachineClasses, Machines, Nodes, Secrets } from '../../../kube/kinds/resources.ts';
import { formatTime } from '../../../kube/kinds/time.ts';
import { Annotation, Finalizer, OwnAnnotation, targetSecret } from '../../../kube/kinds/wire-keys.ts';
import { hasOwnAttempt } from '../../../kube/rules/create-attempt.ts';
import { aMachineClass, secretData } from '../../support/builders.ts';
import { key, name, running, scene, start } from './scenes.ts';

t.test('a machine gets its finalizer, then a VM, and waits for its Node', async (t) => {
  const { world, machine, untilPhase, calls } = await scene({
    knobs: { neverJoin: true, nodeNamePrefix: 'ip-' },
    machine: { metadata: { finalizers: ['example.com/keep'] } },
  });
  await untilPhase('Pending');
  t.same(calls('status')[0].body.machine.metadata.finalizers, ['example.com/keep', Finalizer.manager]);
  t.match(machine(), {
    metadata: { labels: { node: `ip-${name}` }, annotations: { [Annotation.priority]: '3' } },
    spec: { providerID: world.cloud.vms[0].providerID },
    status: {
      currentStatus: { timeoutActive: true },
      lastOperation: {
        type: 'Create',
        state: 'Processing',
        description: 'VM created on cloud provider. Waiting for node registration',
      },
    },
  });
  t.ok(calls('initialize')[0].body.machine.spec.providerID, 'the VM is recorded before it is initialized');
  await world.run({ seconds: 1 });
  t.same(world.timers(key), [{ name: 'creation-timeout', at: start + 20 * minute }]);
});

t.test('a machine comes up in few requests, without Events, and then causes no writes', async (t) => {
  const { world, machine, tokens } = await running({
    machine: { metadata: { annotations: { [Annotation.priority]: '1' } } },
  });
  const own = world.sent(
    (request) => request.key === key && (request.name === name || request.namespace === 'kube-system'),
  );
  t.equal(own.filter(({ system }) => system === 'control').length, 8);
  t.match(machine().status.lastOperation, { type: 'Create', state: 'Successful' });
  t.notOk(machine().status.currentStatus.timeoutActive);
  t.equal(machine().metadata.annotations[Annotation.priority], '1');
  t.same([tokens(), world.events()], [[], []]);
  t.same((await world.run({ hours: 13 })).writes, []);
});

t.test(
  'an unmet precondition leaves the machine untouched, is named in one Event, and ends when it is mended',
  async (t) => {
    const capacity = { cpu: 2, memory: '1Gi' };
    const nodeTemplate = { capacity, instanceType: 'small', region: 'r', zone: '' };
    for (const [reason, message, options, mend] of [
      [
        'MachineClassMissing',
        '"large" does not exist',
        { machine: { spec: { class: { name: 'large' } } } },
        (world) => world.add(aMachineClass('large')),
      ],
      [
        'ValidationFailed',
        'spec.class.kind',
        { machine: { spec: { class: { kind: '' } } } },
        (world) => world.edit(Machines, name, { spec: { class: { kind: 'MachineClass' } } }),
      ],
      [
        'MachineClassUnusable',
        'lacks capacity.gpu, zone',
        { machineClass: { nodeTemplate } },
        (world) => world.edit(MachineClasses, 'small', { nodeTemplate: { capacity: { gpu: 0 }, zone: 'a' } }),
      ],
      [
        'MachineClassUnusable',
        'being deleted',
        { machineClass: { metadata: { deletionTimestamp: formatTime(start), finalizers: ['example.com/keep'] } } },
        (world) => {
          world.edit(MachineClasses, 'small', { metadata: { finalizers: [] } });
          world.add(aMachineClass());
        },
      ],
      [
        'ProviderUnknown',
        'the provider "GCP"',
        { machineClass: { provider: 'GCP' } },
        (world) => world.edit(MachineClasses, 'small', { provider: 'virtual' }),
      ],
      [
        'UserDataMissing',
        'Secret cloud',
        { secret: { data: undefined } },
        (world) => world.edit(Secrets, 'cloud', { data: secretData({ userData: 'boot' }) }),
      ],
    ]) {
      const { world, machine, untilPhase, calls } = await scene(options);
      await world.run({ minutes: 5 });
      t.same([machine().status, calls('status')], [undefined, []], reason);
      t.equal(world.events().length, 1);
      t.match(world.events()[0], { reason, message });
      mend(world);
      await untilPhase('Running', { seconds: 10 });
    }
  },
);

t.test('a VM that exists is adopted, and initialized only if it says so', async (t) => {
  for (const initialized of [true, false]) {
    const { world, machine, calls, untilPhase } = await scene();
    const vm = world.cloud.plant({ providerID: 'virtual:///old', namespace: 'default', machine: name, nodeName: 'n' });
    vm.initialized = initialized;
    await untilPhase('Pending');
    t.match(machine(), { spec: { providerID: 'virtual:///old' }, metadata: { labels: { node: 'n' } } });
    t.same([calls('create').length, calls('initialize').length], [0, initialized ? 0 : 1]);
  }
});

t.test(
  'a machine that adopted its VM does not pass for restored, though its worker died before the phase',
  async (t) => {
    const { world, machine, phase } = await scene();
    world.cloud.plant({ providerID: 'virtual:///old', namespace: 'default', machine: name, nodeName: 'n' });
    world.crash({ verb: 'updateStatus', kind: 'Machine' }, 'before');
    await world.until(phase);
    t.equal(phase(), 'Pending');
    t.notOk(hasOwnAttempt(machine()), 'nor for the maker of the VM, who is spared the search for rivals');
  },
);

t.test('a recorded VM is trusted when the cloud does not show it', async (t) => {
  const { calls, untilPhase } = await scene({
    machine: { metadata: { labels: { node: 'n' } }, spec: { providerID: 'x/y' } },
  });
  await untilPhase('Unknown');
  t.same([calls('create'), calls('initialize')], [[], []]);
});

t.test('a running machine that has lost its provider id adopts its VM again', async (t) => {
  const { world, machine, phase } = await running();
  world.edit(Machines, name, { spec: { providerID: undefined } });
  world.wake('OrphanVms/default/-');
  await world.run({ seconds: 1 });
  t.same([phase(), world.cloud.liveVms.length], ['Running', 1]);
  t.equal(machine().spec.providerID, world.cloud.vms[0].providerID);
});

t.test('without a target cluster a machine ends Available, with its addresses and no Node or token', async (t) => {
  const stored = { type: 'InternalIP', address: '10.0.0.1' };
  const { world, machine, calls, untilPhase, untilGone } = await scene({
    target: 'none',
    machine: { status: { addresses: [stored] } },
  });
  await untilPhase('Available');
  await world.run({ hours: 1 });
  t.match(machine().status, {
    currentStatus: { phase: 'Available' },
    lastOperation: { type: 'Create', state: 'Successful' },
  });
  t.same(machine().status.addresses, [
    { type: 'Hostname', address: name },
    { type: 'InternalDNS', address: `${name}.virtual.internal` },
    stored,
  ]);
  t.notOk(machine().metadata.labels);
  t.equal(String(calls('create')[0].body.secret.userData), `join --token <<BOOTSTRAP_TOKEN>> --name ${name}`);
  world.delete(Machines, name);
  await untilGone();
  t.same(world.cloud.liveVms, []);
  t.same(
    world.sent(({ kind, namespace }) => kind === 'Node' || kind === 'Pod' || namespace === 'kube-system'),
    [],
  );
});

t.test('a machine of a namespace with its own target is held when that Secret vanishes', async (t) => {
  const { world, machine, phase, untilPhase } = await scene();
  const server = world.addTarget('default');
  await untilPhase('Running');
  await world.run({ seconds: 5 });
  t.ok(machine().metadata.annotations[OwnAnnotation.ownTarget]);
  t.same(world.get(Secrets, targetSecret.name).metadata.finalizers, [Finalizer.secret]);

  world.delete(Secrets, targetSecret.name);
  world.edit(Secrets, targetSecret.name, { metadata: { finalizers: [] } });
  await world.run({ minutes: 15 });
  t.equal(phase(), 'Running');
  world.delete(Machines, name);
  await world.run({ minutes: 1 });
  t.equal(world.cloud.liveVms.length, 1);
  t.match(world.events('TargetMissing'), [{ message: targetSecret.name }]);

  world.addTarget('default', server);
  await world.run({ seconds: 10 });
  t.same([machine(), world.cloud.liveVms, server.list(Nodes, {})], [undefined, [], []]);
});

t.test('durations and driver calls are measured under the names of upstream', async (t) => {
  const nodeTemplate = { capacity: { cpu: 1, gpu: 0, memory: 1 }, instanceType: 'm5', region: 'r', zone: 'z' };
  const labels = { 'topology.kubernetes.io/zone': 'zone-a' };
  const { world, untilPhase, untilGone } = await scene({
    knobs: { createDelay: '3s', joinDelay: '7s', deleteDelay: '2s' },
    machineClass: { nodeTemplate },
    machine: { metadata: { labels: { name: 'web' } }, spec: { nodeTemplate: { metadata: { labels } } } },
  });
  world.cloud.script('status', 'Unavailable');
  await untilPhase('Running');
  world.delete(Machines, name);
  await untilGone();
  const of = (metric) => world.measurements.filter((each) => each.name === metric);
  const [created, joined, deleted] = ['create', 'join', 'delete'].map(
    (what) => of(`mcm_machine_${what}_duration_seconds`)[0],
  );
  t.same(created.labels, { namespace: 'default', machine_deployment: 'web', instance_type: 'm5', zone: 'zone-a' });
  t.ok(created.value === 8 || created.value === 9);
  t.equal(joined.value - created.value, 7);
  t.ok(deleted.value === 2 || deleted.value === 3);
  t.equal(of('mcm_machine_initialize_duration_seconds').length, 1);
  t.same(
    of('mcm_cloud_api_driver_requests_failed_total').map((each) => each.labels),
    [{ provider: 'virtual', operation: 'get_machine_status', error_code: 'Unavailable' }],
  );
  t.equal(
    of('mcm_cloud_api_driver_request_duration_seconds').find((each) => each.labels.operation === 'create_machine')
      .value,
    3,
  );
});
