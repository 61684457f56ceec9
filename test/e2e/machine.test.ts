import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { request } from 'node:https';
import { join } from 'node:path';
import { json, text } from 'node:stream/consumers';
import t from 'tap';
import { parse } from 'yaml';
import { modify, modifyStatus } from '../../kube/client/modify.ts';
import { MachineClasses, MachineDeployments, Machines, Nodes, VolumeAttachments } from '../../kube/kinds/resources.ts';
import { Annotation, Finalizer, Label } from '../../kube/kinds/wire-keys.ts';
import { hookPrefixes } from '../../kube/rules/hook-annotations.ts';
import { removeFinalizer } from '../../kube/rules/metadata.ts';
import { conditionOf, setCondition } from '../../kube/rules/node-conditions.ts';
import { forbiddenRequests } from '../support/main-job.ts';
import { phaseOf } from '../support/namespace.ts';
import { startSandbox } from '../support/sandbox.ts';
import { until } from '../support/until.ts';

async function listen(handler) {
  const server = createServer(handler).listen(0, '127.0.0.1');
  t.teardown(() => server.close().closeAllConnections());
  await once(server, 'listening');
  return `http://127.0.0.1:${server.address().port}`;
}

/** Stands before the control API server, and answers 503 for the Machines of the namespaces in `refusals`. */
async function startGateway(sandbox) {
  const config = parse(readFileSync(sandbox.env.MILLWRIGHT_CONTROL_KUBECONFIG, 'utf8'));
  const { cluster } = config.clusters[0];
  const ca = cluster['certificate-authority']
    ? readFileSync(cluster['certificate-authority'])
    : Buffer.from(cluster['certificate-authority-data'], 'base64');
  const refusals = new Map();
  const server = await listen((incoming, reply) => {
    const { method, url, headers } = incoming;
    const namespace = /namespaces\/([^/]+)\/machines\b/.exec(url)?.[1];
    if (refusals.has(namespace)) {
      refusals.set(namespace, refusals.get(namespace) + 1);
      return reply.writeHead(503).end();
    }
    const onward = request(cluster.server + url, { method, headers, ca }, (answer) =>
      answer.pipe(reply.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(onward.on('error', () => reply.destroy()));
  });
  config.clusters[0].cluster = { server, 'insecure-skip-tls-verify': true };
  const kubeconfig = join(sandbox.dir, 'gateway.kubeconfig');
  writeFileSync(kubeconfig, JSON.stringify(config));
  return { kubeconfig, refusals };
}

/** A provider whose create misbehaves in the way that the machine's name says. */
const faultyProvider = await listen(async (incoming, reply) => {
  const { machine } = await json(incoming);
  const answer = (status, body) =>
    reply.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
  const operation = incoming.url.split('/').at(-1);
  if (operation === 'traits') return answer(200, { idempotentCreate: true, callDeadlineMs: 3000, readLagMs: 0 });
  if (operation === 'list') return answer(200, { vms: [] });
  if (operation === 'status') return answer(404, { code: 'NotFound', message: 'no VM' });
  if (machine.metadata.name === 'throws') return reply.writeHead(500).end('Traceback (most recent call last)');
  if (machine.metadata.name === 'babbles') return answer(200, { providerID: 42 });
});

const sandbox = await startSandbox(t, { workers: 0 });
const { kube, cloud } = sandbox;

/** The virtual cloud, with each create call held up on its way for as long as a test likes. */
const heldCreates = [];
const slowProvider = await listen(async (incoming, reply) => {
  const body = await text(incoming);
  if (incoming.url.endsWith('/create')) await new Promise((release) => heldCreates.push(release));
  const headers = { 'content-type': 'application/json' };
  const answer = await fetch(sandbox.cloudUrl + incoming.url, { method: 'POST', headers, body });
  reply.writeHead(answer.status, headers).end(await answer.text());
});

const gateway = await startGateway(sandbox);
const flags = [
  ...[`--control-kubeconfig=${gateway.kubeconfig}`, '--log-format=json', '--poll-period=3s'],
  '--machine-safety-orphan-vms-period=3s',
];
const env = { MILLWRIGHT_PROVIDER: `virtual=${sandbox.cloudUrl},faulty=${faultyProvider},slow=${slowProvider}` };
await Promise.all([1, 2, 3].map(() => sandbox.startWorker(flags, env)));

const callsOf = (ns) => cloud.call('GET', `/calls/${ns.name}`);

await t.test('with events', async (t) => {
  t.jobs = 6;

  t.test('deletion during a slow create waits for it, leaks nothing, and holds up no namesake', async (t) => {
    const slow = await sandbox.namespace({ providerSpec: { callSlack: '5m', nodeNamePrefix: 'slow-' } });
    await slow.edit(MachineClasses, 'small', { provider: 'slow' });
    const quick = await sandbox.namespace({ providerSpec: { nodeNamePrefix: 'quick-' } });
    await slow.createMachine('namesake');
    await until('the create call has begun', () => heldCreates.length === 1);
    await slow.delete(Machines, 'namesake');

    await quick.createMachine('namesake');
    await quick.untilPhase('namesake', 'Running');
    await quick.delete(Machines, 'namesake');
    await quick.untilGone(Machines, 'namesake');
    t.match(await slow.machine('namesake'), { metadata: { finalizers: [Finalizer.manager] } }, 'the deletion waits');
    t.equal((await callsOf(slow)).delete, 0);

    heldCreates[0]();
    await slow.untilGone(Machines, 'namesake');
    t.same([await slow.leftovers(), await quick.leftovers()], [[], []]);
    t.same(
      (await slow.vms()).map(({ deletedAt }) => Boolean(deletedAt)),
      [true],
      'one VM was made, and deleted',
    );
    t.match(
      sandbox.logs().filter((line) => line.msg === 'deletion was postponed until the creation ended'),
      [{ key: `Machine/${slow.name}/namesake` }],
    );
  });

  t.test('ten machines that time out together fail one at a time', async (t) => {
    const ns = await sandbox.namespace();
    await ns.createDeployment('melting', { spec: { replicas: 10, template: { spec: { healthTimeout: '2s' } } } });
    const sick = await ns.untilRunning(10);
    await Promise.all(sick.map(({ metadata }) => cloud.setNodeReady(metadata.labels.node, false)));

    let fewest = 10;
    const isReplaced = async () => {
      const machines = (await ns.machines()).filter(({ metadata }) => !metadata.deletionTimestamp);
      fewest = Math.min(fewest, machines.filter((machine) => ['Running', 'Unknown'].includes(phaseOf(machine))).length);
      return (await ns.vms()).length === 20;
    };
    await until('all ten are replaced', isReplaced, { timeout: 180_000 });
    await ns.untilRunning(10);
    t.ok(fewest >= 9, 'no two were out at once');

    const vms = await ns.vms();
    const times = (field, some) => some.map((vm) => new Date(vm[field]).getTime()).sort();
    const [deaths, births] = [times('deletedAt', vms.slice(0, 10)), times('createdAt', vms.slice(10))];
    t.ok(
      deaths.slice(1).every((death, index) => death > births[index]),
      'each went after the last one was replaced',
    );
  });

  t.test('silent machines are kept, but one whose VM ends is replaced, once its hook lets it go', async (t) => {
    const ns = await sandbox.namespace({ providerSpec: { inProgress: true, createDelay: '1s', deleteDelay: '1s' } });
    await ns.createDeployment('cut-off', { spec: { replicas: 5 } });
    const machines = await ns.untilRunning(5);
    const [dead, ...silent] = machines.map(({ metadata }) => metadata.name);
    const hook = `${hookPrefixes.preTerminate}audit`;
    await ns.edit(Machines, dead, { metadata: { annotations: { [hook]: '' } } });
    const report = async (name, status) =>
      modifyStatus(kube, Nodes, await kube.get(Nodes, { name }), (node) =>
        setCondition(node, { type: 'Ready', status }, Date.now()),
      );
    for (const name of silent) await report(name, 'Unknown');
    await ns.edit(MachineDeployments, 'cut-off', { spec: { template: { spec: { healthTimeout: '1s' } } } });
    const held = async () => (await ns.events()).filter(({ reason }) => reason === 'SharedFailure').length;
    await until('four machines are held', held, (count) => count >= 4);

    await sandbox.cloud.changeVm('terminate', machines[0].spec.providerID);
    await until(
      'the hook is named',
      () => ns.machine(dead),
      ({ status }) => status.lastOperation.description.includes(hook),
    );
    await ns.edit(Machines, dead, { metadata: { annotations: { [hook]: undefined } } });
    for (const name of silent) await report(name, 'True');
    await ns.untilRunning(5);
    t.same(
      (await ns.vms()).filter((vm) => vm.deletedAt).map((vm) => vm.machine),
      [dead],
    );
  });

  t.test('the sweep deletes a stray VM, but nothing on a 503, during a create, or of another namespace', async (t) => {
    const ns = await sandbox.namespace({ providerSpec: { createDelay: '7s', showEarly: true } });
    await ns.createMachine('swept');
    await cloud.addVm({ providerID: 'virtual:///elsewhere/theirs', namespace: 'elsewhere', machine: 'theirs' });
    await ns.untilPhase('swept', 'Running');
    t.same(
      (await ns.vms()).map((vm) => vm.deletedAt),
      [undefined],
      'the VM under creation was spared',
    );

    gateway.refusals.set(ns.name, 0);
    await cloud.addVm({ providerID: 'virtual:///stray', namespace: ns.name, machine: 'stray' });
    const { list } = await callsOf(ns);
    await until('two more sweeps have begun', async () => (await callsOf(ns)).list >= list + 2);
    t.ok(gateway.refusals.get(ns.name) > 0);
    t.equal((await ns.liveVms()).length, 2, 'nothing is deleted while Machines cannot be read');

    gateway.refusals.delete(ns.name);
    const [left] = await until('the stray VM is deleted', ns.liveVms, (vms) => vms.length === 1);
    t.equal(left.machine, 'swept');
    t.equal((await cloud.liveVms('elsewhere')).length, 1);
  });

  t.test(
    'a driver that throws, hangs or returns nonsense costs only its machine, and the status says why',
    async (t) => {
      const ns = await sandbox.namespace();
      await ns.createClass('faulty', { provider: 'faulty' });
      const faults = {
        throws: /Unavailable.*HTTP 500/,
        hangs: /DeadlineExceeded.*within 3s/,
        babbles: /Internal.*providerID/,
      };
      for (const name of Object.keys(faults)) await ns.createMachine(name, { spec: { class: { name: 'faulty' } } });
      await ns.createMachine('bystander');
      for (const [name, description] of Object.entries(faults)) {
        t.match((await ns.untilPhase(name, 'CrashLoopBackOff')).status.lastOperation, { state: 'Failed', description });
      }
      await ns.untilPhase('bystander', 'Running');
    },
  );

  t.test('a Node takes its template and capacity, is updated in place, and takes its machine along', async (t) => {
    const ns = await sandbox.namespace();
    const shape = { capacity: { cpu: 2, gpu: 0, memory: '4Gi' }, instanceType: 'm', region: 'r', zone: 'z' };
    await ns.edit(MachineClasses, 'small', {
      nodeTemplate: { ...shape, virtualCapacity: { 'example.com/fuse': '1024Mi' } },
    });
    const taints = [{ key: 'dedicated', value: '', effect: 'NoSchedule' }];
    await ns.createMachine('tended', {
      spec: { nodeTemplate: { metadata: { labels: { pool: 'db' } }, spec: { taints } } },
    });
    await ns.untilPhase('tended', 'Running');
    const read = () => kube.get(Nodes, { name: 'tended' });
    t.match(
      await until(
        'the capacity is recorded',
        read,
        (node) => node.metadata.annotations[Annotation.lastAppliedVirtualCapacity],
      ),
      {
        metadata: { labels: { pool: 'db', [Label.machineName]: 'tended' }, finalizers: [Finalizer.node] },
        spec: { taints: [{ key: 'dedicated' }] },
        status: { capacity: { 'example.com/fuse': '1Gi' } },
      },
    );

    const label = (...labels) => sandbox.kubectl(['label', 'node', 'tended', ...labels]);
    await label(`${Label.candidateForUpdate}=true`, `${Label.selectedForUpdate}=true`);
    await until('the updater is told', read, (node) => conditionOf(node, 'InPlaceUpdate')?.reason === 'ReadyForUpdate');
    t.equal(phaseOf(await ns.machine('tended')), 'InPlaceUpdating');
    await label(`${Label.updateResult}=successful`);
    await ns.untilPhase('tended', 'Running');

    await kube.delete(Nodes, await read());
    await ns.untilNothingLeft();
    await until(
      'the class is released',
      async () => !(await ns.get(MachineClasses, 'small')).metadata.finalizers?.length,
    );
  });
});

t.test('without any events, a deletion at any step ends, also when Redis is emptied', async (t) => {
  const markers = [
    'Deleting machine from cloud provider',
    'Set machine status to termination. Now, getting VM Status',
    'Initiate node drain',
    'Force Drain successful. Delete Volume Attachments',
    'However, will re-try in the next resync. Initiate VM deletion',
    'Remove node finalizers',
    'Initiate node object deletion',
    'Initiate machine object finalizer removal',
  ];
  // The names also make all these machines share one bootstrap token.
  const rounds = await Promise.all(
    ['kept', 'flushed'].map(async (redis) => {
      const ns = await sandbox.namespace();
      for (const index of markers.keys()) await ns.createMachine(`${redis}-at-${index}`);
      return { redis, ns, machines: await ns.untilRunning(markers.length) };
    }),
  );
  await Promise.all(['relay', 'serve'].map((name) => sandbox.kill(name)));

  for (const { redis, ns, machines } of rounds) {
    const nodeName = `${redis}-at-3`;
    const spec = { attacher: 'csi.example.com', nodeName, source: { persistentVolumeName: 'data' } };
    await kube.create(VolumeAttachments, { metadata: { name: nodeName }, spec });
    await modifyStatus(kube, Nodes, await kube.get(Nodes, { name: nodeName }), (node) => {
      node.status.volumesAttached = [{ name: 'data', devicePath: '' }];
    });
    for (const [index, machine] of machines.entries()) {
      await modifyStatus(kube, Machines, machine, ({ status }) => {
        status.currentStatus.phase = 'Terminating';
        status.lastOperation = { type: 'Delete', state: 'Processing', description: markers[index] };
      });
      await ns.delete(Machines, machine.metadata.name);
      // What upstream's last markers say is gone already must be gone in this scene too.
      if (index >= 5) await sandbox.cloud.changeVm('terminate', machine.spec.providerID);
      if (index === 7) {
        const node = await kube.get(Nodes, { name: machine.metadata.name });
        await kube.delete(Nodes, await modify(kube, Nodes, node, (draft) => removeFinalizer(draft, Finalizer.node)));
      }
      if (redis === 'flushed' && index % 4 === 3) await sandbox.redis.flushall();
    }
    await ns.untilNothingLeft();
    t.equal(await kube.get(VolumeAttachments, { name: nodeName }), undefined, `with Redis ${redis}`);
  }
  t.same(forbiddenRequests(sandbox), []);
});
