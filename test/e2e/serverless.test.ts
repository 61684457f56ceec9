import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import t from 'tap';
import { watch } from '../../kube/client/watch.ts';
import { MachineDeployments, Machines, machineResources, Nodes } from '../../kube/kinds/resources.ts';
import { Annotation } from '../../kube/kinds/wire-keys.ts';
import { expiryOf } from '../../kube/rules/preservation.ts';
import { admissionHook } from '../../sandbox/manifests.ts';
import { deployFunctions } from '../support/aws-lambda.ts';
import { aMachine } from '../support/builders.ts';
import { scaleUpAndDown } from '../support/main-job.ts';
import { startSandbox } from '../support/sandbox.ts';
import { until } from '../support/until.ts';

// Each host gets a namespace and a Redis database of its own, so that neither can do the other's work.
const sandbox = await startSandbox(t, { workers: 0, events: 'none' });
const { MILLWRIGHT_SINK_TOKEN: sinkToken, MILLWRIGHT_CONTROL_KUBECONFIG: kubeconfig } = sandbox.env;
const slowCloud = { createDelay: '1s', callSlack: '1s' };

/** Preserves a machine, stops every run, and lets the term pass with nothing alive. Only a tick can then end it. */
async function endPreservation(t, ns, { stopRuns, tick }) {
  const name = `kept-${ns.name}`;
  const metadata = { annotations: { [Annotation.preserve]: 'now' } };
  await ns.createMachine(name, { spec: { machinePreserveTimeout: '4s' } });
  await ns.untilPhase(name, 'Running');
  await ns.edit(Machines, name, { metadata });
  const expiry = await until('the machine is preserved', async () => expiryOf(await ns.machine(name)));
  await stopRuns();
  await until('the term has passed', () => Date.now() > expiry);

  const tickAndLook = () => tick().then(() => ns.machine(name));
  const machine = await until('the preservation has ended', tickAndLook, (each) => !expiryOf(each), { every: 1000 });
  t.notOk(machine.metadata.annotations?.[Annotation.preserve]);
  await ns.delete(Machines, name);
  await ns.untilNothingLeft();
}

/** `interrupt` ends the runs in mid-course; ticks alone must then finish the job. */
async function surviveInterruption(t, ns, { interrupt, tick }) {
  const name = `slow-${ns.name}`;
  const before = (await ns.vms()).length;
  await ns.createClass('slow', { providerSpec: slowCloud });
  await ns.createDeployment(name, { spec: { replicas: 5, template: { spec: { class: { name: 'slow' } } } } });
  await until('machines are being made', async () => (await ns.machines()).some(({ metadata }) => metadata.finalizers));
  await interrupt();

  const done = ns.untilRunning(5).then(() => true);
  await until('ticks have finished the job', () => Promise.race([done, tick().then(() => false)]), { every: 1000 });
  t.equal((await ns.vms()).length - before, 5, 'no VM was made twice');
  await ns.delete(MachineDeployments, name);
  await ns.untilNothingLeft();
}

t.jobs = 2;

t.test('the packaged functions need no standing worker and no relay', async (t) => {
  const ns = await sandbox.namespace({ name: 'lambda' });
  const settings = {
    token: sandbox.token,
    'sink-token': sinkToken,
    'redis-url': `${sandbox.redisUrl}/1`,
    namespace: [ns.name],
    provider: sandbox.env.MILLWRIGHT_PROVIDER,
  };
  const secrets = {
    'millwright/dev/settings': JSON.stringify(settings),
    'millwright/dev/kubeconfig': readFileSync(kubeconfig, 'utf8'),
  };
  const aws = await deployFunctions(t, secrets);
  const stopRuns = () => aws.kill('WorkerLambdaFunction');
  const worker = (timeoutMs) => aws.invoke('WorkerLambdaFunction', {}, timeoutMs);

  await t.test(
    'a tick starts the worker, which ends long before its timeout when there is nothing to do',
    async (t) => {
      t.same(await aws.tick(), {});
      t.match(await aws.runs[0], { result: { ended: 'idle' } });
    },
  );

  await t.test('the routes need a token, and their role cannot read the kubeconfig', async (t) => {
    for (const path of ['/admission', '/watch/wrong', '/cron']) {
      t.equal((await fetch(aws.url + path, { method: 'POST' })).status, 401, path);
    }
    const ask = (role) => aws.allows(role, 'secretsmanager:GetSecretValue', 'millwright/dev/kubeconfig-??????');
    t.same([ask('IamRoleLambdaExecution'), ask('WorkerRole')], [false, true]);
  });

  await t.test('a run that is too short for a create call leaves it to the next', async (t) => {
    await ns.createClass('sluggish', { providerSpec: { callSlack: '1m' } });
    await ns.createMachine('patient', { spec: { class: { name: 'sluggish' } } });
    aws.workerTimeoutMs = 6000;
    const runOnce = async () => (await Promise.all([aws.tick(), ...aws.runs])) && ns.machine('patient');
    await until('a short run has seen the machine', runOnce, ({ metadata }) => metadata.finalizers);
    await Promise.all(aws.runs);
    t.same(await ns.vms(), []);

    aws.workerTimeoutMs = undefined;
    await until('a full run has made the VM', async () => (await aws.tick()) && (await ns.vms()).length, {
      every: 1000,
    });
    await until('its Node has joined', () => sandbox.kube.get(Nodes, { name: 'patient' }));
    await ns.delete(Machines, 'patient');
    await until('it is gone', async () => (await aws.tick()) && !(await ns.machine('patient')), { every: 1000 });
  });

  await t.test('called by the API server, they take a deployment from 0 to 5 to 0', async (t) => {
    const url = `${aws.secureUrl}/admission/${sinkToken}`;
    const hook = admissionHook({ url, authority: aws.authority, skippedUser: 'millwright', withNodes: true });
    hook.webhooks[0].namespaceSelector = { matchLabels: { 'kubernetes.io/metadata.name': ns.name } };
    const create = (object, ...flags) =>
      sandbox.kubectl(['create', '--validate=false', '-f', '-', ...flags], { input: JSON.stringify(object) });
    await create(hook);
    const invalid = aMachine('bad', { metadata: { namespace: ns.name }, spec: { class: undefined } });
    const tryInvalid = () => create(invalid, '--dry-run=server');
    await until('admission refuses an invalid machine', tryInvalid, ({ stderr }) => stderr.includes('spec.class'));
    await scaleUpAndDown(t, sandbox, ns);
  });

  await t.test('they end a preservation', (t) => endPreservation(t, ns, { stopRuns, tick: aws.tick }));
  await t.test('a killed run loses nothing', (t) =>
    surviveInterruption(t, ns, { interrupt: stopRuns, tick: aws.tick }),
  );
  t.same(aws.errors, [], 'no handler has thrown');

  await t.test('a bad or missing secret is named, without its content', async (t) => {
    await aws.kill();
    secrets['millwright/dev/settings'] = JSON.stringify({ ...settings, tokn: 'hush' });
    const { error } = await worker();
    t.match(error, "unknown option '--tokn'");
    t.notMatch(error, 'hush');
    secrets['millwright/dev/settings'] = JSON.stringify(settings);
    delete secrets['millwright/dev/kubeconfig'];
    t.match(await worker(), { error: 'cannot read the secret millwright/dev/kubeconfig' });
  });
});

t.test("serve needs only Knative's events and /reconcile", async (t) => {
  const ns = await sandbox.namespace({ name: 'knative' });
  const flags = [`--redis-url=${sandbox.redisUrl}/2`, `--namespace=${ns.name}`];
  let working = await sandbox.start('serve', flags);
  const webhooks = await sandbox.start('serve', [...flags, `--reconcile-url=${working.url}/reconcile?seconds=120`]);

  /** Binary mode, and retried on 503. */
  async function send(path, type, data) {
    const headers = { 'ce-specversion': '1.0', 'ce-id': randomUUID(), 'ce-source': 'test', 'ce-type': type };
    const init = { method: 'POST', headers, ...(data && { body: JSON.stringify(data) }) };
    if (data) headers['content-type'] = 'application/json';
    const post = async () => (await fetch(`${webhooks.url}${path}/${sinkToken}`, init)).status;
    await until(`${path} takes the event`, post, (status) => status === 202);
  }
  const tick = () => send('/cron', 'dev.knative.sources.ping');

  // As an ApiServerSource does: one event at a time for each kind, and none for objects that exist already.
  const source = new AbortController();
  const verbs = { ADDED: 'add', MODIFIED: 'update', DELETED: 'delete' };
  const sending = new Map();
  for (const resource of [...machineResources, Nodes]) {
    const scope = resource.namespaced ? { namespace: ns.name } : {};
    const changed = (type, object) => {
      const next = () => send('/watch', `dev.knative.apiserver.resource.${verbs[type]}`, object);
      sending.set(resource, Promise.resolve(sending.get(resource)).then(next));
    };
    await new Promise((synced) =>
      watch(sandbox.kube, resource, scope, { synced, changed, failed() {} }, source.signal),
    );
  }
  t.teardown(async () => {
    source.abort();
    await Promise.all(sending.values());
  });

  /** The pod that works is killed, and another takes its address. */
  async function stopRuns() {
    await working.kill();
    working = await sandbox.start('serve', [...flags, `--port=${new URL(working.url).port}`]);
  }

  await t.test('it takes a deployment from 0 to 5 to 0', (t) => scaleUpAndDown(t, sandbox, ns));
  await t.test('it ends a preservation', (t) => endPreservation(t, ns, { stopRuns, tick }));
  await t.test('a killed run loses nothing', (t) => surviveInterruption(t, ns, { interrupt: stopRuns, tick }));
  await t.test('runs that are cut off at their deadline lose nothing', async (t) => {
    source.abort();
    await Promise.all(sending.values());
    await stopRuns();
    const ends = [];
    const shortRun = async () => {
      const init = { method: 'POST', headers: { authorization: `Bearer ${sandbox.token}` } };
      await fetch(`${working.url}/cron`, init);
      // A create needs two seconds left, so on a busy machine only the longer runs get as far as that.
      const seconds = 1 + ends.length;
      ends.push((await (await fetch(`${working.url}/reconcile?seconds=${seconds}`, init)).json()).ended);
    };
    const before = (await ns.vms()).length;
    // The Nodes join only after the run that made their VMs has ended.
    await ns.createClass('late', { providerSpec: { ...slowCloud, joinDelay: '2s' } });
    await ns.createDeployment('cut', { spec: { replicas: 5, template: { spec: { class: { name: 'late' } } } } });
    const done = ns.untilRunning(5).then(() => true);
    await until('short runs have finished the job', () => Promise.race([done, shortRun().then(() => false)]));
    t.ok(ends.includes('deadline'), 'a run was cut off');
    t.equal((await ns.vms()).length - before, 5);
  });
});
