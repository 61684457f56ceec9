/** The four built-in drivers, on their fakes, under a real controller. */
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import pidusage from 'pidusage';
import t from 'tap';
import { parseYaml } from '../../kube/client/yaml-file.ts';
import { MachineClasses, MachineDeployments, Nodes, Secrets } from '../../kube/kinds/resources.ts';
import { aNode, aSecret, secretData } from '../support/builders.ts';
import { azureKeys, azureSpec, azureStorage, startFakeAzure } from '../support/fake-azure.ts';
import { awsKeys, awsSpec, startFakeEc2 } from '../support/fake-ec2.ts';
import { gcpKeys, gcpSpec, startFakeGce } from '../support/fake-gce.ts';
import { openStackSpec, startFakeOpenStack, withCompanions } from '../support/fake-openstack.ts';
import { handleOn, phaseOf } from '../support/namespace.ts';
import { startSandbox } from '../support/sandbox.ts';
import { until } from '../support/until.ts';

Object.assign(process.env, { AWS_EC2_METADATA_DISABLED: 'true', METADATA_SERVER_DETECTION: 'none' });

// Every operation of a cloud lasts until the test moves the clouds' clock, so a crash is sure to come in the middle.
const step = 3_600_000;
const replicas = 3;
const kubeadmGroup = 'system:bootstrappers:kubeadm:default-node-token';

const ec2 = Object.assign(await startFakeEc2(), { readLag: { chaos: step } });
const gce = Object.assign(await startFakeGce(), { createMs: step, deleteMs: step, pageSize: 2 });
const azure = await startFakeAzure({ clock: gce, vmMs: step, companionMs: step, pageSize: 2 });
const openStack = await startFakeOpenStack({ clock: gce, serverMs: step, volumeMs: step, pageSize: 2 });
for (const stop of [ec2.stop, gce.stop, azure.close, openStack.close]) t.teardown(stop);

function finishOperations() {
  gce.skew += step;
  ec2.skew += step;
}

const dataDisks = [{ lun: 0, diskSizeGB: 10, storageAccountType: 'Premium_LRS', imageRef: { id: '/images/cache' } }];
const clouds = [
  {
    provider: 'AWS',
    fake: ec2,
    secret: awsKeys(),
    providerSpec: awsSpec('chaos', { srcAndDstChecksEnabled: false }),
    vms: () => ec2.live('chaos').map(({ tags }) => tags.Name),
  },
  {
    provider: 'GCP',
    fake: gce,
    secret: gcpKeys(),
    providerSpec: gcpSpec('chaos'),
    vms: () => gce.live().map(({ name }) => name),
  },
  {
    provider: 'Azure',
    fake: azure,
    secret: azureKeys,
    providerSpec: azureSpec('chaos', { properties: { storageProfile: azureStorage({ dataDisks }) } }),
    vms: azure.vms,
    companions: azure.companions,
    companionsOfVm: 3,
  },
  {
    provider: 'OpenStack',
    fake: openStack,
    secret: openStack.secret,
    providerSpec: openStackSpec('chaos', withCompanions()),
    vms: openStack.vms,
    companions: openStack.companions,
    companionsOfVm: 2,
  },
].map((cloud) => ({ companions: () => [], companionsOfVm: 0, ...cloud }));

const sandbox = await startSandbox(t, {
  workers: 0,
  flags: [
    `--aws-endpoint=${ec2.url}`,
    `--gcp-endpoint=${gce.url}`,
    `--azure-endpoint=${azure.url}`,
    `--azure-login-endpoint=${azure.url}`,
    ...['gcp', 'azure', 'openstack'].map((cloud) => `--${cloud}-read-lag=1s`),
    `--bootstrap-token-auth-extra-groups=${kubeadmGroup}`,
  ],
});

const resourcesOf = (cloud) => [...cloud.vms(), ...cloud.companions()];

/** Starts a worker, lets it get to work on every cloud, then kills it and empties Redis. */
async function crashOnce(isFinished) {
  const before = clouds.map(({ fake }) => fake.requests.length);
  const worker = await sandbox.startWorker();
  for (const [n, cloud] of clouds.entries()) {
    const isAtWork = () => cloud.fake.requests.length > before[n] + 1 && resourcesOf(cloud).length > 0;
    await until(`${cloud.provider} is at work`, async () => isAtWork() || isFinished(cloud), { every: 20 });
  }
  await worker.kill('SIGKILL');
  await sandbox.redis.flushall();
  finishOperations();
}

/** Starts a worker that lives, while the clouds take a moment for each operation. */
async function recover(t) {
  const ticker = setInterval(finishOperations, 200);
  const worker = await sandbox.startWorker();
  t.teardown(() => Promise.all([clearInterval(ticker), worker.kill('SIGKILL')]));
  return worker;
}

async function joinNodes(ns, count) {
  const isPending = (machine) => phaseOf(machine) === 'Pending';
  const pending = (all) => all.length === count && all.every(isPending);
  for (const { metadata, spec } of await until(`${ns.name} has VMs`, ns.machines, pending, { timeout: 180_000 })) {
    const node = aNode(metadata.labels.node, {
      metadata: { namespace: undefined },
      spec: { providerID: spec.providerID },
    });
    await sandbox.kube.create(Nodes, node);
  }
  return ns.untilRunning(count);
}

t.test('workers killed and Redis emptied in mid-create leave one VM for each Machine', async (t) => {
  ec2.failNext('RunInstances', 'lost-reply');
  gce.failNext('insert', 'lost-reply');
  for (const cloud of clouds) {
    const { provider, providerSpec, secret } = cloud;
    const ns = await sandbox.namespace({ name: provider.toLowerCase(), secret: { data: secretData(secret) } });
    await ns.createClass('real', { provider, providerSpec });
    await ns.createDeployment(ns.name, { spec: { replicas, template: { spec: { class: { name: 'real' } } } } });
    cloud.ns = ns;
  }
  await crashOnce(() => false);
  for (const { ns, provider } of clouds) {
    t.same(
      (await ns.machines()).map(phaseOf).filter((phase) => phase === 'Pending'),
      [],
      `${provider} was in mid-create`,
    );
  }
  for (const _again of [1, 2]) await crashOnce(({ vms }) => vms().length === replicas);

  const worker = await recover(t);
  for (const { provider, ns, vms, companions, companionsOfVm } of clouds) {
    const names = (await joinNodes(ns, replicas)).map(({ metadata }) => metadata.name);
    t.same(vms().sort(), names.sort(), provider);
    t.equal(companions().length, replicas * companionsOfVm, `${provider}'s companions`);
  }
  t.same([ec2.instances.length, gce.instances.length], [replicas, replicas], 'and none was made and thrown away');
  t.comment(`a worker that has used four clouds holds ${Math.round((await pidusage(worker.pid)).memory / 1e6)} MB`);
});

t.test('the same in mid-delete, and in mid-create of machines that are deleted, leaves nothing', async (t) => {
  for (const { ns } of clouds) await ns.scale(ns.name, replicas + 1);
  const worker = await sandbox.startWorker();
  for (const cloud of clouds) {
    await until('one more is begun', () => resourcesOf(cloud).length > replicas * (1 + cloud.companionsOfVm));
  }
  await worker.kill('SIGKILL');
  await sandbox.redis.flushall();

  ec2.failNext('TerminateInstances', 'lost-reply');
  gce.failNext('delete', 'lost-reply');
  for (const { ns } of clouds) await ns.scale(ns.name, 0);
  const deleting = await sandbox.startWorker();
  await until('every cloud is deleting', () =>
    [
      ec2.sent('TerminateInstances'),
      gce.sent('delete'),
      ...[azure, openStack].map(({ requests }) => requests.filter(({ method }) => method === 'DELETE')),
    ].every(({ length }) => length > 0),
  );
  await deleting.kill('SIGKILL');
  await sandbox.redis.flushall();
  await crashOnce((cloud) => resourcesOf(cloud).length === 0);

  await recover(t);
  for (const cloud of clouds) {
    await cloud.ns.untilRunning(0, { timeout: 180_000 });
    t.same(resourcesOf(cloud), [], cloud.provider);
  }
  t.same(await sandbox.kube.list(Nodes), []);
});

t.test("the kubeadm guide's machine gets a token that signs in until its Node has joined", async (t) => {
  const guide = readFileSync('docs/kubeadm.md', 'utf8');
  const block = (language) => new RegExp(`\`\`\`${language}\\n(.*?)\`\`\``, 's').exec(guide)[1];
  t.match(guide, `MILLWRIGHT_BOOTSTRAP_TOKEN_AUTH_EXTRA_GROUPS=${kubeadmGroup}`);
  const [machineClass, deployment] = parseYaml(Buffer.from(block('yaml')), 'the guide');
  await sandbox.kube.create(
    Secrets,
    aSecret('workers', { data: secretData({ ...gcpKeys(), userData: block('bash') }) }),
  );
  await sandbox.kube.create(MachineClasses, machineClass);
  await sandbox.kube.create(MachineDeployments, deployment);
  await recover(t);

  const { name, metadata } = await until('the VM is made', () =>
    gce.live().find(({ name }) => name.startsWith('workers-')),
  );
  const [, token] = new RegExp(`--token '(\\w{6}\\.\\w{16})' --node-name '${name}'`).exec(metadata.items[0].value);
  const [config] = parseYaml(readFileSync(sandbox.kubeconfig), 'the kubeconfig');
  const kubeconfig = join(sandbox.dir, 'bootstrap.kubeconfig');
  writeFileSync(
    kubeconfig,
    JSON.stringify({ ...config, users: config.users.map(({ name }) => ({ name, user: { token } })) }),
  );
  const whoAmI = () => sandbox.kubectl(['auth', 'whoami', `--kubeconfig=${kubeconfig}`]);
  t.match(await whoAmI(), { code: 0, stdout: kubeadmGroup });
  await joinNodes(handleOn(sandbox, 'default'), 1);
  t.match(await until('the token is refused', whoAmI, ({ code }) => code !== 0, { every: 2000 }), {
    stderr: /Unauthorized/,
  });
});
