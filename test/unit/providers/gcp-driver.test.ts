import { generateKeyPairSync } from 'node:crypto';
import t from 'tap';
import { checkContract } from '../../../providers/contract/run.ts';
import { InProgress } from '../../../providers/errors.ts';
import { gcp } from '../../../providers/gcp/descriptor.ts';
import { aRequest, recorded, recordingMeter } from '../../support/driver-requests.ts';
import { gceTags, gcpKeys, gcpSpec, project, serviceAccount, startFakeGce, zone } from '../../support/fake-gce.ts';

// An identity of the worker's own, which must never be looked for.
Object.assign(process.env, { METADATA_SERVER_DETECTION: 'none', GOOGLE_APPLICATION_CREDENTIALS: '/nonexistent.json' });

const namespaceLabel = 'machine-sapcloud-io-namespace';
const request = (name, spec = {}, options = {}) =>
  aRequest(name, gcpSpec('test', spec), { secret: gcpKeys(), ...options });
const idOf = (name) => ({ providerID: `gce:///${project}/${zone}/${name}` });

async function setUp(t, habits = {}, buckets = undefined) {
  const gce = Object.assign(await startFakeGce(), habits);
  t.teardown(gce.stop);
  const meter = recordingMeter();
  const driver = await gcp.load({
    settings: { ...gcp, endpoints: { endpoint: new URL(gce.url) } },
    meter,
    buckets,
    clock: gce,
  });
  /** Repeats a call as the controller does, until it is no longer in progress. */
  async function finish(operation, request) {
    for (let calls = 0, { handle } = request; calls < 100; calls++) {
      try {
        return await driver[operation]({ ...request, handle });
      } catch (error) {
        if (!(error instanceof InProgress)) throw error;
        ({ handle } = error);
        gce.skew += error.waitMs;
      }
    }
    throw new Error(`${operation} never ends`);
  }
  return { gce, driver, meter, finish };
}

t.test('the driver keeps the contract with long operations, read lag and empty pages', async (t) => {
  const { gce, driver } = await setUp(t, { createMs: 20_000, deleteMs: 60_000, readLagMs: 45_000, pageSize: 1 });
  gce.plant('stranger', gceTags('another'));
  for (const action of ['insert', 'get', 'operation', 'delete', 'list'])
    gce.failNext(action, { status: 403, reason: 'rateLimitExceeded' });
  const time = { now: gce.now, sleep: async (ms) => void Object.assign(gce, { skew: gce.skew + ms }) };
  const findings = [];
  await checkContract({ ...request('any'), driver, time, runId: 'run' }, (finding) => findings.push(finding));
  t.match(
    findings.filter(({ verdict }) => verdict !== 'passed'),
    { length: 1, 0: { name: /^initialize/, verdict: 'skipped' } },
  );
  t.same([gce.instances.length, gce.live().map(({ name }) => name)], [4, ['stranger']]);
  t.equal(gce.sent('token').length, 2, 'one sign-in for each namespace');
});

t.test('an insert carries the whole class, whatever the case of its keys', async (t) => {
  const { gce, finish } = await setUp(t);
  const vm = await finish(
    'create',
    request('web-1', {
      machineType: null,
      MachineType: 'g2-standard-4',
      canIPForward: true,
      description: 'a node',
      minCpuPlatform: 'Intel Skylake',
      labels: { team: 'blue', [namespaceLabel]: 'forged' },
      metadata: [{ key: 'block-project-ssh-keys', value: 'TRUE' }],
      scheduling: { onHostMaintenance: 'TERMINATE', preemptible: true },
      serviceAccounts: [{ email: 'node@example.com', scopes: ['compute'] }],
      gpu: { acceleratorType: 'nvidia-l4', count: 2 },
      shieldedInstanceConfiguration: { secureBoot: true, vTPM: false },
      advancedMachineFeatures: { enableNestedVirtualization: true },
      disks: [
        {
          boot: true,
          sizeGb: 50,
          type: 'pd-ssd',
          image: 'img',
          labels: { a: 'b' },
          encryption: { kmsKeyName: ' key ' },
        },
        {
          autoDelete: false,
          type: 'hyperdisk-balanced',
          provisionedIops: 3000,
          provisionedThroughput: 140,
          storagePool: 'pool',
        },
        { type: 'SCRATCH', interface: 'NVME', sizeGb: 375 },
      ],
      networkInterfaces: [
        {
          network: 'vpc',
          stackType: 'IPV4_IPV6',
          ipv6AccessType: 'EXTERNAL',
          ipCidrRange: '/24',
          subnetworkRangeName: 'pods',
        },
        { subnetwork: 'nodes', disableExternalIP: true, stackType: 'IPV4_ONLY', ipCidrRange: '/24' },
        { subnetwork: 'more', disableExternalIP: true, useAliasIPs: true, ipCidrRange: '/28' },
      ],
      secretRef: { name: 'stray' },
    }),
  );
  t.same(vm, { ...idOf('web-1'), nodeName: 'web-1', addresses: [{ type: 'InternalIP', address: '10.0.0.1' }] });
  const diskType = (type) => `zones/${zone}/diskTypes/${type}`;
  t.strictSame(gce.sent('insert')[0].body, {
    name: 'web-1',
    description: 'a node',
    machineType: `zones/${zone}/machineTypes/g2-standard-4`,
    minCpuPlatform: 'Intel Skylake',
    canIpForward: true,
    labels: { team: 'blue', [namespaceLabel]: 'default' },
    tags: { items: gceTags('test') },
    scheduling: { onHostMaintenance: 'TERMINATE', automaticRestart: false, preemptible: true },
    disks: [
      {
        type: 'PERSISTENT',
        boot: true,
        autoDelete: true,
        initializeParams: { diskType: diskType('pd-ssd'), diskSizeGb: 50, sourceImage: 'img', labels: { a: 'b' } },
        diskEncryptionKey: { kmsKeyName: 'key' },
      },
      {
        type: 'PERSISTENT',
        autoDelete: false,
        initializeParams: {
          diskType: diskType('hyperdisk-balanced'),
          provisionedIops: 3000,
          provisionedThroughput: 140,
          storagePool: 'pool',
        },
      },
      { type: 'SCRATCH', autoDelete: true, interface: 'NVME', initializeParams: { diskType: diskType('local-ssd') } },
    ],
    networkInterfaces: [
      {
        network: `projects/${project}/global/networks/vpc`,
        accessConfigs: [{}],
        stackType: 'IPV4_IPV6',
        ipv6AccessType: 'EXTERNAL',
        aliasIpRanges: [{ ipCidrRange: '/24', subnetworkRangeName: 'pods' }],
      },
      { subnetwork: 'regions/europe-west1/subnetworks/nodes' },
      { subnetwork: 'regions/europe-west1/subnetworks/more', aliasIpRanges: [{ ipCidrRange: '/28' }] },
    ],
    serviceAccounts: [{ email: 'node@example.com', scopes: ['compute'] }],
    metadata: {
      items: [
        { key: 'user-data', value: '#cloud-config for a test' },
        { key: 'block-project-ssh-keys', value: 'TRUE' },
      ],
    },
    guestAccelerators: [
      { acceleratorType: `projects/${project}/zones/${zone}/acceleratorTypes/nvidia-l4`, acceleratorCount: 2 },
    ],
    shieldedInstanceConfig: { enableSecureBoot: true },
    advancedMachineFeatures: { enableNestedVirtualization: true },
  });

  const withUserData = (userData) => request('web-2', {}, { secret: { ...gcpKeys(), userData } });
  for (const userData of ['', Buffer.from([0x1f, 0x8b, 0xff]), 'x'.repeat(2 ** 18 + 1)]) {
    await t.rejects(finish('create', withUserData(userData)), { code: 'InvalidArgument', message: /userData/ });
  }
  await finish('create', withUserData('#!/bin/sh'));
  t.same(gce.instances[1].metadata.items, [{ key: 'startup-script', value: '#!/bin/sh' }]);
});

t.test('a creation ends with one instance, or with the cause', async (t) => {
  await t.test('after a lost reply, and with its class moved to another zone meanwhile', async (t) => {
    const { gce, driver, finish } = await setUp(t, { createMs: 30_000 });
    const create = request('web-1');
    gce.failNext('insert', 'lost-reply');
    await t.rejects(driver.create(create), { code: 'Unavailable', inDoubt: true });
    await t.rejects(driver.status(create), { code: 'NotFound' }, 'an instance that may yet vanish is not adopted');
    const { handle } = await t.rejects(driver.create(create), { name: 'InProgress' });
    gce.failNext('operation', { status: 403, reason: 'forbidden' });
    await t.rejects(driver.create({ ...create, handle }), { code: 'PermissionDenied', inDoubt: true });
    gce.failNext('operation', { status: 503, reason: 'backendError' }, 4);
    await t.rejects(
      finish('create', { ...create, handle }),
      { code: 'Unavailable', inDoubt: true },
      'a long outage shows',
    );
    gce.failNext('operation', { status: 503, reason: 'backendError' }, 3);
    t.has(await finish('create', { ...request('web-1', { zone: 'europe-west1-c' }), handle }), idOf('web-1'));
    t.equal(gce.instances.length, 1);
  });

  await t.test('when its handle is nonsense, or that of another instance', async (t) => {
    const { gce, driver, finish } = await setUp(t);
    const { handle: others } = await t.rejects(driver.create(request('other')));
    for (const [n, handle] of [others, `${zone}/operation-0`, `${zone}/../../global/x`, '[redacted]'].entries()) {
      t.has(await finish('create', { ...request(`web-${n}`), handle }), idOf(`web-${n}`));
    }
    t.equal(gce.instances.length, 5);
  });

  await t.test('when the operation fails late, even if its handle was lost', async (t) => {
    const { gce, driver, finish } = await setUp(t, { createMs: 30_000 });
    for (const [gceCode, code] of Object.entries({
      ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS: 'ResourceExhausted',
      QUOTA_EXCEEDED: 'ResourceExhausted',
      SERVICE_ACCOUNT_ACCESS_DENIED: 'PermissionDenied',
      INTERNAL_ERROR: 'Unavailable',
      SOMETHING_NEW: 'Internal',
    })) {
      gce.operationErrors.push({ code: gceCode, message: 'no' });
      const create = request('web-1');
      await t.rejects(driver.create(create), { name: 'InProgress' });
      gce.skew += 30_000;
      await t.rejects(finish('create', create), { code, inDoubt: false, message: `${gceCode}: no` });
    }
    t.same(gce.live(), []);
  });

  await t.test('when its instance was deleted at once, or the name is taken', async (t) => {
    const { gce, finish } = await setUp(t);
    const create = request('web-1');
    await finish('create', create);
    gce.instances[0].goneAt = 0;
    await t.rejects(finish('create', create), { code: 'Aborted', inDoubt: false });
    gce.plant('database', ['sql']);
    gce.plant('neighbour', gceTags('test'), { labels: { [namespaceLabel]: 'other' } });
    for (const name of ['database', 'neighbour']) {
      await t.rejects(finish('create', request(name)), { code: 'AlreadyExists', inDoubt: false });
      await finish('delete', request(name));
    }
    t.equal(gce.live().length, 2, 'and deleting those machines spares their namesakes');
    await t.rejects(finish('create', request('web.1')), { code: 'InvalidArgument' });
    await t.resolves(finish('delete', request('web.1')));
  });
});

t.test("refusals get their codes, in Gardener's words", async (t) => {
  const { gce, driver, meter } = await setUp(t);
  for (const [status, reason, message, expected] of [
    [403, 'quotaExceeded', "Quota 'CPUS' exceeded", { code: 'ResourceExhausted', inDoubt: false }],
    [400, 'invalid', "Invalid value: machine type 'a9' does not exist in zone", { code: 'ResourceExhausted' }],
    [400, 'invalid', 'Invalid value for field', { code: 'InvalidArgument' }],
    [404, 'notFound', "The resource 'images/node' was not found", { code: 'InvalidArgument' }],
    [403, 'accessNotConfigured', 'The API is disabled', { code: 'PermissionDenied' }],
    [409, 'alreadyExists', "The resource 'zones/z/disks/web-1' already exists", { code: 'AlreadyExists' }],
    [503, 'backendError', 'Try again', { code: 'Unavailable', inDoubt: true }],
    [401, 'authError', 'Invalid Credentials', { code: 'Unauthenticated' }],
  ]) {
    gce.failNext('insert', { status, reason, message });
    await t.rejects(
      driver.create(request('web-1')),
      { ...expected, message: `Error ${status}: ${message}, ${reason}` },
      reason,
    );
  }
  t.equal(meter.counts['mcm_cloud_api_requests_failed_total{gcp,instance_create}'], 8);
  await driver.list(request('any'));
  t.equal(gce.sent('token').length, 2, 'a refused token is not sent again');
});

t.test('only Compute Engine can say that an instance is missing', async (t) => {
  const { gce, driver } = await setUp(t);
  const machine = recorded(request('web-1'), idOf('web-1'));
  for (const [action, operation, fault] of [
    ['get', 'status', { status: 404, body: 'no such route' }],
    ['get', 'delete', { status: 404, reason: 'notFound', message: `The resource 'projects/${project}' was not found` }],
    ['get', 'delete', { status: 200, body: {} }],
    ['list', 'list', { status: 200, body: {} }],
  ]) {
    gce.failNext(action, fault);
    await t.rejects(driver[operation](machine), { code: /Unavailable|InvalidArgument/ });
  }
  const elsewhere = serviceAccount({
    project_id: 'red-project',
    client_email: 'a@red-project.iam.gserviceaccount.com',
  });
  const misconfigured = recorded(request('web-1', {}, { secret: { serviceAccountJSON: elsewhere } }), idOf('web-1'));
  await t.rejects(driver.status(misconfigured), { code: 'PermissionDenied' }, "another project's credentials cannot");
});

t.test('status gives the state of the recorded instance, in any spelling of its id', async (t) => {
  const { gce, driver } = await setUp(t);
  const instance = gce.plant('web-1', gceTags('test'));
  const copy = recorded(request('copy', { zone: 'us-east1-b' }), { providerID: `gce://${project}/${zone}/WEB-1` });
  for (const [status, state] of Object.entries({
    RUNNING: 'running',
    STAGING: 'running',
    REPAIRING: 'running',
    TERMINATED: 'stopped',
    SUSPENDED: 'stopped',
  })) {
    instance.status = status;
    t.has(await driver.status(copy), { state, machineName: 'web-1' }, status);
  }
  await t.rejects(driver.status(recorded(copy, { providerID: 'gce:///a/../b' })), { code: 'InvalidArgument' });
  t.ok(
    gce.sent('get').every(({ query }) => query.fields),
    'the user data is not read back',
  );
});

t.test('delete ends only when the instance has gone', async (t) => {
  const { gce, driver, finish } = await setUp(t, { createMs: 30_000, deleteMs: 90_000 });
  await t.rejects(driver.create(request('web-1')), { name: 'InProgress' });
  const broken = request('web-1', { disks: 'none', machineType: 7 }, { secret: { ...gcpKeys(), userData: '' } });
  await finish('delete', broken);
  t.same(gce.live(), [], 'in mid-create, and with a broken class');

  const instance = gce.plant('web-2', gceTags('test'), { deletionProtection: true });
  const machine = recorded(request('web-2'), idOf('web-2'));
  await t.rejects(finish('delete', machine), { message: /protected against deletion/ });
  instance.deletionProtection = false;
  gce.operationErrors.push({ code: 'INTERNAL_ERROR', message: 'no' });
  await t.rejects(finish('delete', machine), { code: 'Unavailable', inDoubt: false });
  await finish('delete', machine);
  t.same(gce.live(), [], 'after an operation that failed');

  gce.plant('web-2', gceTags('test'));
  const { handle } = await t.rejects(driver.delete(machine), { name: 'InProgress' });
  gce.skew += 90_000;
  gce.plant('web-2', gceTags('test'));
  await finish('delete', { ...machine, handle });
  t.same(gce.live(), [], "and not on the word of an earlier namesake's operation");
});

const tokenFile = '/var/run/secrets/gardener.cloud/workload-identity/token';
const impersonating = (host) =>
  `https://${host}/v1/projects/-/serviceAccounts/mcm@${project}.iam.gserviceaccount.com:generateAccessToken`;
const workloadIdentity = (overrides = {}, token = 'valid-jwt') => ({
  token,
  projectID: project,
  credentialsConfig: JSON.stringify({
    type: 'external_account',
    audience: '//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/garden/providers/garden',
    token_url: 'https://sts.googleapis.com/v1/token',
    subject_token_type: 'urn:ietf:params:oauth:token-type:jwt',
    credential_source: { file: tokenFile, format: { type: 'text' } },
    ...overrides,
  }),
});

t.test('credentials come from the Secret, in any spelling', async (t) => {
  const { gce, driver } = await setUp(t);
  for (const [secret, account] of [
    [{ serviceAccountJSON: '', 'serviceaccount.json': `\ufeff${serviceAccount()}\r\n` }, 'nodes'],
    [
      { credentialsConfig: serviceAccount({ project_id: '', token_uri: `${gce.url}/elsewhere` }), projectID: project },
      'nodes',
    ],
    [workloadIdentity(), 'pool'],
    [workloadIdentity({ service_account_impersonation_url: impersonating('iamcredentials.googleapis.com') }), 'mcm'],
  ]) {
    await driver.list(request('any', {}, { secret }));
    t.has(gce.requests.at(-1), {
      action: 'list',
      project,
      token: `access:${account}@${project}.iam.gserviceaccount.com`,
    });
  }
  t.equal(gce.sent('exchange')[0].body.subject_token, 'valid-jwt');

  const private_key = generateKeyPairSync('rsa', { modulusLength: 1024 }).privateKey.export({
    type: 'pkcs8',
    format: 'pem',
  });
  for (const [secret, message] of [
    [{ serviceAccountJSON: serviceAccount({ private_key }) }, /^cannot fetch token: .*invalid_grant/],
    [{ serviceAccountJSON: serviceAccount({ private_key: 'none' }) }, /^cannot fetch token/],
    [workloadIdentity({}, 'expired-8f3k2j9d'), /invalid_grant: Cannot parse \[redacted]/],
  ]) {
    await t.rejects(driver.list(request('any', {}, { secret })), { code: 'Unauthenticated', message });
  }
  gce.failNext('token', { status: 503, body: 'down' });
  await t.rejects(driver.list(request('any', {}, { namespace: 'new' })), {
    code: 'Unavailable',
    message: /^signing in/,
  });
  await t.resolves(driver.list(request('any', {}, { namespace: 'new' })), 'a failed sign-in is not kept');
});

t.test('credentials that could reach a file, an address or a command are refused before any request', async (t) => {
  const { gce, driver } = await setUp(t);
  const file = `${t.testdir({ token: 'valid-other' })}/token`;
  for (const [secret, message] of [
    [{}, /needs a value for serviceAccountJSON/],
    [{ serviceAccountJSON: '{"private_key": ' }, /not JSON$/],
    [{ serviceAccountJSON: serviceAccount({ keyFile: file }) }, /keyFile/],
    [{ serviceAccountJSON: serviceAccount({ type: 'authorized_user' }) }, /type/],
    [{ serviceAccountJSON: serviceAccount({ project_id: 'a/../b' }) }, /project_id/],
    [workloadIdentity({ token_url: `${gce.url}/v1/token` }), /token_url/],
    [workloadIdentity({ subject_token_type: 'saml' }), /subject_token_type/],
    [workloadIdentity({ credential_source: { file } }), /credential_source/],
    [workloadIdentity({ credential_source: { url: gce.url } }), /credential_source/],
    [workloadIdentity({ credential_source: { executable: { command: 'true' } } }), /credential_source/],
    [
      workloadIdentity({ service_account_impersonation_url: impersonating(new URL(gce.url).host) }),
      /impersonation_url/,
    ],
  ]) {
    await t.rejects(driver.list(request('any', {}, { secret })), { code: 'InvalidArgument', message });
  }
  await t.rejects(driver.list(request('any', {}, { secret: workloadIdentity({}, '') })), {
    code: 'PermissionDenied',
    message: /token/,
  });
  t.same(gce.requests, []);
});

t.test("requests draw on their project's buckets, once it has accepted the credentials", async (t) => {
  const [taken, slowed] = [[], []];
  const buckets = { take: async (bucket) => void taken.push(bucket), slowDown: async (bucket) => slowed.push(bucket) };
  const { gce, driver } = await setUp(t, {}, buckets);
  await driver.list(request('any'));
  gce.failNext('insert', { status: 403, reason: 'rateLimitExceeded' });
  await t.rejects(driver.create(request('web-1')), { name: 'Deferred' });
  t.same([taken[1], ...slowed], Array(2).fill(`gcp:${project}:europe-west1:instance_create`));

  const secret = { serviceAccountJSON: serviceAccount({ client_email: 'a@red-project.iam.gserviceaccount.com' }) };
  for (const _time of [1, 2])
    await t.rejects(driver.list(request('any', {}, { secret })), { code: 'PermissionDenied' });
  t.match(taken.at(-1), /^gcp:[0-9a-f]{32}:/);
});

t.test('volume ids are those of persistent disks', async (t) => {
  const { driver } = await setUp(t);
  const volumes = [
    { csi: { driver: 'pd.csi.storage.gke.io', volumeHandle: 'projects/p/zones/z/disks/one' } },
    { csi: { driver: 'filestore.csi.storage.gke.io', volumeHandle: 'share' } },
    { gcePersistentDisk: { pdName: 'two' } },
  ];
  t.same(await driver.volumeIds({ volumes }), ['projects/p/zones/z/disks/one', 'two']);
});

t.test("an instance is deleted where it is, once its class's zone and project are edited", async (t) => {
  const { gce, finish } = await setUp(t);
  const vm = await finish('create', request('web-1'));
  const secret = { serviceAccountJSON: serviceAccount({ project_id: 'red-project' }) };
  await finish('delete', recorded(request('web-1', { zone: 'us-east1-b' }, { secret }), vm));
  t.same(gce.live(), []);
});
