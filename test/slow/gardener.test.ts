/** Gardener's flows, with their steps in the order of gardenlet's own graphs. */
import { setTimeout as sleep } from 'node:timers/promises';
import t from 'tap';
import { modify } from '../../kube/client/modify.ts';
import { Extensions, ScrapeConfigs } from '../../kube/kinds/gardener.ts';
import {
  Deployments,
  MachineClasses,
  MachineDeployments,
  MachineSets,
  Machines,
  Namespaces,
  Nodes,
  Secrets,
} from '../../kube/kinds/resources.ts';
import { Finalizer, OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { isPlaceholder } from '../../kube/rules/consent.ts';
import { freePort } from '../../sandbox/ports.ts';
import { anExtension, anUpstreamDeployment, aSecret } from '../support/builders.ts';
import { gardenletFor, machineKinds } from '../support/gardener/gardenlet.ts';
import { leaseSeconds, runsUpstream, startNeighbours } from '../support/gardener/neighbours.ts';
import { hasGardenerCrds, shootAccount, startSeed } from '../support/gardener/seed.ts';
import { forbiddenRequests } from '../support/main-job.ts';
import { until } from '../support/until.ts';

const seed = await startSeed(t, { flags: [`--take-over-delay=${leaseSeconds}s`, '--poll-period=10s'] });
const { kube } = seed;
const upstream = 'machine-controller-manager';
/** The least time that gardenlet's steps in between would take, and a little more than a consent may be old. */
const otherSteps = () => sleep(2500);
t.comment(hasGardenerCrds ? "on Gardener's and upstream's CRDs" : "on our own CRDs, as Gardener's are not at hand");

/** A shoot with two machines, as upstream would have left them. */
async function aShoot(t, name, options) {
  const ns = await seed.namespace({ name });
  const gardenlet = gardenletFor(seed, name, options);
  const pool = `${name}-pool`;
  const createPool = (replicas, className = 'small') =>
    ns.createDeployment(pool, {
      spec: { replicas, template: { spec: { healthTimeout: '1s', class: { name: className } } } },
    });
  await createPool(2);
  await ns.untilRunning(2);
  await gardenlet.untilWorkersReady();
  await gardenlet.labelNamespace(false);
  await otherSteps();
  await gardenlet.deployUpstream(1);
  await modify(kube, Namespaces, await kube.get(Namespaces, { name }), ({ metadata }) => delete metadata.annotations);
  const neighbours = startNeighbours(t, seed, name);
  await until('upstream is at work', () => neighbours.isUpstreamRunning);

  const nodes = async () => {
    const names = (await ns.liveVms()).map(({ nodeName }) => nodeName);
    return (await kube.list(Nodes)).filter(({ metadata }) => names.includes(metadata.name));
  };
  const untilActive = (wanted = true) =>
    until(
      `${name} is ${wanted ? '' : 'not '}active`,
      () => kube.get(Namespaces, { name }),
      ({ metadata }) => (metadata.annotations?.[OwnAnnotation.active] !== undefined) === wanted,
    );
  async function reconcile(type, replicas, halfWay = () => {}) {
    await gardenlet.labelNamespace(true);
    await gardenlet.ask('reconcile');
    await halfWay();
    await gardenlet.untilAnswered(type);
    await gardenlet.deployUpstream(replicas);
  }
  return { ns, gardenlet, neighbours, pool, createPool, nodes, untilActive, reconcile };
}

/** Each gives how many VMs it should make and delete. */
const flows = {
  async 'opt-in'(t, { ns, gardenlet, untilActive, reconcile }, halfWay) {
    t.equal((await ns.get(Deployments, upstream)).spec.template.spec.containers.length, 2, 'upstream has its sidecar');
    await reconcile('Create', 1, halfWay);
    await untilActive();
    await gardenlet.untilWorkersReady();
    const { spec } = await ns.get(Deployments, upstream);
    t.has(spec, { replicas: 1, selector: anUpstreamDeployment().spec.selector });
    t.has(spec.template.metadata.labels, { role: upstream, 'networking.gardener.cloud/to-dns': 'allowed' });
    const { containers, volumes, serviceAccountName, automountServiceAccountToken } = spec.template.spec;
    t.same(
      [containers.map(({ name }) => name), volumes, serviceAccountName, automountServiceAccountToken],
      [['pause'], undefined, undefined, false],
      'one idle container, with no credentials',
    );
    return [0, 0];
  },

  async 'a second reconciliation'(t, { ns, gardenlet, reconcile }, halfWay) {
    const before = await ns.get(Deployments, upstream);
    await reconcile('Reconcile', 1, halfWay);
    await gardenlet.untilWorkersReady();
    t.equal((await ns.get(Deployments, upstream)).metadata.generation, before.metadata.generation);
    return [0, 0];
  },

  async 'a rollout'(_, { ns, gardenlet, pool }, halfWay) {
    await ns.createClass('next');
    await ns.edit(MachineDeployments, pool, { spec: { template: { spec: { class: { name: 'next' } } } } });
    await until('a new VM is made', async () => (await ns.vms()).length > 2);
    await halfWay();
    await gardenlet.untilWorkersReady();
    await ns.untilRunning(2);
    await gardenlet.deleteAll(MachineSets, { only: ({ spec }) => !spec.replicas });
    await ns.delete(MachineClasses, 'small');
    await ns.untilGone(MachineClasses, 'small');
    return [2, 2];
  },

  async 'hibernation and waking'(_, { ns, gardenlet, neighbours, pool, untilActive, reconcile }, halfWay) {
    await gardenlet.forceMachineDeletion();
    await ns.scale(pool, 0);
    await halfWay();
    await ns.untilNothingLeft();
    await gardenlet.scaleUpstream(0);
    neighbours.server = `https://127.0.0.1:${await freePort()}`;
    await untilActive(false);
    await reconcile('Reconcile', 0);

    neighbours.server = undefined;
    await reconcile('Reconcile', 1);
    await ns.scale(pool, 2);
    await ns.untilRunning(2);
    await gardenlet.untilWorkersReady();
    return [2, 2];
  },

  async 'a meltdown'(t, { ns, gardenlet, nodes, untilActive }, halfWay) {
    await ns.edit(Deployments, upstream, {
      metadata: { annotations: { 'dependency-watchdog.gardener.cloud/replicas': '1' } },
    });
    await gardenlet.scaleUpstream(0);
    await untilActive(false);
    await otherSteps();
    // NotReady, unlike Unknown, is no shared failure, so only the switch keeps these machines.
    const setReady = async (ready) =>
      Promise.all((await nodes()).map(({ metadata }) => seed.cloud.setNodeReady(metadata.name, ready)));
    await setReady(false);
    await halfWay();
    await otherSteps();
    t.equal((await ns.untilRunning(2)).length, 2, 'past their health timeout, they are as they were');
    await setReady(true);
    await gardenlet.scaleUpstream(1);
    await untilActive();
    await gardenlet.untilWorkersReady();
    return [0, 0];
  },

  async 'migration and restore'(t, { ns, gardenlet, createPool, nodes, untilActive }, halfWay) {
    const uids = async () => (await nodes()).map(({ metadata }) => [metadata.uid, metadata.deletionTimestamp]);
    const before = await uids();
    await Promise.all([gardenlet.deleteUpstream(), gardenlet.ask('migrate')]);
    await halfWay();
    await gardenlet.untilAnswered('Migrate');
    await otherSteps();
    const state = await gardenlet.saveState();
    for (const resource of machineKinds) await gardenlet.deleteAll(resource, { shallow: true });
    await gardenlet.deleteAll(Secrets, { shallow: true, only: ({ metadata }) => metadata.name === 'cloud' });
    await gardenlet.deleteExtension();
    await gardenlet.untilNone(Extensions, Secrets, ...machineKinds);
    await gardenlet.deleteNamespace(seed);

    await gardenlet.labelNamespace(true);
    await gardenlet.ask('wait-for-state');
    await gardenlet.ask('restore');
    await gardenlet.untilAnswered('Restore');
    await gardenlet.deployUpstream(0);
    await kube.create(Secrets, aSecret('cloud', { metadata: { namespace: ns.name } }));
    await ns.createClass('next');
    for (const set of state.sets) await kube.create(MachineSets, set);
    await halfWay();
    for (const machine of state.machines) await kube.create(Machines, machine);
    await createPool(2, 'next');
    await gardenlet.scaleUpstream(1);
    await untilActive();
    await ns.untilRunning(2);
    await gardenlet.untilWorkersReady();
    t.same(await uids(), before, 'the same Nodes');
    return [0, 0];
  },

  async 'opt-out'(t, { ns, gardenlet, neighbours, nodes }, halfWay) {
    const held = async () => (await nodes()).filter(({ metadata }) => metadata.finalizers?.includes(Finalizer.node));
    t.equal((await held()).length, 2);
    await gardenlet.labelNamespace(false);
    await otherSteps();
    t.ok(runsUpstream(await gardenlet.deployUpstream(1)));
    neighbours.server = `https://127.0.0.1:${await freePort()}`;
    await gardenlet.deleteExtension();
    t.match((await gardenlet.untilError()).description, /shoot cannot be reached/);
    t.equal((await held()).length, 2, 'nothing has changed');
    await halfWay();
    neighbours.server = undefined;
    await gardenlet.untilNone(Extensions, ScrapeConfigs);
    t.same(await held(), []);
    t.same(
      (await ns.list(Secrets)).map(({ metadata }) => metadata.name),
      ['cloud'],
    );
    return [0, 0];
  },

  async 'opt-in again'(_, { reconcile, untilActive }) {
    await reconcile('Create', 1);
    await untilActive();
    return [0, 0];
  },

  async deletion(_, { ns, gardenlet }, halfWay) {
    const isAcquired = async () => (await ns.get(Secrets, 'cloud')).metadata.finalizers?.includes(Finalizer.secret);
    await gardenlet.labelNamespace(true);
    await gardenlet.deployUpstream(1);
    await until('the credentials are acquired', isAcquired);
    await gardenlet.forceMachineDeletion();
    await gardenlet.deleteAll(MachineDeployments);
    await gardenlet.deleteAll(MachineClasses);
    await halfWay();
    await gardenlet.untilNone(...machineKinds);
    await until('the credentials are released', async () => !(await isAcquired()));
    await gardenlet.deleteUpstream();
    await gardenlet.deleteExtension();
    await gardenlet.untilNone(Extensions);
    await gardenlet.deleteNamespace(seed);
    await ns.untilNothingLeft();
    return [0, 2];
  },

  async 'forced deletion'(_, { gardenlet, neighbours }, halfWay) {
    neighbours.server = `https://127.0.0.1:${await freePort()}`;
    await gardenlet.deleteExtension();
    await gardenlet.deleteUpstream();
    await halfWay();
    await gardenlet.untilNone(Extensions);
    for (const resource of [...machineKinds, Secrets]) await gardenlet.deleteAll(resource, { shallow: true });
    await gardenlet.deleteNamespace(seed);
    return [0, 0];
  },
};

/** Our writes to the shoot's machine objects, and its VMs' starts and ends, that fell while upstream's pod ran. */
async function overlaps({ ns, neighbours }) {
  const writes = seed
    .audit()
    .filter(({ objectRef }) => objectRef?.namespace === ns.name && objectRef.apiGroup === 'machine.sapcloud.io')
    .filter(({ verb }) => !['get', 'list', 'watch'].includes(verb))
    .map(({ requestReceivedTimestamp }) => requestReceivedTimestamp);
  const calls = (await ns.vms()).flatMap(({ createdAt, deletedAt }) => [createdAt, deletedAt ?? []].flat());
  const isBesideUpstream = (time) => neighbours.upstreamSpells.some(({ from, to }) => from <= time && time <= to);
  return [...writes, ...calls].filter((text) => isBesideUpstream(Date.parse(text)));
}

async function journey(t, name, options, names, halfWay) {
  const shoot = await aShoot(t, name, options);
  const tally = async () => {
    const vms = await shoot.ns.vms();
    return [vms.length, vms.filter(({ deletedAt }) => deletedAt).length];
  };
  for (const flow of names) {
    await t.test(flow, async (t) => {
      const before = await tally();
      const asked = await flows[flow](t, shoot, halfWay);
      t.same(
        (await tally()).map((count, at) => count - before[at]),
        asked,
        'VMs made and deleted',
      );
    });
    if (!t.passing()) return;
  }
  t.same(await overlaps(shoot), [], 'we and upstream were never both at work');
}

const wholeLife = Object.keys(flows).slice(0, -1);
const shortLife = ['opt-in', 'forced deletion'];
async function loseWorkerAndRedis() {
  await seed.kill('worker-1');
  await seed.redis.flushall();
  await seed.restart('worker-1');
}

await t.test('undisturbed', { jobs: 4 }, async (t) => {
  t.test("a shoot's life", (t) => journey(t, 'shoot--calm--whole', {}, wholeLife, () => {}));
  t.test('a shoot that is deleted by force', (t) => journey(t, 'shoot--calm--forced', {}, shortLife, () => {}));

  t.test("a shoot's Prometheus reads its own series, and nothing else", async (t) => {
    const { ns, reconcile, untilActive } = await aShoot(t, 'shoot--calm--scraped');
    await reconcile('Create', 1);
    await untilActive();
    const [{ metadata, spec }] = await ns.list(ScrapeConfigs);
    t.has(
      { metadata, spec },
      { metadata: { labels: { prometheus: 'shoot' } }, spec: { relabelings: [{ replacement: upstream }] } },
    );
    const { name, key } = spec.authorization.credentials;
    const authorization = `Bearer ${Buffer.from((await ns.get(Secrets, name)).data[key], 'base64')}`;
    const scrape = (path) => fetch(`http://${spec.staticConfigs[0].targets[0]}${path}`, { headers: { authorization } });
    const read = async () => (await scrape(spec.metricsPath)).text();
    const text = await until('its machines are counted', read, (text) => /^mcm_machine_items_total\S* 2$/m.test(text));
    t.same([...new Set(text.match(/namespace="[^"]*"/g))], [`namespace="${ns.name}"`]);
    for (const path of ['/metrics', '/metrics/shoot--calm--whole']) t.equal((await scrape(path)).status, 401, path);
  });

  t.test('a shoot that we cannot serve stays with upstream', async (t) => {
    const selector = { matchLabels: { 'app.kubernetes.io/name': 'other' } };
    const odd = { selector, template: { metadata: { labels: selector.matchLabels } } };
    for (const [name, provider, classProvider, spec, words] of [
      ['cloud', 'alicloud', 'virtual', {}, /no driver for the shoot's provider "alicloud"/],
      ['class', 'virtual', 'Vsphere', {}, /no driver for the provider "Vsphere" of MachineClass odd/],
      ['shape', 'virtual', 'virtual', odd, /spec\.selector that would not match/],
    ]) {
      const ns = await seed.namespace({ name: `shoot--odd--${name}` });
      const gardenlet = gardenletFor(seed, ns.name, { provider, sidecar: 'none' });
      await ns.createClass('odd', { provider: classProvider });
      const before = await kube.create(Deployments, anUpstreamDeployment({ metadata: { namespace: ns.name }, spec }));
      await gardenlet.labelNamespace(true);
      const foreign = anExtension({ metadata: { namespace: ns.name, name: 'other' }, spec: { type: 'other' } });
      const other = await kube.create(Extensions, foreign);
      await gardenlet.ask('reconcile');
      t.match(await gardenlet.untilError(), { description: words, codes: ['ERR_CONFIGURATION_PROBLEM'] });
      t.same(await ns.get(Deployments, upstream), before);
      t.equal(await ns.get(Secrets, 'millwright-target'), undefined);
      t.notOk(isPlaceholder(await gardenlet.scaleUpstream(2)), 'and the webhook leaves it too');
      t.same(await ns.get(Extensions, 'other'), other, "another extension's object is untouched");
      t.equal(await gardenlet.deleteExtension(), undefined, 'nothing holds ours');
    }
  });
});

await t.test('with the worker killed and Redis emptied half-way through each flow', async (t) => {
  const options = { sidecar: 'last' };
  await t.test("a shoot's life", (t) => journey(t, 'shoot--rough--whole', options, wholeLife, loseWorkerAndRedis));
  await t.test('a forced deletion', (t) => journey(t, 'shoot--rough--forced', options, shortLife, loseWorkerAndRedis));
});

await t.test('the shipped roles, and those of upstream in a shoot, were enough', async (t) => {
  for (const user of ['millwright', 'millwright-serve', 'millwright-relay', shootAccount]) {
    t.ok(seed.audit(user).length > 0, `${user} was used`);
    // Upstream's account may not update a bootstrap token that two machines share, which is then left to expire.
    const refused = forbiddenRequests(seed, user).filter((request) => !/^update .*bootstrap-token/.test(request));
    t.same(refused, []);
  }
});

await t.test('the webhook needs no Redis, and fails closed', async (t) => {
  const gardenlet = gardenletFor(seed, 'shoot--calm--scraped');
  await seed.kill('redis');
  t.ok(isPlaceholder(await gardenlet.deployUpstream(1)));
  await seed.kill('serve');
  await t.rejects(gardenlet.deployUpstream(1), /failed calling webhook/);
  const scale = ['-n', 'shoot--calm--scraped', 'scale', 'deployment', upstream, '--replicas=0'];
  t.match(await seed.kubectl(scale), { code: 0 }, 'the switch still works');
});
