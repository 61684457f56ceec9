/** Work that version 0.1.0 began is finished from what it left in Kubernetes and Redis. */
import { readFileSync } from 'node:fs';
import t from 'tap';
import { parse } from 'yaml';
import { MachineDeployments, Namespaces, PodDisruptionBudgets, Pods, Secrets } from '../../kube/kinds/resources.ts';
import { conditionOf } from '../../kube/rules/node-conditions.ts';
import { aSecret } from '../support/builders.ts';
import { restoreDump } from '../support/dumps.ts';
import { handleOn } from '../support/namespace.ts';
import { writeRedis } from '../support/redis-dump.ts';
import { startSandbox } from '../support/sandbox.ts';
import { until } from '../support/until.ts';

const sandbox = await startSandbox(t, { workers: 0, events: 'watch', flags: ['--poll-period=5s'] });
const { kube, cloud } = sandbox;
const nameOf = ({ metadata }) => metadata.name;

/** Moves every time in a recording to the present: as text, in milliseconds, and in BullMQ's scores of 4,096 to each. */
function asOfNow(text) {
  const { recordedAt } = parse(text);
  const shift = Math.round((Date.now() - recordedAt) / 1000) * 1000;
  const isNear = (ms) => Math.abs(ms - recordedAt) < 30 * 86_400_000;
  return text
    .replace(/\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d/g, (time) =>
      new Date(Date.parse(`${time}Z`) + shift).toISOString().slice(0, 19),
    )
    .replace(/\b\d{13,16}\b/g, (digits) => {
      const unit = [1, 4096].find((each) => isNear(digits / each));
      return unit ? Number(digits) + shift * unit : digits;
    });
}

/** Redis refers to versions of objects, and a server's versions only ever rise. */
async function outrunVersions(objects) {
  const latest = Math.max(...objects.map(({ metadata }) => Number(metadata.resourceVersion)));
  let secret = await kube.create(Secrets, aSecret('counter'));
  while (Number(secret.metadata.resourceVersion) <= latest) {
    secret = await kube.update(Secrets, { ...secret, data: { version: btoa(secret.metadata.resourceVersion) } });
  }
}

const recording = readFileSync(new URL('../fixtures/release-0.1.0.yaml', import.meta.url), 'utf8');
await outrunVersions(parse(recording).objects);
const { objects, vms, redis } = parse(asOfNow(recording));
for (const name of new Set(vms.map(({ namespace }) => namespace)))
  await kube.create(Namespaces, { metadata: { name } });
for (const { providerID, namespace, machine } of vms) await cloud.addVm({ providerID, namespace, machine });
const uids = await restoreDump(kube, objects);
await writeRedis(
  sandbox.redis,
  JSON.parse(JSON.stringify(redis).replace(/[-\da-f]{36}/g, (uid) => uids.get(uid) ?? uid)),
);

const recorded = (kind, namespace) =>
  objects.filter((each) => each.kind === kind && each.metadata.namespace === namespace);
const evictions = (namespace, code) =>
  sandbox
    .audit()
    .filter(
      ({ objectRef, responseStatus }) =>
        objectRef?.namespace === namespace && objectRef.subresource === 'eviction' && responseStatus.code === code,
    );

/** Waits until the new code has met the budget too, and then lifts it. */
async function letPodsGo(t, ns) {
  await until('an eviction is refused', () => evictions(ns.name, 429).length);
  t.same(
    (await ns.vms()).filter(({ deletedAt }) => deletedAt),
    [],
    'no VM goes while its pod is guarded',
  );
  await ns.delete(PodDisruptionBudgets, 'app');
}

t.test('its jobs, timers and pause are listed', async (t) => {
  const { jobs, notices } = JSON.parse((await sandbox.millwright(['queue', 'list', '-o', 'json'])).stdout);
  const listed = jobs.map(({ key, name }) => `${key} ${name}`);
  const stored = Object.values(redis).flatMap(({ hash }) =>
    hash?.deid ? `${JSON.parse(hash.data).key} ${hash.name}` : [],
  );
  t.match(stored.join(), /waiting MachineDeployment.*drain-blocked.*preserve-expiry/);
  t.same(
    stored.filter((job) => !listed.includes(job)),
    [],
  );
  t.match(JSON.stringify(notices), 'resume -n pause');
});

t.test('a new worker finishes it all', async (t) => {
  await sandbox.startWorker();
  t.jobs = 4;
  t.test('a rollout goes on with the same sets', async (t) => {
    const ns = handleOn(sandbox, 'rollout');
    await letPodsGo(t, ns);
    const progress = async () => conditionOf(await ns.get(MachineDeployments, 'rollout'), 'Progressing');
    await until('the rollout is complete', progress, ({ reason }) => reason === 'NewMachineSetAvailable');
    t.same(
      (await ns.untilRunning(2)).map(({ spec }) => spec.class.name),
      ['large', 'large'],
    );
    t.same((await ns.sets()).map(nameOf), recorded('MachineSet', 'rollout').map(nameOf));
    t.same([(await ns.vms()).length, (await ns.liveVms()).length, evictions('rollout', 201).length], [4, 2, 2]);
  });

  t.test('a drain still keeps to the disruption budget, and then ends', async (t) => {
    const ns = handleOn(sandbox, 'drain');
    await letPodsGo(t, ns);
    await ns.untilNothingLeft();
    t.same([await ns.list(Pods), evictions('drain', 201).length], [[], 1]);
  });

  t.test('a preserved machine is kept until its expiry, and then replaced', async (t) => {
    const ns = handleOn(sandbox, 'preservation');
    const [{ metadata, status }] = recorded('Machine', 'preservation');
    const [old] = await until('its VM is deleted', ns.vms, ([{ deletedAt }]) => deletedAt);
    t.ok(Date.parse(old.deletedAt) >= Date.parse(status.currentStatus.preserveExpiryTime));
    t.not(nameOf((await ns.untilRunning(1))[0]), metadata.name);
    t.equal((await ns.vms()).length, 2);
  });

  t.test('a job that was waiting is worked off', async (t) => {
    const ns = handleOn(sandbox, 'waiting');
    await ns.untilRunning(2);
    t.equal((await ns.vms()).length, 2);
  });
});

t.test('a pause holds until it is resumed', async (t) => {
  const ns = handleOn(sandbox, 'pause');
  t.same([(await ns.machines()).length, (await ns.sets())[0].spec.replicas], [1, 1]);
  t.match(await sandbox.millwright(['queue', 'resume', '-n', 'pause']), { code: 0 });
  await ns.untilRunning(2);
  t.same(
    sandbox.logs().filter(({ level }) => level === 'error'),
    [],
    'nothing was unreadable',
  );
});
