import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { aws } from '../../../providers/aws/descriptor.ts';
import { checkContract } from '../../../providers/contract/run.ts';
import { aRequest, recorded, recordingMeter } from '../../support/driver-requests.ts';
import { account, awsKeys, awsSpec, ownershipTags, startFakeEc2 } from '../../support/fake-ec2.ts';

// An identity of the worker's own, which no request may ever be signed with.
Object.assign(process.env, {
  AWS_EC2_METADATA_DISABLED: 'true',
  AWS_ACCESS_KEY_ID: 'AKIAWORKER',
  AWS_SECRET_ACCESS_KEY: 'worker',
  AWS_SESSION_TOKEN: 'worker',
});

const namespaceTag = 'machine.sapcloud.io/namespace';

async function setUp(t, { settings = {}, buckets = undefined } = {}) {
  const ec2 = await startFakeEc2();
  t.teardown(ec2.stop);
  const meter = recordingMeter();
  const driver = await aws.load({
    settings: { ...aws, endpoints: { endpoint: new URL(ec2.url) }, ...settings },
    meter,
    buckets,
    clock: ec2,
  });
  return { ec2, driver, meter };
}

const request = (name, spec = {}, options = {}) =>
  aRequest(name, awsSpec('test', spec), { secret: awsKeys(), ...options });

t.test('the driver keeps the contract on an endpoint whose reads lag by 90 s', async (t) => {
  const { ec2, driver } = await setUp(t);
  ec2.readLag.test = 90_000;
  const time = { now: ec2.now, sleep: async (ms) => void Object.assign(ec2, { skew: ec2.skew + ms }) };
  const findings = [];
  const subject = { ...request('any', { srcAndDstChecksEnabled: false }), driver, time, runId: 'run' };
  await checkContract(subject, (finding) => findings.push(finding));
  t.same(
    findings.filter(({ verdict }) => verdict !== 'passed').map(({ detail }) => detail),
    ['no call answered "in progress"'],
  );
  t.same([ec2.of('test').length, ec2.live('test').length], [2, 0]);
});

t.test('a launch carries the whole class, whatever the case of its keys', async (t) => {
  const { ec2, driver } = await setUp(t);
  const create = request('web-1', {
    machineType: null,
    MACHINETYPE: 'c7i.large',
    keyname: 'ops',
    iam: { ARN: 'arn:aws:iam::1:instance-profile/nodes' },
    tags: { ...ownershipTags('test'), Name: 'ignored', [namespaceTag]: 'forged' },
    blockDevices: [
      {
        deviceName: '/dev/sdb',
        ebs: { volumeSize: 9, volumeType: 'io1', iops: 300, snapshotId: 'snap-1', kmsKeyID: 'k' },
      },
      {
        deviceName: '/root',
        ebs: {
          volumeSize: 20,
          volumeType: 'gp3',
          iops: 0,
          throughput: 200,
          encrypted: true,
          deleteOnTermination: false,
        },
      },
    ],
    networkInterfaces: [
      { subnetId: 's-1', securityGroupIds: ['a', 'b'], associatePublicIPAddress: false, ipv6AddressCount: 1 },
      { subnetID: 's-2', securityGroupIDs: ['a'], interfaceType: 'efa', networkCardIndex: 1, description: 'fast' },
    ],
    instanceMetadataOptions: { httpTokens: 'required', httpPutResponseHopLimit: 2, httpEndpoint: '' },
    cpuOptions: { coreCount: 2, threadsPerCore: 1, amdSevSnp: 'enabled' },
    capacityReservation: { capacityReservationId: 'cr-1' },
    placement: { tenancy: 'host', hostId: 'h-1', partitionNumber: 1 },
    spotPrice: '',
    ebsOptimized: true,
    monitoring: true,
    strayKey: 1,
  });
  create.secret.userData = Buffer.from([0x1f, 0x8b, 0xff]);
  const vm = await driver.create(create);
  t.match(vm, { providerID: `aws:///eu-west-1/${ec2.instances[0].id}`, nodeName: ec2.instances[0].nodeName });

  const sent = Object.entries(ec2.sent('RunInstances')[0].params).map((pair) => pair.join('='));
  const tags = ['Name=web-1', 'kubernetes.io/cluster/test=1', 'kubernetes.io/role/node=1', `${namespaceTag}=default`];
  const tagLines = ['instance', 'volume', 'network-interface'].flatMap((type, n) => [
    `TagSpecification.${n + 1}.ResourceType=${type}`,
    ...tags.flatMap((tag, m) =>
      ['Key', 'Value'].map((part, p) => `TagSpecification.${n + 1}.Tag.${m + 1}.${part}=${tag.split('=')[p]}`),
    ),
  ]);
  const expected = `Version=2016-11-15 ClientToken=${create.token} MinCount=1 MaxCount=1 ImageId=ami-0123abcd
    InstanceType=c7i.large KeyName=ops UserData=H4v/ IamInstanceProfile.Arn=arn:aws:iam::1:instance-profile/nodes
    BlockDeviceMapping.1.DeviceName=/dev/sdb BlockDeviceMapping.1.Ebs.VolumeType=io1 BlockDeviceMapping.1.Ebs.VolumeSize=9
    BlockDeviceMapping.1.Ebs.Iops=300 BlockDeviceMapping.1.Ebs.SnapshotId=snap-1 BlockDeviceMapping.1.Ebs.Encrypted=false
    BlockDeviceMapping.1.Ebs.DeleteOnTermination=true
    BlockDeviceMapping.2.DeviceName=/dev/xvda BlockDeviceMapping.2.Ebs.VolumeType=gp3 BlockDeviceMapping.2.Ebs.VolumeSize=20
    BlockDeviceMapping.2.Ebs.Throughput=200 BlockDeviceMapping.2.Ebs.Encrypted=true
    BlockDeviceMapping.2.Ebs.DeleteOnTermination=false
    NetworkInterface.1.SubnetId=s-1 NetworkInterface.1.SecurityGroupId.1=a NetworkInterface.1.SecurityGroupId.2=b
    NetworkInterface.1.AssociatePublicIpAddress=false NetworkInterface.1.Ipv6AddressCount=1 NetworkInterface.1.PrimaryIpv6=true
    NetworkInterface.1.DeviceIndex=0 NetworkInterface.1.DeleteOnTermination=true
    NetworkInterface.2.SubnetId=s-2 NetworkInterface.2.SecurityGroupId.1=a NetworkInterface.2.InterfaceType=efa
    NetworkInterface.2.NetworkCardIndex=1 NetworkInterface.2.Description=fast NetworkInterface.2.DeviceIndex=1
    NetworkInterface.2.DeleteOnTermination=true
    MetadataOptions.HttpTokens=required MetadataOptions.HttpPutResponseHopLimit=2
    CpuOptions.CoreCount=2 CpuOptions.ThreadsPerCore=1 CpuOptions.AmdSevSnp=enabled
    CapacityReservationSpecification.CapacityReservationTarget.CapacityReservationId=cr-1
    Placement.Tenancy=host Placement.HostId=h-1 Placement.PartitionNumber=1
    InstanceMarketOptions.MarketType=spot InstanceMarketOptions.SpotOptions.SpotInstanceType=one-time`;
  t.same(sent.sort(), [...expected.split(/\s+/), ...tagLines].sort());
});

t.test('the market and the placement come from the first source that gives one', async (t) => {
  const { ec2, driver } = await setUp(t);
  const placed = (json) => ({
    spec: { nodeTemplate: { metadata: { annotations: { 'machine.sapcloud.io/awsPlacement': json } } } },
  });
  const market = 'InstanceMarketOptions';
  const spot = [
    `${market}.MarketType=spot`,
    `${market}.SpotOptions.MaxPrice=0.5`,
    `${market}.SpotOptions.SpotInstanceType=one-time`,
  ];
  for (const [n, [spec, machine, expected]] of [
    [{}, {}, []],
    [{ spotPrice: null }, {}, []],
    [{ spotPrice: '0.5' }, {}, spot],
    [
      { spotPrice: '0.5', instanceMarketOptions: { marketType: 'capacity-block' } },
      {},
      [`${market}.MarketType=capacity-block`],
    ],
    [{}, placed('{"availabilityZone": "eu-west-1a"}'), ['Placement.AvailabilityZone=eu-west-1a']],
    [{ placement: { groupId: 'pg-1' } }, placed('{"tenancy": "host"}'), ['Placement.GroupId=pg-1']],
    [{}, placed('{}'), []],
    [{}, placed(''), []],
  ].entries()) {
    await driver.create(request(`m-${n}`, spec, { machine }));
    const sent = Object.entries(ec2.requests.at(-1).params).map((pair) => pair.join('='));
    t.same(sent.filter((line) => /^(InstanceMarket|Placement)/.test(line)).sort(), expected);
  }
  await t.rejects(driver.create(request('bad', {}, { machine: placed('{') })), {
    code: 'Internal',
    message: /awsPlacement/,
  });
  t.equal(ec2.sent('DescribeImages').length, 1, 'the image is described once');
});

t.test('one token gives one instance', async (t) => {
  await t.test('after a lost reply, while reads show nothing', async (t) => {
    const { ec2, driver } = await setUp(t);
    ec2.readLag.test = 90_000;
    ec2.failNext('RunInstances', 'lost-reply');
    const create = request('web-1');
    await t.rejects(driver.create(create), { code: 'Unavailable', inDoubt: true });
    t.match((await driver.create(create)).providerID, ec2.instances[0].id);
    t.equal(ec2.instances.length, 1);
  });

  await t.test('when the user data changed in between, even if the tags did too', async (t) => {
    const { ec2, driver } = await setUp(t);
    ec2.readLag.test = 90_000;
    const create = request('web-1');
    const vm = await driver.create(create);
    const changed = { ...request('web-1', { tags: ownershipTags('renamed') }), token: create.token };
    changed.secret.userData = Buffer.from('another bootstrap token');
    await t.rejects(driver.create(changed), { name: 'InProgress' });
    ec2.failNext('DescribeInstances', 'RequestLimitExceeded', {
      when: (params) => params['Filter.1.Name'] === 'client-token',
    });
    await t.rejects(driver.create(changed), { name: 'InProgress' }, 'a rate limit in the search is a wait too');
    ec2.skew = 90_000;
    t.equal((await driver.create(changed)).providerID, vm.providerID);
    t.equal(ec2.instances.length, 1);
  });

  await t.test('and is given up once its instance has ended', async (t) => {
    const { ec2, driver } = await setUp(t);
    const create = request('web-1');
    await driver.create(create);
    ec2.instances[0].state = 'terminated';
    await t.rejects(driver.create(create), { code: 'Aborted', inDoubt: false });
  });
});

t.test('errors get their codes and keep the request id', async (t) => {
  const { ec2, driver, meter } = await setUp(t);
  const table = [
    ['InsufficientInstanceCapacity', 'ResourceExhausted', false],
    ['VcpuLimitExceeded', 'ResourceExhausted', false],
    ['InsufficientFreeAddressesInSubnet', 'ResourceExhausted', false],
    ['Unsupported', 'ResourceExhausted', false],
    ['InternalError', 'Unavailable', true],
    ['AuthFailure', 'Unauthenticated', false],
    ['UnauthorizedOperation', 'PermissionDenied', false],
    ['InvalidSubnetID.NotFound', 'InvalidArgument', false],
    ['IdempotentInstanceTerminated', 'Aborted', false],
    ['SomethingNew', 'Internal', false],
  ];
  for (const [awsCode, code, inDoubt] of table) {
    ec2.failNext('RunInstances', awsCode);
    const message = `RunInstances: ${awsCode}: refused ${btoa('#cloud-config for a test')} (request req-1)`;
    await t.rejects(driver.create(request('web-1')), { code, inDoubt, message }, awsCode);
  }
  t.equal(ec2.sent('RunInstances').length, table.length, 'the SDK retries nothing');
  t.has(meter.counts, {
    'mcm_cloud_api_requests_total{aws,RunInstances}': table.length,
    'mcm_cloud_api_requests_failed_total{aws,RunInstances}': table.length,
    'mcm_cloud_api_api_request_duration_seconds{aws,DescribeImages}': 1,
  });
  await t.rejects(driver.create(request('web-1', { ami: 'ami-other' })), { code: 'NotFound', message: /ami-other/ });
  await t.rejects(driver.create(request('web-1', {}, { secret: { ...awsKeys(), userData: '' } })), {
    message: /userData/,
  });

  ec2.failNext('RunInstances', 'silence');
  const slow = { ...request('web-1'), signal: AbortSignal.timeout(300) };
  await t.rejects(driver.create(slow), { code: 'DeadlineExceeded', inDoubt: true });
});

t.test("a list has every page of the cluster's instances, or fails", async (t) => {
  const { ec2, driver } = await setUp(t);
  ec2.pageSize = 2;
  const tags = ownershipTags('test');
  for (const Name of ['a', 'b', 'c']) ec2.plant({ ...tags, Name, [namespaceTag]: 'default' });
  ec2.plant({ ...tags, Name: 'foreign', [namespaceTag]: 'other' });
  ec2.plant({ ...tags, Name: 'ended' }, { state: 'terminated' });
  ec2.plant({ ...ownershipTags('another'), Name: 'stranger' });
  ec2.plant(tags, { state: 'stopped' });
  const listed = await driver.list(request('any'));
  t.same(
    listed.map((vm) => `${vm.namespace}/${vm.machineName}`),
    ['default/a', 'default/b', 'default/c', 'undefined/'],
  );

  for (const fault of ['InternalError', 'lost-reply', 'empty-body', 'endless-body']) {
    const lift = ec2.failNext('DescribeInstances', fault, { times: 2, when: (params) => params.NextToken === '4' });
    await t.rejects(driver.list(request('any')), { code: 'Unavailable' }, fault);
    lift();
  }
  ec2.pageSize = 0;
  await t.rejects(driver.list(request('any')), { message: /circle/ });
  ec2.pageSize = 1;
  for (let n = 0; n < 500; n++) ec2.plant(tags);
  await t.rejects(driver.list(request('any')), { message: /more than 500 pages/ });
});

t.test('a connection that EC2 has just closed fails no creation', async (t) => {
  const { ec2, driver } = await setUp(t);
  for (const action of ['DescribeInstances', 'DescribeImages']) ec2.failNext(action, 'lost-reply');
  t.match(await driver.create(request('web-1')), { providerID: ec2.of('test')[0].id });
});

t.test('status tells none, one, several and ended apart', async (t) => {
  const { ec2, driver } = await setUp(t);
  const ask = request('web-1');
  await t.rejects(driver.status(ask), { code: 'NotFound' });
  const [one, two] = [1, 2].map(() => ec2.plant({ ...ownershipTags('test'), Name: 'web-1' }));
  await t.rejects(driver.status(ask), { code: 'OutOfRange', message: `${one.id}, ${two.id}` });
  const known = recorded(ask, { providerID: `aws:///eu-west-1/${two.id}` });
  t.match(await driver.status(known), { nodeName: two.nodeName, uninitialized: false });
  two.state = 'stopped';
  t.match(await driver.status(known), { state: 'stopped', machineName: 'web-1' });
  two.state = 'terminated';
  t.match(await driver.status(known), { state: 'gone' });
  t.match(await driver.create(ask), { nodeName: one.nodeName }, 'create adopts the one that is left');
  t.same(ec2.sent('RunInstances'), []);
  await driver.delete(known);
  t.equal(one.state, 'running', 'deleting the ended one spares its namesake');
});

t.test("an instance without the class's tags is refused by their names, and never terminated unseen", async (t) => {
  const { ec2, driver } = await setUp(t);
  const stranger = ec2.plant({ Name: 'database', 'kubernetes.io/role/node': '1' });
  const machine = recorded(request('web-1', { srcAndDstChecksEnabled: false }), {
    providerID: `aws:///eu-west-1/${stranger.id}`,
  });
  for (const operation of ['status', 'delete']) {
    await t.rejects(driver[operation](machine), {
      code: 'FailedPrecondition',
      message: 'tags kubernetes.io/cluster/test,',
    });
  }
  await t.rejects(driver.initialize(machine), { message: /ownership tags/ });
  ec2.failNext('DescribeInstances', 'InvalidInstanceID.NotFound');
  await driver.delete(machine).catch(() => {});
  t.same([stranger.state, ec2.sent('TerminateInstances')], ['running', []]);
});

t.test("a provider id's region is used, whatever its form, and a zone is not taken for one", async (t) => {
  const { ec2, driver } = await setUp(t);
  const { id } = ec2.plant(ownershipTags('test'));
  const regions = ['eusc-de-east-1', 'us-gov-west-1', 'us-isob-east-1', 'cn-northwest-1', 'ap-southeast-7'];
  for (const place of [...regions, 'eusc-de-east-1a', 'us-west-2-lax-1a']) {
    await driver.status(recorded(request('web-1'), { providerID: `aws:///${place}/${id}` }));
    t.equal(ec2.requests.at(-1).region, regions.includes(place) ? place : 'eu-west-1', place);
  }
});

t.test('initialize finishes each interface, however late the instance shows', async (t) => {
  const { ec2, driver } = await setUp(t);
  ec2.readLag.test = 90_000;
  const net = { subnetID: 's', securityGroupIDs: ['g'] };
  const networkInterfaces = [
    { ...net, deviceIndex: 2, ipv6PrefixCount: 2 },
    { ...net, interfaceType: 'efa' },
    { ...net, deviceIndex: 0 },
  ];
  const create = request('web-1', { srcAndDstChecksEnabled: false, networkInterfaces });
  const machine = recorded(create, await driver.create(create));
  await t.rejects(driver.initialize(machine), { name: 'InProgress' });
  t.match(
    await driver.status(machine),
    { uninitialized: true },
    'status keeps asking for it while the instance is hidden',
  );

  ec2.skew = 90_000;
  for (const [fault, name] of Object.entries({
    'InvalidNetworkInterfaceID.NotFound': 'InProgress',
    RequestLimitExceeded: 'Deferred',
  })) {
    ec2.failNext('ModifyNetworkInterfaceAttribute', fault);
    await t.rejects(driver.initialize(machine), { name }, fault);
  }
  ec2.failNext('AssignIpv6Addresses', 'UnauthorizedOperation');
  await t.rejects(driver.initialize(machine), { code: 'Uninitialized', message: /UnauthorizedOperation/ });
  t.match(await driver.status(machine), { uninitialized: true });
  await driver.initialize(machine);
  await driver.initialize(machine);
  t.same(
    ec2.instances[0].interfaces.map((each) => [each.sourceDestCheck, each.prefixes]),
    [
      [false, 2],
      [true, 0],
      [false, 0],
    ],
  );
  t.match(await driver.status(machine), { uninitialized: false });

  const plain = request('web-2');
  const vm = await driver.create(plain);
  const sent = ec2.requests.length;
  t.match(await driver.initialize(recorded(plain, vm)), { providerID: vm.providerID, nodeName: vm.nodeName });
  t.equal(ec2.requests.length, sent, 'a class that asks for no set-up costs no request');
});

t.test('delete distrusts "not found" for five minutes after the launch', async (t) => {
  const { ec2, driver } = await setUp(t);
  ec2.readLag.test = 90_000;
  const create = request('web-1');
  const machine = recorded(create, await driver.create(create));
  await t.rejects(driver.delete(machine), { name: 'Deferred' });
  ec2.skew = 90_000;
  await driver.delete(machine);
  t.same(ec2.live('test'), []);

  ec2.instances.length = 0;
  await t.rejects(driver.delete(machine), { name: 'Deferred' });
  ec2.skew = 302_000;
  await t.resolves(driver.delete(machine));
});

t.test('a broken class can still find and delete its instances', async (t) => {
  const { ec2, driver } = await setUp(t);
  const [one, two] = ['one', 'two'].map((Name) => ec2.plant({ ...ownershipTags('test'), Name }));
  const broken = { ami: 7, blockDevices: 'none', networkInterfaces: [3], tags: { ...ownershipTags('test'), n: 1 } };
  const secret = { ...awsKeys(), userData: '' };
  await t.rejects(driver.create(request('one', broken)), {
    code: 'InvalidArgument',
    message: /^error while validating ProviderSpec/,
  });
  t.equal((await driver.list(request('one', broken, { secret }))).length, 2);
  await driver.delete(request('one', broken, { secret }));
  t.same([one.state, two.state], ['terminated', 'running']);

  await t.rejects(
    driver.delete(request('two', { tags: {} })),
    { code: 'InvalidArgument' },
    'a name alone is not enough',
  );
  await driver.delete(recorded(request('two', { region: 'us-east-1' }), { providerID: `aws:///eu-west-1/${two.id}` }));
  t.same([two.state, ec2.requests.at(-1).region], ['terminated', 'eu-west-1']);
  await t.rejects(driver.delete(recorded(request('two'), { providerID: 'nonsense' })), { code: 'InvalidArgument' });
});

t.test("credentials come from the Secret in any spelling, and never from the worker's environment", async (t) => {
  const { ec2, driver } = await setUp(t);
  for (const [secret, keyId] of [
    [{ providerAccessKeyId: ' FIRST\n', accessKeyID: 'SECOND', providerSecretAccessKey: 's' }, 'FIRST'],
    [{ providerAccessKeyId: '', accessKeyID: 'SECOND', providerSecretAccessKey: ' ', secretAccessKey: 's' }, 'SECOND'],
    [
      {
        accessKeyId: 'THIRD',
        secretAccessKey: 's',
        endpoint: 'http://127.0.0.1:1',
        AWS_ENDPOINT_URL: 'http://127.0.0.1:1',
      },
      'THIRD',
    ],
  ]) {
    await driver.list(request('any', { endpoint: 'http://127.0.0.1:1' }, { secret }));
    t.has(ec2.requests.at(-1), { action: 'DescribeInstances', keyId, sessionToken: undefined });
  }
  ec2.requests.length = 0;
  for (const secret of [
    {},
    { providerAccessKeyId: '', providerSecretAccessKey: '' },
    { accessKeyID: 'ONLY' },
    { workloadIdentityTokenFile: '', roleARN: 'arn', ...awsKeys() },
    { workloadIdentityTokenFile: '/token' },
  ]) {
    for (const operation of ['create', 'status', 'delete', 'list']) {
      await t.rejects(driver[operation](request('any', {}, { secret })), {
        code: 'InvalidArgument',
        message: /needs a value/,
      });
    }
  }
  t.same(ec2.requests, []);
});

t.test("web identity reads only the namespace's own token files", async (t) => {
  const tokenDir = t.testdir();
  for (const namespace of ['blue', 'blue-2']) {
    mkdirSync(join(tokenDir, namespace, 'folder'), { recursive: true });
    writeFileSync(join(tokenDir, namespace, 'token'), `jwt-of-${namespace}\n`);
  }
  symlinkSync(join(tokenDir, 'blue-2/token'), join(tokenDir, 'blue/link'));
  const { ec2, driver } = await setUp(t, { settings: { tokenDir } });
  const roleARN = `arn:aws:iam::${account}:role/nodes`;
  const using = (file, namespace = 'blue') =>
    request(
      'any',
      {},
      { namespace, secret: { ...awsKeys(), workloadIdentityTokenFile: `${tokenDir}/${file}`, roleARN } },
    );

  ec2.failNext('AssumeRoleWithWebIdentity', 'InvalidIdentityToken');
  await t.rejects(driver.list(using('blue/token')), { code: 'Unauthenticated', message: /refused \[redacted]/ });
  ec2.requests.length = 0;
  await Promise.all([driver.list(using('blue/token')), driver.list(using('blue/token'))]);
  t.match(ec2.requests, [
    { action: 'AssumeRoleWithWebIdentity', params: { RoleArn: roleARN }, keyId: undefined },
    { keyId: 'ASIATEMPORARY', sessionToken: 'session-for-jwt-of-blue' },
    { keyId: 'ASIATEMPORARY' },
  ]);

  for (const refused of [
    ...['blue-2/token', 'blue/../blue-2/token', 'blue/link', 'blue/missing', 'blue/folder'].map((file) => using(file)),
    using('blue/token', 'blue-2'),
  ]) {
    await t.rejects(driver.list(refused), { code: 'PermissionDenied', message: /--token-dir/ });
  }
  await t.rejects((await setUp(t)).driver.list(using('blue/token')), { code: 'PermissionDenied' });
  t.equal(ec2.requests.length, 3);
});

t.test("Gardener's token in the Secret is used in place of the file, with no --token-dir", async (t) => {
  const { ec2, driver } = await setUp(t);
  const workloadIdentityTokenFile = '/var/run/secrets/gardener.cloud/workload-identity/token';
  const secret = { workloadIdentityTokenFile, roleARN: `arn:aws:iam::${account}:role/nodes`, token: 'from-gardener' };
  await driver.list(request('any', {}, { secret }));
  t.has(ec2.requests.at(-1), { keyId: 'ASIATEMPORARY', sessionToken: 'session-for-from-gardener' });
});

t.test('each request draws on the bucket of its account, region and action', async (t) => {
  const taken = [];
  const slowed = [];
  let waitMs = 0;
  const buckets = {
    async take(bucket, limit, { priority }) {
      taken.push(`${bucket} ${limit.perSecond} ${priority}`);
      return bucket.endsWith('RunInstances') ? waitMs : 0;
    },
    slowDown: async (bucket) => slowed.push(bucket),
  };
  const { ec2, driver } = await setUp(t, {
    buckets,
    settings: { limits: { ...aws.limits, RunInstances: { perSecond: 9, burst: 9 } } },
  });
  const scope = `aws:${account}:eu-west-1`;
  const create = request('web-1');
  await t.rejects(driver.status(create));
  await driver.create(create);
  await driver.delete(request('web-1', {}, { secret: awsKeys(account, 'OTHERUSER') }));
  t.same(taken, [
    `${scope}:DescribeInstances 20 routine`,
    `${scope}:DescribeImages 20 urgent`,
    `${scope}:RunInstances 9 urgent`,
    `${scope}:DescribeInstances 20 urgent`,
    `${scope}:TerminateInstances 5 urgent`,
  ]);

  ec2.failNext('RunInstances', 'RequestLimitExceeded');
  await t.rejects(driver.create(request('web-2')), { name: 'Deferred', message: /RequestLimitExceeded/ });
  t.same(slowed, [`${scope}:RunInstances`]);
  waitMs = 1234;
  await t.rejects(driver.create(request('web-2')), { name: 'Deferred', waitMs });
  t.equal(ec2.sent('RunInstances').length, 2);

  ec2.failNext('GetCallerIdentity', 'InvalidClientTokenId');
  await driver.list(request('any', {}, { secret: { ...awsKeys(), providerSecretAccessKey: 'guessed' } }));
  t.match(taken.at(-1), /^aws:[0-9a-f]{32}:/, "keys that prove no account do not spend that account's tokens");
});

t.test('volume ids are those of EBS volumes', async (t) => {
  const { driver } = await setUp(t);
  const inTree = ['vol-2', 'aws://eu-west-1a/vol-3', 'aws:///vol-4/', 'aws://zone/disk-5', 'aws://zone/vol-6/part'];
  const volumes = [
    { csi: { driver: 'ebs.csi.aws.com', volumeHandle: 'vol-1' } },
    { csi: { driver: 'efs.csi.aws.com', volumeHandle: 'fs-1' } },
    ...inTree.map((volumeID) => ({ awsElasticBlockStore: { volumeID } })),
  ];
  t.same(await driver.volumeIds({ volumes }), ['vol-1', 'vol-2', 'vol-3', 'vol-4']);
});
