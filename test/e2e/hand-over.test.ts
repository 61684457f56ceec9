import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { Deployments, MachineClasses, Namespaces, Nodes } from '../../kube/kinds/resources.ts';
import { Finalizer, OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { isPlaceholder } from '../../kube/rules/consent.ts';
import { freePort } from '../../sandbox/ports.ts';
import { anUpstreamDeployment } from '../support/builders.ts';
import { leaseSeconds, runsUpstream, startNeighbours } from '../support/gardener/neighbours.ts';
import { startSandbox } from '../support/sandbox.ts';
import { until } from '../support/until.ts';

const sandbox = await startSandbox(t, { flags: [`--take-over-delay=${leaseSeconds}s`] });
const { kube } = sandbox;
const upstream = 'machine-controller-manager';

async function underUpstream(t, spec = {}) {
  const ns = await sandbox.namespace();
  const wanted = anUpstreamDeployment({ metadata: { namespace: ns.name }, spec: { replicas: 2, ...spec } });
  const original = await kube.create(Deployments, wanted);
  const neighbours = startNeighbours(t, sandbox, ns.name);
  await until('upstream is at work', () => neighbours.isUpstreamRunning || wanted.spec.replicas === 0);
  const run = (command, ...flags) => sandbox.millwright([command, '-n', ns.name, ...flags]);
  return { ns, original, neighbours, run, deployment: () => ns.get(Deployments, upstream) };
}

async function heldNodes(ns) {
  const names = (await ns.liveVms()).map(({ nodeName }) => nodeName);
  const nodes = await kube.list(Nodes);
  return nodes.filter(({ metadata }) => names.includes(metadata.name) && metadata.finalizers?.includes(Finalizer.node));
}

t.jobs = 3;

t.test('there and back, with each command cut short and run again', async (t) => {
  const neighbour = await sandbox.namespace();
  await neighbour.createDeployment('neighbour');
  const { ns, original, neighbours, run, deployment } = await underUpstream(t);

  t.match(await run('take-over', '--dry-run'), { code: 0, stdout: /Plan: .*Nothing was changed/s });
  t.match(await run('take-over'), { code: 1, stderr: /give --yes/ });
  t.same((await deployment()).spec, original.spec);
  await ns.createDeployment('pool', { spec: { replicas: 2 } });

  t.match(await run('take-over', '--yes', '--timeout=0s'), { code: 1, stderr: /Run the command again/ });
  t.match(await run('take-over', '--yes'), { code: 0, stdout: /is active/ });
  t.ok((await kube.get(Namespaces, { name: ns.name })).metadata.annotations[OwnAnnotation.active]);
  t.has((await deployment()).spec, { replicas: 2, selector: original.spec.selector });
  await ns.untilRunning(2);
  for (const { createdAt } of await ns.vms()) t.ok(Date.parse(createdAt) > neighbours.upstreamSpells[0].to);
  await until(
    'the Nodes are held',
    async () => (await heldNodes(ns)).length + (await heldNodes(neighbour)).length === 3,
  );

  t.match(await run('hand-back', '--dry-run'), { code: 0, stdout: /Nothing was changed/ });
  await ns.createClass('slow', { providerSpec: { createDelay: '20s', callSlack: '1s', idempotent: false } });
  await ns.createMachine('late', { spec: { class: { name: 'slow' } } });
  await until(
    'a create is under way',
    async () => (await ns.machine('late')).metadata.annotations[OwnAnnotation.createAttempt],
  );
  t.match(await run('hand-back', '--yes', '--timeout=0s'), { code: 1, stderr: /may still appear/ });
  t.ok(isPlaceholder(await deployment()));
  t.match(await run('hand-back', '--yes'), { code: 0 });

  const restored = await deployment();
  t.same([restored.spec, restored.metadata.annotations], [original.spec, original.metadata.annotations]);
  t.equal((await ns.vms()).length, 3, 'the VM that was being made exists before upstream looks for it');
  t.same(await heldNodes(ns), []);
  t.equal((await heldNodes(neighbour)).length, 1, "a neighbour's Node in the same target keeps its finalizer");
  t.match(await run('hand-back', '--yes'), { code: 0, stdout: /upstream's already/ });
});

t.test('an upstream that was scaled to zero, and a namespace that has none', async (t) => {
  const { run, deployment } = await underUpstream(t, { replicas: 0 });
  t.match(await run('take-over', '--yes'), { code: 0 });
  t.equal((await deployment()).spec.replicas, 1);

  const ns = await sandbox.namespace();
  const inPlain = (command, ...flags) => sandbox.millwright([command, '-n', ns.name, '--yes', ...flags]);
  const replicas = async () => (await ns.get(Deployments, upstream)).spec.replicas;
  t.match(await inPlain('take-over'), { code: 0 });
  t.match(await inPlain('hand-back'), { code: 1, stderr: /--stop-only/ });
  t.equal(await replicas(), 1);
  t.match(await inPlain('hand-back', '--stop-only'), { code: 0 });
  t.equal(await replicas(), 0);
  t.match(await inPlain('take-over'), { code: 0 });
  t.equal(await replicas(), 1, 'a take-over calls off a hand-back');
});

t.test('what is refused changes nothing', async (t) => {
  t.match(await sandbox.millwright(['take-over', '-n', 'absent', '--yes']), { code: 1, stderr: /no namespace absent/ });

  const labels = { 'app.kubernetes.io/name': 'upstream' };
  const odd = await underUpstream(t, { selector: { matchLabels: labels }, template: { metadata: { labels } } });
  t.match(await odd.run('take-over', '--yes'), { code: 1, stderr: /spec\.selector/ });
  t.ok(runsUpstream(await odd.deployment()));

  const { ns, run, deployment } = await underUpstream(t);
  await ns.createClass('foreign', { provider: 'Vsphere' });
  t.match(await run('take-over', '--yes'), { code: 1, stdout: /Vsphere/, stderr: /put right/ });
  t.ok(runsUpstream(await deployment()));
  await ns.delete(MachineClasses, 'foreign');
  t.match(await run('take-over', '--yes'), { code: 0 });

  await sandbox.cloud.addVm({ providerID: 'virtual:///elsewhere', namespace: ns.name, machine: 'elsewhere' });
  await ns.createMachine('elsewhere', { spec: { providerID: 'virtual:///elsewhere' } });
  await ns.untilPhase('elsewhere', 'Unknown');
  t.match(await run('hand-back', '--yes'), { code: 1, stderr: /none of the machines' Nodes/ });

  const unreachable = join(sandbox.dir, 'unreachable.kubeconfig');
  const text = readFileSync(sandbox.kubeconfig, 'utf8');
  writeFileSync(unreachable, text.replace(/127\.0\.0\.1:\d+/, `127.0.0.1:${await freePort()}`));
  t.match(await run('hand-back', '--yes', `--target-kubeconfig=${unreachable}`), { code: 1, stderr: /cannot be read/ });
  t.equal((await deployment()).spec.replicas, 2);
});
