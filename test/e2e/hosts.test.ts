/** Processes whose clock is wrong, and the three roles in one process. */
import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { Leases } from '../../kube/kinds/resources.ts';
import { Jobs } from '../../queue/redis/jobs.ts';
import { Pool } from '../../queue/redis/pool.ts';
import { jsonLines, workspace } from '../support/processes.ts';
import { startSandbox } from '../support/sandbox.ts';
import { until } from '../support/until.ts';

const sandbox = await startSandbox(t, { workers: 0, events: 'none', flags: ['--poll-period=1h'] });
const asAdministrator = [`--control-kubeconfig=${sandbox.kubeconfig}`, `--target-kubeconfig=${sandbox.kubeconfig}`];

function skewedBy(ms) {
  const script = `const {now} = Date; Date.now = () => now() + ${ms};
    Object.defineProperty(performance, 'timeOrigin', {value: performance.timeOrigin + ${ms}});`;
  return { NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(script)}` };
}

async function start(t, ...args) {
  const child = await sandbox.start(...args);
  t.teardown(() => child.kill('SIGTERM'));
  return child;
}

for (const minutes of [25, -25]) {
  await t.test(`a worker whose clock is off by ${minutes} minutes keeps the API server's time`, async (t) => {
    const [ns, taken] = [await sandbox.namespace({ providerSpec: { joinDelay: '2s' } }), await sandbox.namespace()];
    const spec = { holderIdentity: 'upstream', renewTime: new Date().toISOString().replace('Z', '000Z') };
    await sandbox.kube.create(Leases, { metadata: { namespace: taken.name, name: 'machine-controller' }, spec });
    for (const each of [ns, taken]) await each.createMachine(each.name);
    await sandbox.redis.flushall();
    // Only the poll's timer can bring the news that the Node has joined.
    const flags = ['--poll-period=1s', `--namespace=${ns.name},${taken.name}`];
    const worker = await start(t, 'worker', flags, skewedBy(minutes * 60_000));

    const [machine] = await ns.untilRunning(1);
    t.ok(Math.abs(Date.parse(machine.status.lastOperation.lastUpdateTime) - Date.now()) < 5 * 60_000);
    t.same([(await ns.vms()).length, (await taken.vms()).length], [1, 0]);
    const [{ clockSkewMs, passes, startedAt }] = await new Pool(sandbox.redis).workers();
    t.equal(Math.round(clockSkewMs / 60_000), minutes);
    t.ok(passes < 30 + (Date.now() - startedAt) / 100, `no timer fires early, over and over: ${passes} passes`);
    t.match(
      jsonLines(worker.logFile).filter(({ skewSeconds }) => skewSeconds),
      { length: 1, 0: { level: 'warn' } },
    );
  });
}

await t.test("a serve whose clock is off takes the workers' time for its timers", async (t) => {
  const { url } = await start(t, 'serve', [], skewedBy(25 * 60_000));
  const object = { metadata: { name: 'late', namespace: 'default', uid: 'u' } };
  const request = { uid: 'u', operation: 'DELETE', namespace: 'default', resource: { resource: 'machinedeployments' } };
  await fetch(`${url}/admission`, {
    method: 'POST',
    headers: { authorization: `Bearer ${sandbox.token}`, 'content-type': 'application/json' },
    body: JSON.stringify({ request: { ...request, oldObject: object } }),
  });
  const timers = new Jobs(sandbox.redis).timers;
  const jobs = (await timers.getDelayed()).filter(({ data }) => data.key.endsWith('/late'));
  t.ok(jobs.length > 0 && jobs.every(({ timestamp }) => Math.abs(timestamp - Date.now()) < 60_000));
});

await t.test('a bounded run that could not start is tried afresh by the next', async (t) => {
  const kubeconfig = join(workspace(t).dir, 'kubeconfig');
  const { url } = await start(t, 'serve', [`--control-kubeconfig=${kubeconfig}`, '--namespace=default']);
  const init = { method: 'POST', headers: { authorization: `Bearer ${sandbox.token}` } };
  const run = async () => (await fetch(`${url}/reconcile?seconds=1`, init)).status;
  t.equal(await run(), 500);
  copyFileSync(sandbox.kubeconfig, kubeconfig);
  t.equal(await run(), 200);
});

await t.test('run does the main job from its own watches, and stops cleanly', async (t) => {
  const all = await start(t, 'run', asAdministrator);
  const ns = await sandbox.namespace();
  await ns.createDeployment('all-in-one', { spec: { replicas: 2 } });
  await ns.untilRunning(2);
  await ns.scale('all-in-one', 0);
  await ns.untilNothingLeft();
  await all.kill('SIGTERM');
  await until(
    'it has left the pool',
    () => new Pool(sandbox.redis).workers(),
    ({ length }) => length === 0,
  );
  t.same(
    jsonLines(all.logFile).filter(({ level }) => level === 'error'),
    [],
  );
});
