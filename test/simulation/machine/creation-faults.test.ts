import t from 'tap';
import { hour, minute, second } from '../../../kube/kinds/duration.ts';
import { Machines } from '../../../kube/kinds/resources.ts';
import { formatTime } from '../../../kube/kinds/time.ts';
import { Annotation } from '../../../kube/kinds/wire-keys.ts';
import { Deferred, DriverError } from '../../../providers/errors.ts';
import { aMachine, aNode } from '../../support/builders.ts';
import { isEffect, key, name, phaseOf, running, scene, start } from './scenes.ts';

const nth = (count, match) => {
  let seen = 0;
  return (request) => match(request) && ++seen === count;
};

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

t.test(
  'a driver that throws or returns nonsense costs that machine a retry, with the cause in its status',
  async (t) => {
    const throwing = (value) => () => Promise.reject(value);
    for (const [answer, cause] of [
      [throwing(new TypeError('x is not a function')), 'x is not a function'],
      [throwing({}), 'failed without a message'],
      [throwing(new DriverError('Bogus', 'odd')), 'code = [Unknown] message = [odd]'],
      [() => null, 'it is missing or invalid'],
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

t.test('a machine that times out before it is initialized stays failed, although its Node is ready', async (t) => {
  const { world, phase, node, operation } = await scene({ knobs: { needsInitialize: true } });
  world.cloud.always('initialize', 'PermissionDenied');
  await world.run({ minutes: 25 });
  t.match(node().status.conditions, [{ type: 'Ready', status: 'True' }]);
  t.same([phase(), operation().errorCode], ['Failed', 'PermissionDenied']);
});

for (const [seconds, expected] of [
  [1, []],
  [3, ['checkStart']],
  [30, ['checkStart', 'checkDeadline']],
]) {
  t.test(`a driver can tell what it is too late for after a freeze of ${seconds} s`, async (t) => {
    const { world, untilPhase } = await scene({ knobs: { idempotent: false } });
    const refusing = [];
    world.freeze({ verb: 'create', kind: 'VM' }, { seconds }, 'before');
    const send = (request, usual) => {
      const errors = ['checkStart', 'checkDeadline'].flatMap((check) => {
        try {
          request[check]();
          return [];
        } catch (error) {
          refusing.push(check);
          return [error];
        }
      });
      return errors[0] ? Promise.reject(errors[0]) : usual();
    };
    world.cloud.always('create', send);
    await untilPhase('Running');
    await world.run({ minutes: 1 });
    t.same([refusing, world.cloud.vms.length], [expected, 1]);
  });
}
