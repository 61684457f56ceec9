/** Budgets, windows, halts, hooks and the machine cap on a real API server, with three workers. */
import { join } from 'node:path';
import t from 'tap';
import { MachineDeployments, MachineDisruptionBudgets, Machines } from '../../kube/kinds/resources.ts';
import { OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { rolloutStatusOf } from '../../kube/rules/rollout-status.ts';
import { aDisruptionBudget } from '../support/disruption-budgets.ts';
import { handleOn } from '../support/namespace.ts';
import { repository } from '../support/processes.ts';
import { startSandbox } from '../support/sandbox.ts';
import { until } from '../support/until.ts';

const sandbox = await startSandbox(t, { workers: 3, examples: true, flags: ['--failed-join-replacement-hold=0'] });
t.jobs = 6;
const flows = [];
const flow = (name, test) => flows.push(t.test(name, test));

const nameOf = (object) => object.metadata.name;
const timeOf = (text) => new Date(text).getTime();
const editTemplate = (ns, name, template) => ns.edit(MachineDeployments, name, { spec: { template } });
const untilStatus = (ns, name, status, revision) =>
  until(
    `${ns.name}/${name} is ${status}`,
    () => ns.get(MachineDeployments, name),
    (each) => rolloutStatusOf(each, revision) === status,
  );

flow("the example's three zones roll one after another", async (t) => {
  const ns = handleOn(sandbox, 'default');
  const zones = ['shop-a', 'shop-b', 'shop-c'];
  const allComplete = () => Promise.all(zones.map((zone) => untilStatus(ns, zone, 'complete')));
  t.has(await sandbox.kubectl(['apply', '-f', join(repository, 'examples/disruption')]), { code: 0 });
  await allComplete();
  await Promise.all(zones.map((zone) => editTemplate(ns, zone, { metadata: { labels: { image: 'v2' } } })));
  await until(
    'kubectl shows a turn',
    () => sandbox.kubectl(['get', 'mdb']),
    ({ stdout }) => /^shop +1 +\d +\d +shop-\w/m.test(stdout),
    { every: 500 },
  );
  await allComplete();

  const vms = await ns.vms();
  const spans = zones.map((zone) => {
    const own = vms.filter(({ machine }) => machine.startsWith(zone));
    t.equal(own.length, 4);
    return [timeOf(own[2].createdAt), Math.max(...own.slice(0, 2).map(({ deletedAt }) => timeOf(deletedAt)))];
  });
  const times = spans.sort(([a], [b]) => a - b).flat();
  t.same(
    times,
    times.toSorted((a, b) => a - b),
    "a zone's first new VM comes after the last old one of the zone before",
  );
  t.match((await sandbox.kubectl(['get', 'machines', '-o', 'wide'])).stdout, /CLASS\n.* example-small\n/);
});

flow('a bad image halts after three machines, and is rolled back where that was asked for', async (t) => {
  for (const outcome of ['halted', 'rolled-back']) {
    t.test(outcome, async (t) => {
      const ns = await sandbox.namespace();
      await ns.createClass('bad', { providerSpec: { neverJoin: true } });
      const annotations = outcome === 'halted' ? {} : { [OwnAnnotation.onFailedRollout]: 'rollback' };
      await ns.createDeployment(outcome, { metadata: { annotations }, spec: { replicas: 2 } });
      const old = (await ns.untilRunning(2)).map(nameOf);
      await untilStatus(ns, outcome, 'complete');
      await editTemplate(ns, outcome, { spec: { class: { name: 'bad' }, creationTimeout: '3s' } });
      await untilStatus(ns, outcome, outcome, 2);
      if (outcome === 'rolled-back') await untilStatus(ns, outcome, 'complete');
      t.same((await ns.untilRunning(2)).map(nameOf), old);
      const made = sandbox
        .audit()
        .filter(
          ({ verb, objectRef }) =>
            verb === 'create' && objectRef?.resource === 'machines' && objectRef.namespace === ns.name,
        );
      t.equal(made.length, 2 + 3);
    });
  }
});

flow('admission refuses a bad budget by field, and too many replicas through scale', async (t) => {
  const ns = await sandbox.namespace();
  const windows = [{ schedule: '0 22 * * *', duration: '6h', timeZone: 'Mars/Olympus' }];
  const budget = aDisruptionBudget({ windows }, { namespace: ns.name });
  await t.rejects(sandbox.kube.create(MachineDisruptionBudgets, budget), /spec.windows\[0\].timeZone/);
  await ns.createDeployment('capped', { spec: { replicas: 0 } });
  const scaled = await sandbox.kubectl(['-n', ns.name, 'scale', 'mcd/capped', '--replicas=2147483647']);
  t.match(scaled, { code: 1, stderr: /spec.replicas.*--max-machines/ });
});

flow('with Redis emptied, a rollout still waits for its window and a hook still holds', async (t) => {
  const ns = await sandbox.namespace();
  const hook = 'pre-terminate.hook.machine.sapcloud.io/backup';
  await ns.createDeployment('nightly', { spec: { template: { metadata: { annotations: { [hook]: 'test' } } } } });
  const [old] = (await ns.untilRunning(1)).map(nameOf);
  const opensAt = Math.ceil((Date.now() + 15_000) / 60_000) * 60_000;
  const windows = [{ schedule: `${new Date(opensAt).getUTCMinutes()} * * * *`, duration: '10m' }];
  await sandbox.kube.create(MachineDisruptionBudgets, aDisruptionBudget({ windows }, { namespace: ns.name }));
  await editTemplate(ns, 'nightly', { metadata: { labels: { image: 'v2' } } });
  await until(
    'it waits',
    () => ns.get(MachineDisruptionBudgets, 'workers'),
    ({ status }) => status.waiting,
  );
  await sandbox.redis.flushall();

  const vms = await until('a new VM is made', ns.vms, (all) => all.length === 2, { timeout: 150_000 });
  const delay = timeOf(vms[1].createdAt) - opensAt;
  t.ok(delay >= 0 && delay < 30_000, `the rollout began ${delay} ms after the window opened`);
  await until(
    'the hook is named',
    () => ns.machine(old),
    ({ status }) => /backup/.test(status.lastOperation.description),
  );
  t.equal((await ns.liveVms()).length, 2);
  await ns.edit(Machines, old, { metadata: { annotations: { [hook]: undefined } } });
  await untilStatus(ns, 'nightly', 'complete');
  t.equal((await ns.liveVms()).length, 1);
});

await Promise.all(flows);
t.test('without the CRD there are no budgets, and no error', async (t) => {
  const crd = 'machinedisruptionbudgets.millwright.machine.sapcloud.io';
  t.has(await sandbox.kubectl(['delete', 'customresourcedefinition', crd]), { code: 0 });
  const ns = handleOn(sandbox, 'default');
  await editTemplate(ns, 'shop-a', { metadata: { labels: { image: 'v3' } } });
  await untilStatus(ns, 'shop-a', 'complete');
  t.notMatch(JSON.stringify(sandbox.logs()), /disruption-blocked/);
});
