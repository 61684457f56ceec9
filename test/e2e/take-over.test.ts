/** Taking over what upstream left, on upstream's own CRDs, and accepting the manifests that people write for it. */
import t from 'tap';
import {
  Deployments,
  Events,
  MachineDeployments,
  MachineSets,
  Machines,
  Namespaces,
  Nodes,
} from '../../kube/kinds/resources.ts';
import { Annotation } from '../../kube/kinds/wire-keys.ts';
import { keyOf } from '../../kube/rules/key.ts';
import { conditionOf } from '../../kube/rules/node-conditions.ts';
import { openBackend } from '../../queue/redis/backend.ts';
import { parseRedisUrl } from '../../queue/redis/url.ts';
import { anUpstreamDeployment, aPlaceholder, merged } from '../support/builders.ts';
import { readManifests, renewLease, resourceOf, restoreDump, upstreamClusters } from '../support/dumps.ts';
import { startSandbox } from '../support/sandbox.ts';
import { until } from '../support/until.ts';
import { upstreamCrds, withoutUpstreamData } from '../support/upstream.ts';

// Without admission, so that invalid objects get stored, as they would have been under upstream.
const sandbox = await startSandbox(t, {
  workers: 2,
  crds: upstreamCrds,
  events: 'watch',
  flags: ['--take-over-delay=2s', '--poll-period=3s'],
});
const { kube, cloud } = sandbox;
const backend = openBackend({ address: parseRedisUrl(sandbox.redisUrl) }, console);
t.teardown(() => backend.close());
t.jobs = 8;

const nameOf = (object) => object.metadata.name;
const writes = () => sandbox.audit().filter(({ verb }) => !['get', 'list', 'watch'].includes(verb));

/** Upstream is still at work in the namespace. */
async function restore(namespace, objects) {
  // As a shoot's, it is not ours even in the moment before it has the Deployment.
  await kube.create(Namespaces, { metadata: { name: namespace, labels: { 'gardener.cloud/role': 'shoot' } } });
  await kube.create(Deployments, anUpstreamDeployment({ metadata: { namespace } }));
  await renewLease(kube, namespace, Date.now() + 3_600_000);
  await restoreDump(kube, objects);
  for (const { kind, metadata, spec } of objects) {
    if (kind === 'Machine') await cloud.addVm({ providerID: spec.providerID, namespace, machine: metadata.name });
  }
  await until(
    'the workers have met upstream',
    () => lastReasons(namespace),
    (reasons) => reasons === 'upstream',
  );
}

async function takeOver(namespace) {
  const { metadata, spec } = aPlaceholder({ metadata: { namespace } });
  await kube.patch(Deployments, metadata, { spec });
  await renewLease(kube, namespace, Date.now());
}

/** Why the last passes over the namespace's deployment and sets ended as they did. */
async function lastReasons(namespace) {
  const owners = await Promise.all([MachineDeployments, MachineSets].map((each) => kube.list(each, { namespace })));
  const entries = await backend.entries.getMany(owners.flat().map(keyOf));
  return [...new Set(entries.map((entry) => entry.reason ?? entry.state))].join();
}

const writesIn = (namespace) =>
  writes()
    .filter(({ objectRef }) => objectRef.namespace === namespace || objectRef.name?.startsWith(namespace))
    .map(({ verb, objectRef }) => `${verb} ${objectRef.resource} ${objectRef.name}`);

async function plan(namespace, ...flags) {
  const { code, stdout, stderr } = await sandbox.millwright(['plan', '-n', namespace, ...flags]);
  if (code !== 0) throw new Error(stdout + stderr);
  return stdout;
}

for (const { source, skip, objectsOf } of upstreamClusters) {
  t.test(`a settled ${source} is taken over without a machine or a set being touched`, { skip }, async (t) => {
    const namespace = `settled-${source}`;
    await restore(namespace, objectsOf('settled', namespace, namespace));
    const text = await plan(namespace);
    t.match(text, /^Plan: 0 to create, 0 to delete, \d+ to change\.$/m);
    t.match(text, "The Deployment machine-controller-manager is upstream's");
    t.notMatch(text, 'Put right');
    t.same(writesIn(namespace), [], 'neither the plan nor a worker has written while upstream was at work');

    const objects = () =>
      Promise.all([MachineDeployments, MachineSets, Machines].map((each) => kube.list(each, { namespace })));
    const before = await objects();
    await takeOver(namespace);
    const replan = async () => JSON.parse(await plan(namespace, '-o', 'json'));
    await until(
      'all that was planned is done',
      replan,
      ({ steps, states }) => steps.length === 0 && states[0].state === 'active',
      { every: 1000 },
    );
    await until(
      'each has had its pass',
      () => lastReasons(namespace),
      (reasons) => reasons === 'settled',
    );
    t.same(await objects(), before);
    t.same(
      (await cloud.vms(namespace)).map(({ deletedAt }) => deletedAt),
      [undefined, undefined, undefined],
    );
  });

  t.test(
    `the half-deleted machine of a ${source} is finished, and the rollout goes on with the same sets`,
    { skip },
    async (t) => {
      const namespace = `midflight-${source}`;
      const objects = objectsOf('midflight', namespace, namespace);
      const leaving = nameOf(objects.find(({ metadata }) => metadata.deletionTimestamp));
      const newSet = nameOf(objects.findLast(({ kind }) => kind === 'MachineSet'));
      await restore(namespace, objects);
      const { steps } = JSON.parse(await plan(namespace, '-o', 'json'));
      const planned = (action) =>
        steps.filter((step) => step.action === action).map(({ kind, name }) => `${kind} ${name}`);
      t.same(
        planned('delete'),
        ['Machine', 'VM', 'Node'].map((kind) => `${kind} ${leaving}`),
      );
      t.match(planned('create').join(), new RegExp(`^Machine ${newSet}-\\w{5}$`));
      t.same(writesIn(namespace), []);

      const identities = async () =>
        (await kube.list(MachineSets, { namespace })).map(({ metadata }) => [
          metadata.uid,
          metadata.labels,
          metadata.annotations[Annotation.revision],
        ]);
      const before = await identities();
      await takeOver(namespace);
      const progress = async () =>
        conditionOf(await kube.get(MachineDeployments, { namespace, name: namespace }), 'Progressing');
      await until('the rollout is complete', progress, ({ reason }) => reason === 'NewMachineSetAvailable');

      t.same(await identities(), before);
      t.match(
        (await cloud.liveVms(namespace)).map(({ machine }) => machine).join(),
        new RegExp(`^(${newSet}-\\w{5},?){3}$`),
      );
      t.equal((await cloud.vms(namespace)).length, 6);
      t.notOk(await kube.get(Nodes, { name: leaving }));
    },
  );
}

t.test(
  "the sets, deployments and machines of other projects' examples are accepted",
  { skip: withoutUpstreamData },
  async (t) => {
    const examples = readManifests().filter(({ object }) => object.kind !== 'MachineClass');
    t.ok(examples.length >= 10);
    const check = async ({ file, object }) => {
      const namespace = file.replace('.yaml', '');
      await kube.create(Namespaces, { metadata: { name: namespace } });
      const filledIn = JSON.parse(JSON.stringify(object).replaceAll(/<[^>]*>/g, 'filled-in'));
      await kube.create(resourceOf(object), merged(filledIn, { metadata: { namespace } }));
      // No class is there, so that no cloud is called: each machine gets as far as asking for it.
      const expected = object.kind === 'Machine' ? 1 : object.spec.replicas;
      const reasons = async () => (await kube.list(Events, { namespace })).map(({ reason }) => reason);
      const seen = await until(
        `${file} has its machines`,
        reasons,
        (all) => all.filter((reason) => reason === 'MachineClassMissing').length === expected,
      );
      t.notOk(seen.includes('ValidationFailed'), file);
    };
    await Promise.all(examples.map(check));
  },
);

t.test('invalid objects are reported by field, affect no other, and can be deleted', async (t) => {
  const ns = await sandbox.namespace();
  await ns.createMachine('ownerless');
  await ns.createDeployment('sound');
  await ns.createDeployment('broken-later');
  await ns.untilRunning(3);

  await ns.edit(MachineDeployments, 'broken-later', { spec: { selector: undefined, replicas: 5 } });
  await ns.createSet('greedy', { spec: { selector: { matchLabels: undefined }, replicas: 0 } });
  await ns.createDeployment('no-strategy', { spec: { strategy: undefined } });
  await ns.createDeployment('bad-surge', { spec: { strategy: { rollingUpdate: { maxSurge: '3' } } } });
  await ns.createDeployment('bad-duration', { spec: { template: { spec: { drainTimeout: '2d' } } } });
  await ns.createMachine('bad-machine', { spec: { healthTimeout: 'soon' } });
  const fields = {
    'bad-machine': 'spec.healthTimeout',
    'bad-duration': 'spec.template.spec.drainTimeout',
    'bad-surge': 'spec.strategy.rollingUpdate.maxSurge',
    'broken-later': 'spec.selector',
    greedy: 'spec.selector',
    'no-strategy': 'spec.strategy.type',
  };
  const warnings = async () => (await ns.events()).filter(({ reason }) => reason === 'ValidationFailed');
  const reported = await until('each is reported', warnings, (events) => events.length === 6);
  t.same(
    Object.fromEntries(
      reported.map(({ involvedObject, message }) => [involvedObject.name, message.match(/spec[\w.]+/)[0]]),
    ),
    fields,
  );

  for (const name of Object.keys(fields)) {
    const resource = { greedy: MachineSets, 'bad-machine': Machines }[name] ?? MachineDeployments;
    await ns.delete(resource, name);
    await ns.untilGone(resource, name);
  }
  await ns.scale('sound', 2);
  t.match((await ns.untilRunning(3)).map(nameOf), ['ownerless', /^sound-/, /^sound-/]);
  t.equal((await ns.vms()).length, 4);
});
