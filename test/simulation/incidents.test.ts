/**
 * What has hurt the operators of similar controllers, where the exact order of events or the scale is the point. The
 * cases that are about processes are in `test/e2e/incidents.test.ts`.
 */
import t from 'tap';
import { minute, second } from '../../kube/kinds/duration.ts';
import { Machines } from '../../kube/kinds/resources.ts';
import { Label } from '../../kube/kinds/wire-keys.ts';
import { phaseOf } from '../../kube/rules/machine-state.ts';
import { aMachine, aMachineClass, aMachineDeployment, aNode, aSecret } from '../support/builders.ts';
import { createWorld } from './world.ts';

const name = 'solo';
const sweep = 'OrphanVms/default/-';
const createCall = { system: 'cloud', verb: 'create' };
const isNote = ({ verb, kind, body }) =>
  verb === 'update' && kind === 'Machine' && /create-attempt/.test(JSON.stringify(body));

function worldWith(providerSpec, objects = aMachine(name), options = {}) {
  const world = createWorld(options);
  world.add(aSecret(), aMachineClass(undefined, { providerSpec }), objects);
  return world;
}

const running = (world) => world.machines().filter((machine) => phaseOf(machine) === 'Running');
const untilRunning = (world, count, within = { minutes: 5 }) =>
  world.until(() => world.machines().length === count && running(world).length === count, within);
const idsOf = (vms) => vms.map(({ providerID }) => providerID);
const leftovers = (world) => [
  ...[...world.machines(), ...world.nodes()].map(({ kind, metadata }) => `${kind} ${metadata.name}`),
  ...idsOf(world.cloud.liveVms),
];

t.test('a worker that dies in a create call which it was slow to begin costs no second VM', async (t) => {
  const delays = {
    'the API server is always slow': (world) => {
      world.wire.latency = (call) => (isNote(call) ? 4 * second : 0);
    },
    'the worker stalls within its lease': (world) => world.freeze(isNote, { seconds: 5.5 }),
  };
  for (const [cause, delay] of Object.entries(delays)) {
    const world = worldWith({ idempotent: false, createDelay: '10s', readLag: '5s', callSlack: '1s' });
    delay(world);
    world.before(createCall, ({ worker }) => world.clock.after(second, () => worker.kill()));
    await untilRunning(world, 1);
    await world.run({ minutes: 1 });
    t.equal(world.cloud.vms.length, 1, cause);
  }
});

t.test('a worker that freezes past its lease just after confirming its lock makes no create call', async (t) => {
  let thawed = false;
  // The driver is looked up between the lock's confirmation and the call.
  const tamper = (services, worker) => ({
    ...services,
    async drivers(provider) {
      if (!thawed && world.sent(isNote).some((note) => note.worker === worker) && !worker.isStopped) {
        worker.freeze(minute);
        await worker.awaitThaw();
        thawed = true;
      }
      return services.drivers(provider);
    },
  });
  const world = worldWith({ idempotent: false, callSlack: '5m' }, aMachine(name), { tamper });
  await world.until(() => thawed);
  await untilRunning(world, 1, { minutes: 10 });
  t.same(
    world.sent(createCall).map(({ sentUnderLock }) => sentUnderLock),
    [true],
  );
});

t.test("a 409 on writing the provider id, while the cloud's reads lag, leaves one VM and its id stored", async (t) => {
  for (const conflicts of [1, 20]) {
    const world = worldWith({ idempotent: false, readLag: '2m' });
    const storesId = ({ verb, kind, body }) => verb === 'update' && kind === 'Machine' && body.spec.providerID;
    const relabel = () => world.edit(Machines, name, { metadata: { labels: { edit: `${world.requests.length}` } } });
    world.before(storesId, relabel, conflicts);
    await untilRunning(world, 1, conflicts === 1 ? { seconds: 1 } : { minutes: 5 });
    t.equal(world.sent({ kind: 'Machine', verb: 'update', result: 'Conflict' }).length, conflicts);
    t.same(idsOf(world.cloud.vms), [world.get(Machines, name).spec.providerID]);
    t.ok(world.get(Machines, name).metadata.labels.edit, "the other writer's change is kept");
  }
});

t.test('a sweep that meets an empty Redis and a 503 from the API server deletes nothing', async (t) => {
  for (const refused of [{}, { kind: 'Machine' }, { kind: 'MachineSet' }, { kind: 'Node' }, { verb: 'list' }]) {
    const world = worldWith({}, aMachineDeployment('web', { spec: { replicas: 3 } }));
    await untilRunning(world, 3);
    world.flushRedis();
    const outage = world.fail({ system: 'control', ...refused }, { status: 503, times: Infinity });
    await world.pass(sweep);
    await world.run({ minutes: 30 });
    outage.remove();
    await world.run({ minutes: 20 });
    const deleted = world.sent(({ verb, kind }) => verb === 'delete' && kind !== 'Secret');
    t.same([outage.hits > 0, deleted, running(world).length], [true, [], 3], JSON.stringify(refused));
  }
});

t.test("the 403 of an API server that is starting does not cost another namespace's machine its VM", async (t) => {
  const world = worldWith({});
  await world.run({ hours: 1 });
  const { providerID } = world.cloud.plant({
    providerID: 'virtual:///untagged',
    machine: 'theirs',
    nodeName: 'theirs',
  });
  world.add(aMachine('theirs', { metadata: { namespace: 'unserved' }, spec: { providerID } }));
  const refusal = world.fail(({ key, kind, namespace }) => key === sweep && kind === 'Machine' && !namespace, {
    status: 403,
  });
  await world.pass(sweep);
  t.same([refusal.hits, world.cloud.ledger.has(providerID)], [1, true]);
});

t.test(
  'a VM that shows long before its create call answers survives the sweep, after a failed first call',
  async (t) => {
    // The second call also outlasts the creation timeout, with `Internal`, whose retry comes after three minutes.
    for (const code of ['Unavailable', 'Internal']) {
      const knobs = { createDelay: '5m', showEarly: true };
      const settings = { machineSafetyOrphanVmsPeriod: 10 * second, machineCreationTimeout: 6 * minute };
      const world = worldWith(knobs, aMachine(name), { settings });
      world.cloud.script('create', code);
      await world.until(() => world.cloud.vms.length > 0);
      t.equal(phaseOf(world.get(Machines, name)), 'CrashLoopBackOff');
      const { requests } = await world.run({ minutes: 4 });
      t.ok(
        requests.some(
          ({ key, verb, kind, body }) => key === sweep && verb === 'list' && kind === 'Machine' && !body.metadataOnly,
        ),
        'the sweep has seen the VM, and looked for its Machine',
      );
      await untilRunning(world, 1);
      t.same([world.cloud.vms.length, world.cloud.liveVms.length], [1, 1], code);
    }
  },
);

t.test('a Machine that is deleted in mid-create leaves no Node, whenever that registers', async (t) => {
  const moments = {
    'before the call answers': { showEarly: true, joinDelay: '20s' },
    'as the call answers': {},
    'while the VM is being deleted': { joinOnDelete: true },
  };
  for (const [moment, joining] of Object.entries(moments)) {
    for (const workerDies of [false, true]) {
      const world = worldWith({ createDelay: '30s', readLag: '20s', nodeNamePrefix: 'ip-', ...joining });
      world.before(createCall, ({ worker }) =>
        world.clock.after(second, () => {
          world.delete(Machines, name);
          if (workerDies) worker.kill();
        }),
      );
      let registered = false;
      world.target.watch(({ object }) => {
        registered ||= object.kind === 'Node';
      });
      await world.run({ minutes: 3 });
      t.same([registered, leftovers(world)], [true, []], `${moment}${workerDies ? ', and the worker dies' : ''}`);
    }
  }
});

t.test('a Machine that is deleted in mid-create leaves no Node, even if its VM cannot be looked up', async (t) => {
  const world = worldWith({ createDelay: '30s', loseCreateReply: true, neverJoin: true, nodeNamePrefix: 'ip-' });
  world.cloud.always('status', 'Unimplemented');
  world.before(createCall, () => world.delete(Machines, name));
  const { providerID, nodeName } = await world.until(() => world.cloud.vms[0]);
  world.add(aNode(nodeName, { metadata: { labels: { [Label.machineName]: name } }, spec: { providerID } }));
  await world.run({ minutes: 3 });
  t.same(leftovers(world), []);
});

t.test('deleting a Machine removes the side resource that its failed create left', async (t) => {
  for (const createError of ['Internal', 'Unavailable']) {
    const world = worldWith({ createError, leaveDisk: true });
    await world.until(() => phaseOf(world.get(Machines, name)) === 'CrashLoopBackOff');
    t.equal(world.cloud.disks.size, 1);
    world.delete(Machines, name);
    await world.run({ seconds: 10 });
    t.same([world.cloud.disks.size, leftovers(world)], [0, []], createError);
  }
});

t.test('a Failed machine whose first delete request gets a 500 is still deleted and replaced', async (t) => {
  for (const kind of ['Machine', 'VM', 'Node']) {
    const world = worldWith({}, aMachineDeployment('web', { spec: { replicas: 2 } }));
    await untilRunning(world, 2);
    const sick = world.machines()[0].metadata.name;
    const refusal = world.fail({ verb: 'delete', kind }, { status: 500 });
    world.setCondition(sick, 'Ready', 'False');
    await world.until(() => refusal.hits);
    // No later change may come to the rescue.
    world.dropEvents();
    await world.until(() => !world.get(Machines, sick), { seconds: 10 });
    await untilRunning(world, 2);
    t.same([world.cloud.vms.length, world.cloud.liveVms.length, world.nodes().length], [3, 2, 2], kind);
  }
});
