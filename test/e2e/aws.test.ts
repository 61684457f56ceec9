import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  DescribeInstanceAttributeCommand,
  DescribeInstancesCommand,
  DescribeVolumesCommand,
} from '@aws-sdk/client-ec2';
import pMap from 'p-map';
import t from 'tap';
import { readYamlFile } from '../../kube/client/yaml-file.ts';
import { MachineClasses, Machines, Nodes, Secrets } from '../../kube/kinds/resources.ts';
import { redisKey } from '../../queue/redis/keys.ts';
import {
  aMachine,
  aMachineClass,
  aNode,
  aSecret,
  className,
  merged,
  secretData,
  secretName,
} from '../support/builders.ts';
import { awsKeys, awsSpec, ownershipTags, startFakeEc2 } from '../support/fake-ec2.ts';
import { startMoto } from '../support/moto.ts';
import { phaseOf } from '../support/namespace.ts';
import { startSandbox } from '../support/sandbox.ts';
import { clientFor } from '../support/servers.ts';
import { until } from '../support/until.ts';
import { upstreamData } from '../support/upstream.ts';

// Every process inherits an identity of its own, which no request may ever be signed with.
Object.assign(process.env, {
  AWS_EC2_METADATA_DISABLED: 'true',
  AWS_ACCESS_KEY_ID: 'AKIAWORKER',
  AWS_SECRET_ACCESS_KEY: 'worker',
});

const region = 'eu-west-1';
const ec2 = await startFakeEc2();
t.teardown(ec2.stop);
const [sandbox, moto] = await Promise.all([
  startSandbox(t, { workers: 0, flags: [`--aws-endpoint=${ec2.url}`] }),
  startMoto(t, { region, instanceProfile: 'iam-name' }),
]);

let accounts = 0;

/** A namespace that is also a cluster of that name, in an account of its own. */
async function awsNamespace(name, { spec = {}, keys = awsKeys(String(++accounts).padStart(12, '0')) } = {}) {
  const ns = await sandbox.namespace({ name, secret: { data: secretData(keys) } });
  await ns.edit(MachineClasses, className, { provider: 'AWS', providerSpec: awsSpec(name, spec) });
  return ns;
}

async function joinAll(ns, count) {
  const machines = await until(`${count} machines are Pending`, ns.machines, (all) => {
    return all.length === count && all.every((machine) => phaseOf(machine) === 'Pending');
  });
  for (const { metadata, spec } of machines) {
    // As on AWS, the Node's id has the zone where the Machine's has the region.
    const providerID = spec.providerID.replace(region, `${region}a`);
    await sandbox.kube.create(
      Nodes,
      aNode(metadata.labels.node, { metadata: { namespace: undefined }, spec: { providerID } }),
    );
  }
  return ns.untilRunning(count);
}

const untilError = (ns, name, code) =>
  until(
    `${name} shows ${code}`,
    () => ns.machine(name),
    (machine) => machine.status?.lastOperation?.errorCode === code,
  );

const sample = join(upstreamData, 'manifests/aws-machine-class.yaml');
const withoutSample = existsSync(sample) ? false : `upstream's sample is not at ${sample}`;

t.test("upstream's sample class takes a deployment from 0 to 3 to 0 on moto", { skip: withoutSample }, async (t) => {
  const worker = await sandbox.startWorker([], { MILLWRIGHT_AWS_ENDPOINT: moto.url });
  t.teardown(() => worker.kill('SIGTERM'));
  const ns = await sandbox.namespace({ name: 'moto' });
  await sandbox.kube.create(
    Secrets,
    aSecret('test-secret', { metadata: { namespace: ns.name }, data: secretData(awsKeys()) }),
  );
  const networkInterfaces = [{ subnetID: moto.subnetID, securityGroupIDs: [moto.securityGroupID] }];
  const filledIn = merged(readYamlFile(sample)[0], {
    metadata: { namespace: ns.name },
    secretRef: { namespace: ns.name },
    providerSpec: { ami: moto.image.ImageId, region, networkInterfaces },
  });
  await sandbox.kube.create(MachineClasses, filledIn);
  await ns.createDeployment('web', { spec: { replicas: 0, template: { spec: { class: { name: 'test-mc' } } } } });
  await ns.scale('web', 3);
  const machines = await joinAll(ns, 3);

  const instances = async () =>
    (await moto.ec2.send(new DescribeInstancesCommand())).Reservations.flatMap((each) => each.Instances);
  const made = await instances();
  t.equal(made.length, 3);
  for (const { metadata, spec } of machines) {
    const instance = made.find(({ InstanceId }) => spec.providerID === `aws:///${region}/${InstanceId}`);
    t.match(instance, {
      PrivateDnsName: metadata.labels.node,
      ImageId: moto.image.ImageId,
      InstanceType: 't2.large',
      KeyName: 'key-value-pair-name',
      InstanceLifecycle: 'spot',
      IamInstanceProfile: { Arn: /iam-name$/ },
      NetworkInterfaces: [{ SubnetId: moto.subnetID, Groups: [{ GroupId: moto.securityGroupID }] }],
      MetadataOptions: { HttpEndpoint: 'enabled', HttpTokens: 'optional', HttpPutResponseHopLimit: 1 },
    });
    const tags = { ...filledIn.providerSpec.tags, Name: metadata.name, 'machine.sapcloud.io/namespace': ns.name };
    const tagsOf = ({ Tags }) => Object.fromEntries(Tags.map(({ Key, Value }) => [Key, Value]));
    t.same(tagsOf(instance), tags);

    const VolumeIds = instance.BlockDeviceMappings.map(({ Ebs }) => Ebs.VolumeId);
    const { Volumes } = await moto.ec2.send(new DescribeVolumesCommand({ VolumeIds }));
    t.same(
      Object.fromEntries(
        Volumes.map((disk) => [disk.Attachments[0].Device, [disk.Size, disk.VolumeType, disk.Encrypted, tagsOf(disk)]]),
      ),
      { [moto.image.RootDeviceName]: [50, 'gp2', false, tags], '/dev/sdb': [50, 'gp2', true, tags] },
    );
    const { UserData } = await moto.ec2.send(
      new DescribeInstanceAttributeCommand({ InstanceId: instance.InstanceId, Attribute: 'userData' }),
    );
    t.match(
      Buffer.from(UserData.Value, 'base64').toString(),
      new RegExp(`^join --token \\w{6}\\.\\w{16} --name ${metadata.name}$`),
    );
  }

  await ns.scale('web', 0);
  await ns.untilRunning(0);
  t.same(
    (await instances()).map(({ State }) => State.Name),
    ['terminated', 'terminated', 'terminated'],
  );
  t.same(await sandbox.kube.list(Nodes), []);
});

t.test('`provider check` passes on moto', async (t) => {
  const networkInterfaces = [{ subnetID: moto.subnetID, securityGroupIDs: [moto.securityGroupID] }];
  const providerSpec = awsSpec('check', { ami: moto.image.ImageId, iam: { name: 'iam-name' }, networkInterfaces });
  const items = [
    aMachineClass(className, { provider: 'AWS', providerSpec }),
    aSecret(secretName, { stringData: awsKeys() }),
  ];
  const file = join(sandbox.dir, 'moto-class.json');
  writeFileSync(file, JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
  const { code, stdout } = await sandbox.millwright(['provider', 'check', file, '--yes', `--aws-endpoint=${moto.url}`]);
  t.match({ code, stdout }, { code: 0, stdout: /17 passed, 0 failed, 1 skipped/ });
});

t.test('with three workers and an endpoint that misbehaves', async (t) => {
  await Promise.all([1, 2, 3].map(() => sandbox.startWorker()));
  t.jobs = 10;

  t.test('a lost reply and 90 s of read lag end with one instance', async (t) => {
    const ns = await awsNamespace('lost');
    ec2.readLag.lost = 90_000;
    ec2.failNext('RunInstances', 'lost-reply', { cluster: 'lost' });
    await ns.createMachine('lost-1');
    const [{ spec }] = await joinAll(ns, 1);
    t.same(
      ec2.of('lost').map(({ id }) => `aws:///${region}/${id}`),
      [spec.providerID],
    );

    await ns.delete(Machines, 'lost-1');
    const [instance] = ec2.of('lost');
    const lookUps = () => ec2.sent('DescribeInstances').filter(({ params }) => params['InstanceId.1'] === instance.id);
    const before = lookUps().length;
    await until('the hidden instance is sought again and again', () => lookUps().length >= before + 3);
    t.equal(instance.state, 'running');
    instance.visibleAt = 0;
    await ns.untilGone(Machines, 'lost-1');
    t.same(ec2.live('lost'), [], '"not found" did not pass for deleted');
  });

  t.test('a parameter mismatch ends with one instance', async (t) => {
    const ns = await awsNamespace('mismatch');
    ec2.readLag.mismatch = 90_000;
    // A worker may use the old class for two seconds after the edit. Answered, that repeat would leave no mismatch.
    const when = ({ InstanceType }) => InstanceType === 'm5.large';
    ec2.failNext('RunInstances', 'lost-reply', { cluster: 'mismatch', times: Infinity, when });
    await ns.createMachine('mismatch-1');
    const instance = await until('an instance is launched', () => ec2.of('mismatch')[0]);
    await ns.edit(MachineClasses, className, { providerSpec: { machineType: 'm5.xlarge' } });
    await until('the instance is sought by its token', () =>
      ec2.requests.some(({ params }) => params['Filter.1.Value.1'] === instance.token),
    );
    instance.visibleAt = 0;
    t.match(await ns.untilPhase('mismatch-1', 'Pending'), { spec: { providerID: instance.id } });
    t.equal(ec2.of('mismatch').length, 1);
  });

  t.test('throttling ends with one instance', async (t) => {
    const ns = await awsNamespace('throttled');
    ec2.failNext('RunInstances', 'RequestLimitExceeded', { cluster: 'throttled' });
    await ns.createMachine('throttled-1');
    await ns.untilPhase('throttled-1', 'Pending');
    t.same(
      (await ns.events()).filter(({ type }) => type === 'Warning'),
      [],
      'and is no failure',
    );
    t.equal(ec2.of('throttled').length, 1);
  });

  t.test('a capacity error shows as ResourceExhausted after one request', async (t) => {
    const ns = await awsNamespace('full');
    ec2.failNext('RunInstances', 'InsufficientInstanceCapacity', { cluster: 'full', times: Infinity });
    await ns.createMachine('full-1');
    const { status } = await untilError(ns, 'full-1', 'ResourceExhausted');
    t.match(status.lastOperation.description, /InsufficientInstanceCapacity/);
    t.notMatch(
      JSON.stringify([status, sandbox.logs()]),
      /am9pbiAtLXRva2Vu/,
      'the user data that EC2 quoted is left out',
    );
    await ns.delete(Machines, 'full-1');
    await ns.untilGone(Machines, 'full-1');
  });

  t.test("upstream's instance is adopted, and deleted although its class was broken meanwhile", async (t) => {
    const ns = await awsNamespace('adopted');
    await ns.createMachine('adopted-0');
    const instance = ec2.plant({ ...ownershipTags('adopted'), Name: 'adopted-1' });
    await ns.createMachine('adopted-1');
    await joinAll(ns, 2);
    t.match(await ns.machine('adopted-1'), { spec: { providerID: instance.id } });
    t.equal(ec2.of('adopted').length, 2);

    const breakIt = { providerSpec: { ami: '', blockDevices: 'none' } };
    await t.rejects(ns.edit(MachineClasses, className, breakIt), { message: /providerSpec\.ami/ });
    // Admission fails open, and does not see the controller's own user.
    const asController = ['--kubeconfig', sandbox.env.MILLWRIGHT_CONTROL_KUBECONFIG, 'replace', '-f', '-'];
    const input = JSON.stringify(merged(await ns.get(MachineClasses, className), breakIt));
    t.match(await sandbox.kubectl(asController, { input }), { code: 0 });
    for (const name of ['adopted-0', 'adopted-1']) await ns.delete(Machines, name);
    await ns.untilRunning(0);
    t.same(ec2.live('adopted'), []);
    t.equal(await sandbox.kube.get(Nodes, { name: instance.nodeName }), undefined);
  });

  t.test("empty credentials do not fall back to the worker's own", async (t) => {
    const ns = await awsNamespace('keyless', { keys: { providerAccessKeyId: '', providerSecretAccessKey: '' } });
    await ns.createMachine('keyless-1');
    t.match(
      (await untilError(ns, 'keyless-1', 'InvalidArgument')).status.lastOperation.description,
      /providerAccessKeyId/,
    );
    t.same(
      ec2.requests.filter(({ keyId }) => keyId === 'AKIAWORKER'),
      [],
    );
  });

  t.test('a class of an unknown provider is accepted with a warning, and its machines say why they wait', async (t) => {
    const ns = await sandbox.namespace({ name: 'unknown' });
    const input = JSON.stringify(aMachineClass('metal', { metadata: { namespace: ns.name }, provider: 'Metal' }));
    t.match(await sandbox.kubectl(['create', '-f', '-'], { input }), { code: 0, stderr: /Warning: .*"Metal"/ });
    await ns.createMachine('unknown-1', { spec: { class: { name: 'metal' } } });
    await until('an Event names the provider', ns.events, (events) =>
      events.some(({ message }) => message.includes('Metal')),
    );
    t.equal(phaseOf(await ns.machine('unknown-1')), undefined);
  });
});

t.test('500 machines in two clusters of one account launch no faster than the bucket allows', async (t) => {
  const [perSecond, burst] = [2, 5];
  const clusters = await Promise.all(
    ['crowd-a', 'crowd-b'].map((name) => awsNamespace(name, { keys: awsKeys('999999999999', name.at(-1)) })),
  );
  const launches = () => ec2.sent('RunInstances').filter(({ keyId }) => keyId.endsWith('999999999999'));
  for (const ns of clusters) await ns.edit(Secrets, secretName, { data: secretData({ userData: 'needs no token' }) });
  await clusters[0].createMachine('early');
  await clusters[0].untilPhase('early', 'Pending');

  // They are made during a pause, so that all ask at once and the bucket is judged from that moment.
  await sandbox.millwright(['queue', 'pause']);
  const controller = clientFor(t, sandbox.env.MILLWRIGHT_CONTROL_KUBECONFIG);
  const crowd = clusters.flatMap(({ name: namespace }) =>
    Array.from({ length: 250 }, (_, n) => aMachine(`${namespace}-${n}`, { metadata: { namespace } })),
  );
  await pMap(crowd, (machine) => controller.create(Machines, machine), { concurrency: 20 });
  const startedAt = Date.now();
  const before = launches().length;
  await sandbox.millwright(['queue', 'resume']);
  const line = redisKey.bucket(`aws:999999999999:${region}:RunInstances:line:urgent`);
  await until(
    'many wait for a token',
    () => sandbox.redis.zcard(line),
    (waiting) => waiting >= 200,
    { timeout: 240_000 },
  );

  await clusters[0].delete(Machines, 'early');
  await clusters[0].untilGone(Machines, 'early');
  t.ok(launches().length < 500, 'a deletion does not wait behind them');
  const soFar = launches().length;
  await until('ten more are launched', () => launches().length >= soFar + 10);

  const times = launches()
    .slice(before)
    .map(({ at }) => at);
  t.same(
    times.filter((at, n) => n + 1 > burst + (perSecond * (at - startedAt)) / 1000),
    [],
    'never ahead of the bucket',
  );
  const machines = (await Promise.all(clusters.map((ns) => ns.machines()))).flat();
  t.equal(machines.length, 500);
  t.same(
    machines.map(phaseOf).filter((phase) => phase && phase !== 'Pending'),
    [],
    'waiting is no failure',
  );
  const updated = sandbox
    .audit()
    .flatMap(({ verb, objectRef }) => (verb === 'update' && objectRef.resource === 'machines' ? [objectRef.name] : []));
  const waiting = await sandbox.redis.zrange(line, 0, -1);
  const spared = waiting.filter((waiter) => updated.filter((name) => waiter.endsWith(`/${name}`)).length === 1);
  t.ok(spared.length > 0, `${spared.length} of ${waiting.length} got in line with no write but their finalizer`);
});
