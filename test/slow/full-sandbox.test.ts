import { join } from 'node:path';
import t from 'tap';
import { watch } from '../../kube/client/watch.ts';
import { Machines, Nodes, Pods } from '../../kube/kinds/resources.ts';
import { repository } from '../support/processes.ts';
import { startSandbox } from '../support/sandbox.ts';
import { until } from '../support/until.ts';

const sandbox = await startSandbox(t, { full: true, examples: true });
const { kube, cloud } = sandbox;
const scope = { namespace: 'default' };
const readinessOf = ({ status }) => status?.conditions?.find(({ type }) => type === 'Ready')?.status;
const serves = (pod) => readinessOf(pod) === 'True' && !pod.metadata.deletionTimestamp;
const sixReady = () =>
  until(
    'six pods are Ready',
    () => kube.list(Pods, scope),
    (pods) => pods.length === 6 && pods.every(serves),
  );

await t.test('six pods with minAvailable 5 keep five Ready while every machine is replaced', async (t) => {
  const old = await until(
    'three Nodes have joined',
    () => kube.list(Nodes),
    (nodes) => nodes.length === 3,
  );
  t.match(await sandbox.kubectl(['apply', '-f', join(repository, 'examples/workload')]), { code: 0 });
  const ready = new Set((await sixReady()).map(({ metadata }) => metadata.uid));

  let fewest = ready.size;
  const watching = new AbortController();
  t.teardown(() => watching.abort());
  await new Promise((synced, failed) => {
    const changed = (type, pod) => {
      if (type !== 'DELETED' && serves(pod)) ready.add(pod.metadata.uid);
      else ready.delete(pod.metadata.uid);
      fewest = Math.min(fewest, ready.size);
    };
    void watch(kube, Pods, scope, { synced, changed, failed }, watching.signal);
  });

  t.match(await sandbox.millwright(['rollout', 'restart', 'example']), { code: 0 });
  t.match(await sandbox.millwright(['rollout', 'status', 'example', '--timeout=5m'], { timeout: 320_000 }), {
    code: 0,
  });
  const isOld = (name) => old.some(({ metadata }) => metadata.name === name);
  await until('the old VMs are gone', async () => !(await cloud.liveVms()).some(({ nodeName }) => isOld(nodeName)));
  t.same(
    (await sixReady()).filter(({ spec }) => isOld(spec.nodeName)),
    [],
  );
  t.equal(fewest, 5, 'pods were evicted, one at a time');
  t.equal((await cloud.vms()).length, 6);
});

await t.test("a stopped VM's Node goes Unknown by itself, and comes back with its pods", async (t) => {
  const [
    {
      spec: { nodeName: name },
    },
  ] = await sixReady();
  const { spec } = (await kube.list(Machines, scope)).find(({ metadata }) => metadata.labels.node === name);
  await cloud.changeVm('stop', spec.providerID);
  t.equal(readinessOf(await kube.get(Nodes, { name })), 'True', 'nobody has noticed yet');
  await until('the Node is Unknown', async () => readinessOf(await kube.get(Nodes, { name })) === 'Unknown', {
    every: 500,
  });
  await until('its pods are not Ready', async () => !(await kube.list(Pods, scope)).every(serves));
  await cloud.changeVm('start', spec.providerID);
  await sixReady();
  t.same((await kube.list(Nodes)).map(readinessOf), ['True', 'True', 'True']);
});
