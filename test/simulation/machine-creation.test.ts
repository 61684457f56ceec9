import t from 'tap';
import { hour, minute, second } from '../../kube/kinds/duration.ts';
import { MachineClasses, Machines, Nodes, Secrets } from '../../kube/kinds/resources.ts';
import { formatTime } from '../../kube/kinds/time.ts';
import { Annotation, Finalizer, OwnAnnotation, targetSecret } from '../../kube/kinds/wire-keys.ts';
import { Deferred, DriverError } from '../../providers/errors.ts';
import { aMachine, aMachineClass, aNode, aSecret, secretData } from '../support/builders.ts';
import { decode, key, name, phaseOf, running, scene, start } from './machines.ts';

const isEffect = (request) => request.key === key && request.isWrite && request.system !== 'redis';
const nth = (count, match) => {
  let seen = 0;
  return (request) => match(request) && ++seen === count;
};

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

t.test('the driver gets filled user data, and the token stays out of everything else', async (t) => {
  const { world, tokens, calls, untilPhase } = await scene({
    knobs: { neverJoin: true },
    settings: { bootstrapTokenAuthExtraGroups: 'system:bootstrappers:workers' },
  });
  const stored = world.get(Secrets, 'cloud').data;
  world.cloud.script('create', ({ secret }) => {
    throw new Error(
      `cannot parse "${secret.userData.toString().split(' ')[2]}" in ${secret.userData.toString('base64')}`,
    );
  });
  await untilPhase('Pending');
  const [token] = tokens();
  const data = Object.fromEntries(Object.entries(token.data).map(([field, value]) => [field, decode(value)]));
  t.match(token, { type: 'bootstrap.kubernetes.io/token', metadata: { name: 'bootstrap-token-636869' } });
  t.match(data, {
    'token-id': '636869',
    'token-secret': /^[a-z0-9]{16}$/,
    expiration: formatTime(start + 20 * minute),
    'usage-bootstrap-authentication': 'true',
    'usage-bootstrap-signing': 'true',
    'auth-extra-groups': 'system:bootstrappers:workers',
    description: name,
  });
  const filled = `join --token 636869.${data['token-secret']} --name ${name}`;
  for (const verb of ['status', 'create', 'initialize']) {
    t.same([...new Set(calls(verb).map(({ body }) => body.secret.userData.toString()))], [filled], verb);
  }
  t.same(world.get(Secrets, 'cloud').data, stored);
  const told = JSON.stringify([world.sent({ kind: 'Machine' }), world.events(), world.logs, world.history(key)]);
  t.match(told, 'cannot parse');
  t.notMatch(told, data['token-secret']);
  t.notMatch(told, btoa(filled));
});

t.test('user data without the placeholder gets no token', async (t) => {
  const { world } = await running({ secret: { data: secretData({ userData: 'boot' }) } });
  t.same(world.sent({ verb: 'create', kind: 'Secret' }), []);
});

t.test('a shared token goes with its last holder', async (t) => {
  const { world, tokens, untilPhase } = await scene({ knobs: { neverJoin: true } });
  await untilPhase('Pending');
  const secret = tokens()[0].data['token-secret'];
  await world.run({ minutes: 10 });
  world.add(aMachine('bar-machine'));
  await world.run({ seconds: 1 });
  t.equal(tokens()[0].data['token-secret'], secret);
  t.equal(decode(tokens()[0].data.expiration), formatTime(start + 30 * minute), 'it lasts for the later machine');

  world.kubelets.register(world.cloud.vms[0]);
  await untilPhase('Running');
  t.equal(tokens()[0].data['token-secret'], secret);
  world.delete(Machines, 'bar-machine');
  await world.run({ seconds: 1 });
  t.same(tokens(), []);
});

t.test('a shared token that may not be updated is used as it is, and outlives the first to join', async (t) => {
  const { world, tokens, untilPhase } = await scene({ knobs: { neverJoin: true } });
  world.fail({ verb: 'update', namespace: 'kube-system' }, { status: 403, times: Infinity });
  await untilPhase('Pending');
  const issued = tokens();
  world.add(aMachine('bar-machine'));
  await world.until(() => world.cloud.vms.length === 2, { seconds: 1 });
  world.kubelets.register(world.cloud.vms[0]);
  await untilPhase('Running');
  t.same(tokens(), issued);
});

t.test('forty machines that come for one token at once all get the same, and it goes with the last', async (t) => {
  const { world, tokens, calls } = await scene({ machine: false, workers: 20, knobs: { joinDelay: '30s' } });
  world.wire.latency = () => Math.floor(world.random.fraction() * 20);
  world.add(Array.from({ length: 40 }, (_, index) => aMachine(`worker-${index + 10}`)));
  await world.until(() => world.machines().every((machine) => phaseOf(machine) === 'Running'), { seconds: 45 });
  t.equal(new Set(calls('create').map(({ body }) => String(body.secret.userData).split(' ')[2])).size, 1);
  t.same(tokens(), []);
});

t.test('an expired token is replaced, and one that cannot be deleted does not hold up joining', async (t) => {
  const { world, tokens, untilPhase } = await scene();
  const data = secretData({ 'token-secret': 'aaaaaaaaaaaaaaaa', expiration: formatTime(start - hour) });
  world.add(aSecret('bootstrap-token-636869', { metadata: { namespace: 'kube-system' }, data }));
  world.fail({ verb: 'delete', kind: 'Secret' }, { times: Infinity });
  await untilPhase('Running', { seconds: 1 });
  t.not(tokens()[0].data['token-secret'], data['token-secret']);
  t.equal(decode(tokens()[0].data.expiration), formatTime(start + 20 * minute));
});

t.test('credentials overlay the Secret, and a Secret of another namespace adds nothing', async (t) => {
  const credentials = { data: secretData({ userData: 'from credentials', key: 'k' }) };
  for (const [namespace, expected] of [
    ['default', { userData: 'from credentials', key: 'k', region: 'r' }],
    ['other', { userData: 'plain', region: 'r' }],
  ]) {
    const { world, calls, untilPhase } = await scene({
      secret: { data: secretData({ userData: 'plain', region: 'r' }) },
      machineClass: { credentialsSecretRef: { name: 'credentials', namespace } },
    });
    world.add(
      ['default', 'other'].map((namespace) => aSecret('credentials', { metadata: { namespace }, ...credentials })),
    );
    await untilPhase('Running');
    const sent = Object.entries(calls('create')[0].body.secret).map(([field, value]) => [field, String(value)]);
    t.same(Object.fromEntries(sent), expected);
  }
});

t.test('an obstacle leaves the machine untouched, is named in one Event, and ends when it is mended', async (t) => {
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
});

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

t.test('a recorded VM is trusted when the cloud does not show it', async (t) => {
  const { calls, untilPhase } = await scene({
    machine: { metadata: { labels: { node: 'n' } }, spec: { providerID: 'x/y' } },
  });
  await untilPhase('Pending');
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

t.test('initialize is repeated until it succeeds, and only then may the machine run', async (t) => {
  for (const status of ['OK', 'Unimplemented', 'NotFound']) {
    const { world, calls, operation, untilPhase, phase } = await scene({ knobs: { needsInitialize: true } });
    world.cloud.always('status', status);
    world.cloud.script('initialize', 'Internal', 'Internal');
    await world.run({ seconds: 6.5 });
    t.equal(phase(), 'CrashLoopBackOff', `with status ${status}, although its Node is ready`);
    t.match(
      operation().description,
      /^Provider error: machine codes error: code = \[Internal\].*\. Initialize VM Instance$/,
    );
    await untilPhase('Running');
    t.same([calls('create').length, calls('initialize').length], [1, 3]);
  }
});

t.test('each error of a creation call has its retry delay and reaches the status', async (t) => {
  const [short, medium, long, quota] = [5 * second, 3 * minute, 10 * minute, 7 * minute];
  const uncoded = new TypeError('x is not a function');
  for (const [error, delays] of [
    ['NotFound', { create: medium, initialize: short }],
    ['Unimplemented', { create: medium }],
    ['Uninitialized', { create: medium, initialize: short }],
    ...['Unknown', 'DeadlineExceeded', 'Aborted', 'Unavailable'].map((code) => [
      code,
      { status: short, create: short, initialize: short },
    ]),
    ['ResourceExhausted', { status: quota, create: quota, initialize: short }],
    ['PermissionDenied', { status: medium, create: medium, initialize: short }],
    [uncoded, { status: medium, create: medium, initialize: long }],
  ]) {
    for (const [call, retryMs] of Object.entries(delays)) {
      const { world, machine } = await scene({ workers: 0, settings: { resourceExhaustedRetry: quota } });
      world.cloud.script(call, error);
      const errorCode = error === uncoded ? 'Unknown' : error;
      t.match(
        { outcome: await world.pass(key), status: machine().status },
        {
          outcome: { kind: 'failed', retryMs },
          status: {
            currentStatus: { phase: 'CrashLoopBackOff' },
            lastOperation: {
              type: 'Create',
              state: 'Failed',
              errorCode,
              description: `code = [${errorCode}] message = [`,
            },
          },
        },
        `${error} from ${call}`,
      );
    }
  }
});

t.test('a repeated failure is written once in half an hour, unless the known state changes', async (t) => {
  const { world, machine, operation } = await scene({ settings: { machineCreationTimeout: 2 * hour } });
  let request = 0;
  let lastKnownState = 'disk made';
  world.cloud.always('status', () => {
    throw new DriverError('Unavailable', `try later (request ${request++})`, { lastKnownState });
  });
  const statusWrites = async (span) =>
    (await world.run(span)).writes.filter(({ verb }) => verb === 'updateStatus').length;
  t.equal(await statusWrites({ minutes: 29 }), 1);
  t.match(operation().description, /^Cloud provider message - machine codes error: /);
  t.equal(await statusWrites({ minutes: 3 }), 1);
  lastKnownState = 'nic made';
  t.equal(await statusWrites({ minutes: 3 }), 1);
  lastKnownState = undefined;
  t.equal(await statusWrites({ minutes: 3 }), 0);
  t.equal(machine().status.lastKnownState, 'nic made');

  world.cloud.always('status', 'OK');
  world.cloud.script('create', async (_, usual) => ({ ...(await usual()), lastKnownState: 'all made' }));
  await world.run({ minutes: 2 });
  t.match(machine().status, { lastKnownState: 'all made', currentStatus: { phase: 'Running' } });
  t.notOk(operation().errorCode);
});

t.test(
  'a machine whose creation keeps failing fails at its deadline, keeps the code, and gets no more calls',
  async (t) => {
    const { world, operation, untilPhase } = await scene({
      knobs: { createError: 'ResourceExhausted' },
      machine: {
        metadata: { annotations: { [Annotation.effectiveCreationTimeout]: '15m' } },
        spec: { creationTimeout: '1m' },
      },
    });
    await untilPhase('Failed');
    t.ok(Math.abs(world.now() - start - 15 * minute) < second);
    t.match(operation(), {
      type: 'Create',
      state: 'Failed',
      errorCode: 'ResourceExhausted',
      description: /15m0s.*createError/,
    });
    const { requests } = await world.run({ hours: 13 });
    t.same(
      requests.filter((request) => request.key === key && request.system === 'cloud'),
      [],
    );
    t.equal(world.machines().length, 1, 'without an owner it stays');
  },
);

t.test('an overdue machine is not failed if its VM and Node came up while no worker ran', async (t) => {
  const { world, phase } = await scene();
  world.crash({ system: 'cloud', verb: 'create' });
  await world.until(() => world.cloud.vms.length === 1);
  world.pool.size = 0;
  await world.run({ hours: 1 });
  world.pool.size = 8;
  await world.run({ seconds: 1 });
  t.equal(phase(), 'Running');
});

t.test('wherever a worker dies or a reply is lost, the machine ends with exactly one VM', async (t) => {
  for (const idempotent of [true, false]) {
    const knobs = { idempotent, createDelay: '10s', readLag: '20s', needsInitialize: true, nodeNamePrefix: 'ip-' };
    const effects = (await running({ knobs })).world.sent(isEffect).length;
    for (let effect = 1; effect <= effects; effect++) {
      for (const fault of ['crash before', 'crash after', 'crash and flush', 'lost reply']) {
        const { world, untilPhase, tokens } = await scene({ knobs });
        const match = nth(effect, isEffect);
        const trap =
          fault === 'lost reply'
            ? world.fail(match, { when: 'after', status: 0 })
            : world.crash(match, fault === 'crash before' ? 'before' : 'after');
        await world.until(() => trap.hits);
        if (fault === 'crash and flush') world.flushRedis();
        await untilPhase('Running', { minutes: 3 });
        const state = [world.cloud.vms.map((vm) => vm.initialized), tokens()];
        t.same(state, [[true], []], `${fault}, effect ${effect}, idempotent ${idempotent}`);
      }
    }
  }
});

t.test('the idempotency token changes only after a call that is known to have failed', async (t) => {
  const { world, machine, calls, untilPhase } = await scene({ knobs: { callSlack: '30s' } });
  const refusal = new DriverError('Unavailable', 'no connection', { inDoubt: false });
  world.cloud.script('create', refusal, 'Unavailable', refusal, new Deferred('slow down', second));
  await untilPhase('Running');
  const { uid } = machine().metadata;
  t.same(
    calls('create').map(({ body }) => body.token),
    [1, 2, 2, 2, 2].map((attempt) => `${uid}-${attempt}`),
  );
});

t.test('a rate limit is a wait, and no failure', async (t) => {
  const { world, machine, untilPhase } = await scene({ knobs: { idempotent: false, callSlack: '1h' } });
  world.cloud.script('create', new Deferred('RunInstances is rate limited', 3 * second));
  await world.run({ seconds: 2 });
  t.match(world.entry(key), { state: 'waiting', reason: 'rate-limit' });
  t.same([machine().status, world.events()], [undefined, []]);
  await untilPhase('Running', { seconds: 2 });
});

t.test('no create starts that could outlast the host', async (t) => {
  const { world, calls } = await scene({ workers: 0, knobs: { callSlack: '30s' } });
  world.pool.deadline = () => world.now() + 29 * second;
  t.match(await world.pass(key), { kind: 'waiting', reason: 'next-run' });
  t.equal(calls('create').length, 0);
  world.pool.deadline = () => world.now() + 31 * second;
  await world.pass(key);
  t.equal(calls('create').length, 1);
});

t.test('a conflict on recording the VM costs no second create', async (t) => {
  const { world, calls, machine, untilPhase } = await scene({ knobs: { idempotent: false, readLag: '1h' } });
  world.after({ verb: 'create', kind: 'VM' }, () => world.edit(Machines, name, { metadata: { labels: { a: 'b' } } }));
  await untilPhase('Running', { seconds: 1 });
  t.equal(calls('create').length, 1);
  t.same(machine().metadata.labels, { a: 'b', node: name });
});

t.test(
  'a driver that throws or returns nonsense costs that machine a retry, with the cause in its status',
  async (t) => {
    const throwing = (value) => () => Promise.reject(value);
    for (const [answer, cause] of [
      [throwing(new TypeError('x is not a function')), 'x is not a function'],
      [throwing({}), 'failed without a message'],
      [throwing(new DriverError('Bogus', 'odd')), 'code = [Unknown] message = [odd]'],
      [() => null, 'not an object'],
      [() => ({ providerID: '', nodeName: 'n' }), 'providerID is missing'],
      [() => ({ providerID: 'p', nodeName: '' }), 'node name'],
      [() => ({ providerID: 'p', nodeName: 'not/a name' }), 'node name'],
      [() => ({ providerID: 'p', nodeName: 'n', addresses: [1] }), 'addresses'],
    ]) {
      const { world, machine, operation, untilPhase } = await scene();
      world.cloud.script('create', answer);
      await untilPhase('CrashLoopBackOff');
      t.match(operation().description, cause);
      t.notOk(machine().spec.providerID);
      world.add(aMachine('other'));
      await world.run({ seconds: 1 });
      t.equal(phaseOf(world.get(Machines, 'other')), 'Running');
      await untilPhase('Running', { minutes: 4 });
    }
  },
);

t.test('a new VM is given up if its Node is that of another VM, which is never touched', async (t) => {
  const older = { metadata: { creationTimestamp: formatTime(start - hour) } };
  for (const overrides of [{ spec: { providerID: 'virtual:///elsewhere/other' } }, older]) {
    for (const deletion of ['OK', 'Internal']) {
      const { world, machine, operation, untilPhase, untilGone, leftovers, calls } = await scene({
        knobs: { nodeNamePrefix: 'ip-', neverJoin: true },
        settings: { machineCreationTimeout: 2 * hour },
      });
      world.add(aNode(`ip-${name}`, overrides));
      world.cloud.script('delete', deletion);
      await untilPhase('Failed');
      await world.run({ seconds: 10 });
      t.equal(operation().description, 'VM using old node obj');
      t.same([machine().spec.providerID, machine().metadata.labels], [undefined, undefined]);
      t.equal(world.cloud.liveVms.length, deletion === 'OK' ? 0 : 1);
      world.delete(Machines, name);
      await untilGone({ seconds: 1 });
      t.same(leftovers(), [`Node ip-${name}`]);
      t.same([calls('create').length, world.sent({ kind: 'Node', isWrite: true })], [1, []]);
    }
  }
});

t.test('a Node that registers before create returns is not taken for stale', async (t) => {
  const { world, untilPhase } = await scene({
    knobs: { nodeNamePrefix: 'ip-', showEarly: true, createDelay: '5s', neverJoin: true },
  });
  await world.until(() => world.cloud.vms.length);
  const instance = world.cloud.vms[0].providerID.split('/').at(-1);
  world.add(aNode(`ip-${name}`, { spec: { providerID: `virtual:///zone-a/${instance}` } }));
  await untilPhase('Running', { seconds: 6 });
  t.equal(world.cloud.liveVms.length, 1);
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
