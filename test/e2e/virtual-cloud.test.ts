import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { stringify } from 'yaml';
import {
  Nodes,
  PersistentVolumeClaims,
  PersistentVolumes,
  Pods,
  VolumeAttachments,
} from '../../kube/kinds/resources.ts';
import { HttpDriver } from '../../providers/http/driver.ts';
import { stopDelayAnnotation } from '../../providers/virtual/pods.ts';
import { answers } from '../../sandbox/loopback.ts';
import { freePort } from '../../sandbox/ports.ts';
import { aMachineClass, aPod, aSecret } from '../support/builders.ts';
import { cloudAt } from '../support/cloud.ts';
import { aRequest, recordingMeter } from '../support/driver-requests.ts';
import { bundle, millwright } from '../support/processes.ts';
import { startBareControlPlane } from '../support/servers.ts';
import { until } from '../support/until.ts';

const { kube, kubeconfig, children, dir } = await startBareControlPlane(t, { crds: false });

async function startCloud(name, config) {
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const args = [bundle, 'provider', 'virtual', '--kubeconfig', config, '--port', String(port)];
  await children.ready(children.start(name, { program: process.execPath, args }), () => answers(`${url}/vms`));
  return { ...cloudAt(url), driver: new HttpDriver({ name, url: new URL(url) }, recordingMeter()) };
}

const cloud = await startCloud('cloud', kubeconfig);
const node = (name) => kube.get(Nodes, { name });
const untilNode = (name) => until(`the Node ${name} exists`, () => node(name));
t.jobs = 4;

t.test('a VM registers a Node, whose health can be set', async (t) => {
  const { providerID } = await cloud.driver.create(aRequest('healthy', {}));
  t.match(await untilNode('healthy'), {
    spec: { providerID },
    status: { conditions: [{ type: 'Ready', status: 'True' }] },
  });
  await cloud.setNodeReady('healthy', false);
  t.match((await node('healthy')).status.conditions, [{ type: 'Ready', status: 'False' }]);

  await cloud.driver.create(aRequest('shy', { neverJoin: true }));
  await cloud.joinNode('shy');
  t.ok(await node('shy'));
});

t.test("a Secret's kubeconfig sends the Node to another cluster, and may name no command", async (t) => {
  const access = (user) => ({
    'current-context': 'c',
    contexts: [{ name: 'c', context: { cluster: 'c', user: 'u' } }],
    clusters: [{ name: 'c', cluster: { server: cloud.url, 'insecure-skip-tls-verify': true } }],
    users: [{ name: 'u', user }],
  });
  const nowhere = join(dir, 'nowhere.yaml');
  writeFileSync(nowhere, stringify(access({})));
  const { driver } = await startCloud('second-cloud', nowhere);
  await driver.create(aRequest('guest', {}, { secret: { kubeconfig: readFileSync(kubeconfig) } }));
  t.ok(await untilNode('guest'));
  const secret = { kubeconfig: stringify(access({ exec: { command: 'true' } })) };
  await t.rejects(driver.create(aRequest('sly', {}, { secret })), { code: 'InvalidArgument', message: /user.exec/ });
});

t.test('a deleted pod stops, and its volume moves away', async (t) => {
  await cloud.driver.create(aRequest('host', {}));
  await untilNode('host');
  const storage = { accessModes: ['ReadWriteOnce'] };
  const csi = { driver: 'virtual', volumeHandle: 'disk-1', volumeAttributes: { detachDelay: '100ms' } };
  await kube.create(PersistentVolumes, {
    metadata: { name: 'data' },
    spec: { ...storage, capacity: { storage: '1Gi' }, csi },
  });
  await kube.create(PersistentVolumeClaims, {
    metadata: { name: 'data', namespace: 'default' },
    spec: { ...storage, resources: { requests: { storage: '1Gi' } }, volumeName: 'data' },
  });
  const volumes = [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }];
  const pod = await kube.create(Pods, aPod('database', { spec: { nodeName: 'host', volumes } }));
  const annotations = { [stopDelayAnnotation]: '1h' };
  const slow = await kube.create(Pods, aPod('slow', { metadata: { annotations }, spec: { nodeName: 'host' } }));
  const attachedTo = async () =>
    (await kube.list(VolumeAttachments)).map(({ spec, status }) => status?.attached && spec.nodeName);

  await until('the Node shows the volume', async () =>
    (await node('host')).status.volumesAttached?.[0].name.endsWith('disk-1'),
  );
  t.same(await attachedTo(), ['host']);
  t.same(await cloud.driver.volumeIds({ ...aRequest('any', {}), volumes: [{ csi }, { hostPath: {} }] }), ['disk-1']);

  await kube.delete(Pods, slow);
  await kube.evict(pod);
  await until('the volume is elsewhere', attachedTo, (nodes) => nodes.join() === 'virtual-spare');
  t.equal((await node('host')).status.volumesAttached, undefined);
  t.same(
    (await kube.list(Pods)).map(({ metadata }) => metadata.name),
    ['slow'],
  );
});

function check(namespace, providerSpec, args, options) {
  const file = join(dir, `${namespace}.yaml`);
  const metadata = { namespace };
  const objects = [aMachineClass(undefined, { metadata, providerSpec }), aSecret(undefined, { metadata })];
  writeFileSync(file, objects.map((object) => stringify(object)).join('---\n'));
  return millwright(['provider', 'check', file, `--provider=virtual=${cloud.url}`, ...args], options);
}

t.test('`provider check` asks first, passes on the virtual cloud and leaves no VM', async (t) => {
  for (const input of ['n\n', '']) {
    t.match(await check('asked', {}, [], { input }), { code: 1, stderr: /real VMs/ });
  }
  t.same(await cloud.vms('asked'), []);
  t.match(await check('asked', { readLag: '200ms' }, [], { input: 'y\n' }), { code: 0, stdout: /16 passed, 0 failed/ });
  t.same(
    (await cloud.vms('asked')).map(({ deletedAt }) => Boolean(deletedAt)),
    [true, true],
  );
});

t.test('`provider check` prints what fails', async (t) => {
  t.match(await check('flawed', { listError: 'Internal' }, ['--yes']), {
    code: 1,
    stdout: /failed +list shows.*\n.*Internal: list failed/,
  });
  t.same(await cloud.liveVms('flawed'), []);
  t.match(await check('flawed', {}, ['--yes', '--class=other']), { code: 1, stderr: /no MachineClass named other/ });
});
