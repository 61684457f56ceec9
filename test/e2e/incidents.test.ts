/**
 * What has hurt the operators of similar controllers, as far as it takes real processes to show. The cases that need
 * an exact order of events are in `test/simulation/incidents.test.ts`.
 */
import t from 'tap';
import { MachineDeployments } from '../../kube/kinds/resources.ts';
import { OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { startSandbox } from '../support/sandbox.ts';
import { until } from '../support/until.ts';

const sandbox = await startSandbox(t, { workers: 0, flags: ['--poll-period=2s'] });
const sorted = (objects, read) => objects.map(read).sort();

await t.test('a worker that dies, or freezes past its lease, during a slow create costs no second VM', async (t) => {
  const clouds = await Promise.all(
    [true, false].map((idempotent) =>
      sandbox.namespace({ providerSpec: { idempotent, createDelay: '4s', readLag: '4s' } }),
    ),
  );
  const untilAccepted = async (ns, pool, calls) => {
    await ns.createDeployment(`${pool}-${ns.name}`, { spec: { replicas: 5 } });
    // Retries for an earlier pool count as calls too, so each of this pool's machines must have begun its own.
    const hasBegun = ({ metadata }) =>
      metadata.name.startsWith(pool) && metadata.annotations?.[OwnAnnotation.createAttempt];
    await until(`${pool} has begun five create calls`, ns.machines, (all) => all.filter(hasBegun).length === 5);
    await until(
      `the cloud has accepted ${calls} create calls`,
      () => sandbox.cloud.call('GET', `/calls/${ns.name}`),
      ({ create }) => create >= calls,
    );
  };

  // Each victim is the only worker at the time, so the calls are its own.
  const dying = await sandbox.startWorker();
  await Promise.all(clouds.map((ns) => untilAccepted(ns, 'orphaned', 5)));
  await dying.kill();
  const freezing = await sandbox.startWorker();
  await Promise.all(clouds.map((ns) => untilAccepted(ns, 'frozen', 10)));
  process.kill(freezing.pid, 'SIGSTOP');
  const answered = (await Promise.all(clouds.map((ns) => ns.machines()))).flat().filter(({ spec }) => spec.providerID);
  t.ok(answered.length < 20, 'calls were cut off');

  await Promise.all([1, 2, 3].map(() => sandbox.startWorker()));
  await Promise.all(clouds.map((ns) => ns.untilRunning(10)));
  const linesBefore = sandbox.logs(freezing.name).length;
  process.kill(freezing.pid, 'SIGCONT');
  // It learns that its lock is gone, unless it first gives up on the Redis connection that was silent for so long.
  const endsPass = ({ msg, key }) => /^(lost the lock|pass failed)/.test(msg) && key.startsWith('Machine/');
  await until('the thawed worker has carried on', () => sandbox.logs(freezing.name).slice(linesBefore).some(endsPass));

  for (const ns of clouds) {
    t.same(
      sorted(await ns.vms(), (vm) => [vm.providerID, vm.deletedAt]),
      sorted(await ns.untilRunning(10), ({ spec }) => [spec.providerID, undefined]),
    );
  }
});

await t.test('replicas that go from 3 to 131 in quick steps on four workers make exactly 131 Machines', async (t) => {
  const ns = await sandbox.namespace();
  await ns.createDeployment('rising', { spec: { replicas: 3 } });
  await ns.untilRunning(3);
  for (let replicas = 7; replicas <= 131; replicas += 4) await ns.scale('rising', replicas);
  await ns.untilRunning(131, { every: 500 });

  const isCreation = ({ verb, objectRef, responseStatus }) =>
    verb === 'create' &&
    objectRef.resource === 'machines' &&
    objectRef.namespace === ns.name &&
    responseStatus.code === 201;
  t.equal(sandbox.audit().filter(isCreation).length, 131);
  t.equal((await ns.vms()).length, 131);
});

await t.test('with the webhooks down, scaling, repair and deletion all finish', async (t) => {
  await sandbox.kill('serve');
  const ns = await sandbox.namespace();
  await ns.createDeployment('unheard', { spec: { replicas: 4, template: { spec: { healthTimeout: '1s' } } } });
  await ns.untilRunning(4);
  await ns.scale('unheard', 2);
  const [sick] = await ns.untilRunning(2);

  await sandbox.cloud.setNodeReady(sick.metadata.labels.node, false);
  await until('a replacement is made', async () => (await ns.vms()).length > 4);
  t.notOk((await ns.untilRunning(2)).some(({ metadata }) => metadata.name === sick.metadata.name));

  await ns.delete(MachineDeployments, 'unheard');
  await ns.untilGone(MachineDeployments, 'unheard');
  t.same([await ns.sets(), await ns.leftovers(), (await ns.vms()).length], [[], [], 5]);
});
