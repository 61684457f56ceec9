import { cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { parseHostOptions } from '../../hosts/options.ts';
import { MachineDeployments } from '../../kube/kinds/resources.ts';
import { defaultPlaceholderImage, placeholderTemplate } from '../../kube/rules/placeholder.ts';
import { prefix, queueName, redisKey } from '../../queue/redis/keys.ts';
import { forbiddenRequests, scaleUpAndDown } from '../support/main-job.ts';
import { startPods } from '../support/pods.ts';
import { jsonLines, repository } from '../support/processes.ts';
import { startSandbox } from '../support/sandbox.ts';
import { until } from '../support/until.ts';

const sandbox = await startSandbox(t, { workers: 0, events: 'none' });
const deploy = join(repository, 'deploy');
const account = 'system:serviceaccount:millwright:millwright';
const isCore = ({ apiVersion }) => /^(v1|(apps|policy)\/v1|.*\.k8s\.io\/v1)$/.test(apiVersion);

async function kubectl(args, objects) {
  const { code, stdout, stderr } = await sandbox.kubectl(args, {
    input: objects?.map((each) => stringify(each)).join('---\n'),
  });
  // Warnings count, since that is how Pod Security objects to a Deployment.
  if (code !== 0 || stderr) throw new Error(`kubectl ${args.join(' ')}: ${stderr}`);
  return stdout;
}
const build = async (dir) => parseAllDocuments(await kubectl(['kustomize', dir])).map((document) => document.toJS());
const serverSide = ['apply', '--server-side', '--force-conflicts', '--filename=-'];

await kubectl(['create', 'namespace', 'millwright']);
await kubectl(['label', 'namespace', 'millwright', 'pod-security.kubernetes.io/warn=restricted']);

await t.test('every overlay builds, and its core objects pass a server-side dry run', async (t) => {
  const overlays = readdirSync(join(deploy, 'overlays')).map((name) => `overlays/${name}`);
  for (const path of [...overlays, 'autoscaler-placeholder']) {
    const objects = await build(join(deploy, path));
    const core = objects.filter(isCore);
    const applied = await kubectl([...serverSide, '--dry-run=server', '--output=name'], core);
    t.equal(applied.trim().split('\n').length, core.length, path);

    const pods = objects.flatMap(({ spec }) => spec?.template?.spec ?? []);
    const priorities = objects.filter(({ kind }) => kind === 'PriorityClass').map(({ metadata }) => metadata.name);
    t.ok(
      pods.every(({ priorityClassName }) => !priorityClassName || priorities.includes(priorityClassName)),
      'it brings the priority class that its pods name',
    );
    const redisPolicy = objects.find(
      ({ kind, metadata }) => kind === 'NetworkPolicy' && metadata.name === 'millwright-redis',
    );
    for (const { metadata, spec } of objects.flatMap((object) => object.spec?.template ?? [])) {
      if (spec.containers[0].name !== 'millwright') continue;
      t.has(metadata.labels, redisPolicy.spec.ingress[0].from[0].podSelector.matchLabels, 'Redis admits its pods');
    }
    const clusterWide = objects.filter(({ kind }) => kind === 'ClusterRoleBinding').map(({ roleRef }) => roleRef.name);
    const readsMachines = ({ rules = [], metadata }) =>
      clusterWide.includes(metadata.name) && rules.some(({ resources }) => resources.includes('machines'));
    t.equal(objects.filter(readsMachines).length, path === 'overlays/pool' ? 3 : 0, 'only a pool sees all machines');
    const settings = objects.find(({ kind }) => kind === 'ConfigMap');
    for (const { args, envFrom } of pods
      .flatMap(({ containers }) => containers)
      .filter(({ name }) => name === 'millwright')) {
      t.doesNotThrow(
        () => parseHostOptions([...args.slice(1), '--redis-url=redis://redis']),
        `${args[0]} takes its flags`,
      );
      t.equal(envFrom[0].configMapRef.name, settings.metadata.name, 'and finds its settings');
    }
  }
});

await t.test("KEDA is pointed at the queue's own lists", async (t) => {
  const { triggers } = parse(readFileSync(join(deploy, 'overlays/keda/scaled-object.yaml'), 'utf8')).spec;
  const [waiting, active, parked] = triggers.map(({ metadata }) => metadata.listName);
  await sandbox.fetch('/cron', { method: 'POST' });
  t.equal(await sandbox.redis.llen(waiting), 1);
  t.equal(active, `${prefix}:${queueName.reconcile}:active`);
  t.equal(parked, redisKey.parkedSince);
});

await t.test('the placeholder sink token is refused', async (t) => {
  const [, sinkToken] = /^MILLWRIGHT_SINK_TOKEN=(.*)$/m.exec(readFileSync(join(deploy, 'base/settings.env'), 'utf8'));
  t.match(await sandbox.millwright(['serve', `--sink-token=${sinkToken}`]), { code: 1, stderr: /placeholder/ });
});

await t.test("the pods' accounts can do the main job in their namespace, and little else", async (t) => {
  const ns = await sandbox.namespace({ name: 'served' });
  const copy = join(sandbox.dir, 'deploy');
  cpSync(deploy, copy, { recursive: true, filter: (path) => !path.endsWith('node_modules') });
  const settings = join(copy, 'base/settings.env');
  writeFileSync(
    settings,
    readFileSync(settings, 'utf8').replace('=default', '=served').replace('=change-me', '=0123abcd'),
  );
  const objects = await build(join(copy, 'overlays/pods'));
  const hook = objects.find(({ kind }) => kind === 'ValidatingWebhookConfiguration').webhooks[0];
  t.equal(hook.clientConfig.service.path, '/admission/0123abcd');
  t.match(hook.matchConditions[0].expression, `'${account}'`);
  await kubectl(
    serverSide,
    objects.filter(({ kind }) => /ServiceAccount|Role/.test(kind)),
  );

  t.same(hook.namespaceSelector.matchExpressions[0].values, ['served']);
  const pods = await startPods(sandbox, objects, [`--namespace=${ns.name}`, '--target-kubeconfig=']);

  await scaleUpAndDown(t, sandbox, ns);
  // The page shows the latest listing, which may be older than the deployment.
  const page = () => fetch(pods.serve.url, { headers: { authorization: `Bearer ${sandbox.token}` } });
  await until('the page shows the deployment', async () => (await (await page()).text()).includes('pool-of-served'));
  for (const pod of Object.values(pods)) t.same(forbiddenRequests(sandbox, pod.user), [], pod.user);
  for (const [pod, request] of [
    [pods.worker, 'get secrets --namespace=default'],
    [pods.serve, 'get secrets --namespace=served'],
    [pods.serve, 'delete nodes'],
    [pods.serve, 'update machines --namespace=served'],
    [pods.relay, 'list secrets --namespace=served'],
    [pods.relay, 'delete nodes'],
    [pods.relay, 'list machines --namespace=default'],
  ]) {
    const { stdout } = await sandbox.kubectl(['auth', 'can-i', `--as=${pod.user}`, ...request.split(' ')]);
    t.equal(stdout.trim(), 'no', `${pod.user} may not ${request}`);
  }
  await Promise.all(Object.values(pods).map((pod) => pod.kill('SIGTERM')));
});

await t.test('the shipped placeholder is the one that the webhook and take-over make', async (t) => {
  const [{ spec }] = await build(join(deploy, 'autoscaler-placeholder'));
  t.same(spec.template, placeholderTemplate(undefined, defaultPlaceholderImage));
});

const relays = [];
const watchesOf = ({ logFile }) => {
  const lines = jsonLines(logFile).filter((line) => line.watch);
  return [...new Map(lines.map((line) => [line.watch, line.msg]))].flatMap(([name, msg]) =>
    msg === 'watching' ? name : [],
  );
};

await t.test("relays share the watches, and take over a dead one's", async (t) => {
  // So many that both get some, however they are dealt.
  const namespaces = Array.from({ length: 20 }, (_, index) => `--namespace=relayed-${index}`);
  relays.push(...(await Promise.all([1, 2].map(() => sandbox.start('relay', namespaces)))));
  const isShared = ([one, other]) => one.length * other.length > 0 && one.length + other.length === 21;
  const shares = await until('each watch has one relay', () => relays.map(watchesOf), isShared);
  t.equal(new Set(shares.flat()).size, 21);
  await relays[0].kill();
  await until(
    'the survivor holds them all',
    () => watchesOf(relays[1]),
    (watches) => watches.length === 21,
  );
});

await t.test('workers that come and go in mid-rollout change nothing but the pace', async (t) => {
  const ns = await sandbox.namespace({ name: 'relayed-0', providerSpec: { idempotent: false } });
  await ns.createClass('next', { providerSpec: { idempotent: false, neverJoin: true } });
  const start = () => sandbox.startWorker([`--namespace=${ns.name}`, '--concurrent-syncs=2']);
  const passesOf = async ({ pid }) => {
    const workers = (await sandbox.redis.hvals(redisKey.workers)).map((text) => JSON.parse(text));
    return workers.find(({ id }) => id.includes(`-${pid}-`))?.passes;
  };
  const untilItShares = (worker) =>
    until(
      `${worker.name} has had passes`,
      () => passesOf(worker),
      (passes) => passes >= 3,
    );

  const first = await start();
  const strategy = { rollingUpdate: { maxSurge: 2, maxUnavailable: 0 } };
  await ns.createDeployment('rolled', { spec: { replicas: 12, strategy } });
  await ns.untilRunning(12);
  await ns.edit(MachineDeployments, 'rolled', { spec: { template: { spec: { class: { name: 'next' } } } } });
  await until('the rollout has begun', async () => (await ns.vms()).length > 12);

  // The test lets the Nodes join, so that the rollout cannot outrun a worker that is slow to start.
  const advanceTo = (made) =>
    until(`${made} VMs have been made`, async () => {
      const vms = await ns.vms();
      for (const vm of vms.slice(12, made - 1)) await sandbox.cloud.joinNode(vm.nodeName);
      return vms.length >= made;
    });
  const [second, third] = await Promise.all([start(), start()]);
  await advanceTo(18);
  await Promise.all([first, second, third].map(untilItShares));
  await Promise.all([first.kill('SIGTERM'), advanceTo(20)]);
  await Promise.all([second.kill('SIGKILL'), advanceTo(24)]);
  for (const vm of (await ns.vms()).slice(12)) await sandbox.cloud.joinNode(vm.nodeName);

  const machines = await ns.untilRunning(12);
  t.same([...new Set(machines.map(({ spec }) => spec.class.name))], ['next']);
  t.equal((await ns.vms()).length, 24, 'each machine was replaced once');
  t.equal((await ns.liveVms()).length, 12);
});
