import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { isDeepStrictEqual } from 'node:util';
import { generate } from 'selfsigned';
import t from 'tap';
import { clouds } from '../../../providers/clouds.ts';
import { HttpDriver } from '../../../providers/http/driver.ts';
import { describeProtocol } from '../../../providers/http/openapi.ts';
import { createDrivers } from '../../../providers/registry.ts';
import { parseEndpoint } from '../../../providers/shared/endpoint.ts';
import { realTime } from '../../../providers/shared/time.ts';
import { VirtualCloud } from '../../../providers/virtual/cloud.ts';
import { Kubelets } from '../../../providers/virtual/kubelets.ts';
import { createVirtualServer } from '../../../providers/virtual/server.ts';
import { freePort } from '../../../sandbox/ports.ts';
import { aRequest, recorded, recordingMeter } from '../../support/driver-requests.ts';

async function listen(t, server, scheme = 'http') {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close().closeAllConnections());
  return new URL(`${scheme}://127.0.0.1:${server.address().port}`);
}

async function startCloud(t) {
  const kubelets = new Kubelets(() => ({ get: async () => undefined }), realTime, { warn() {} });
  const app = createVirtualServer(
    new VirtualCloud({ ...realTime, sleep: () => new Promise(() => {}) }, kubelets),
    kubelets,
  );
  const url = new URL(await app.listen({ host: '127.0.0.1', port: 0 }));
  t.teardown(() => app.close());
  const ask = async (method, path, body) => {
    const response = await fetch(new URL(path, url), {
      method,
      body: typeof body === 'object' ? JSON.stringify(body) : body,
    });
    return { status: response.status, body: await response.json() };
  };
  const meter = recordingMeter();
  return { app, ask, meter, driver: new HttpDriver({ name: 'virtual', url }, meter) };
}

t.test('calls share a connection, and traits are asked once for each version of a class', async (t) => {
  const { app, driver, meter } = await startCloud(t);
  let connections = 0;
  app.server.on('connection', () => connections++);
  const request = aRequest('web-1', { readLag: '2s' });
  for (let n = 0; n < 10; n++) {
    t.has(await driver.traits(request), { readLagMs: 2000 });
    await t.rejects(driver.status(request), { code: 'NotFound', inDoubt: false });
  }
  const edited = aRequest('web-1', { createError: 'Internal' });
  edited.machineClass.metadata.resourceVersion = '2';
  t.has(await driver.traits(edited), { readLagMs: 0 });
  await t.rejects(driver.create(edited), { code: 'Internal' });
  t.ok(connections <= 2, `${connections} connections`);
  t.equal(meter.counts['mcm_cloud_api_requests_total{virtual,traits}'], 2);
  t.same(
    Object.keys(meter.counts).filter((name) => name.includes('failed')),
    [
      'mcm_cloud_api_requests_failed_total{virtual,create}',
      'mcm_cloud_api_requests_failed_total{virtual,create,default}',
    ],
  );
});

t.test("the virtual cloud's routes show and disturb it", async (t) => {
  const { ask, driver } = await startCloud(t);
  const planted = { providerID: 'virtual:///old', namespace: 'default', machine: 'old' };
  t.has(await ask('POST', '/vms', planted), { status: 201 });
  t.has(await ask('POST', '/vms', planted), { status: 409 });
  await ask('POST', '/vms', { providerID: 'virtual:///untagged', machine: 'untagged' });
  t.same(await driver.list(aRequest('any', {}, { namespace: 'other' })), [
    { providerID: 'virtual:///untagged', machineName: 'untagged' },
  ]);

  await ask('PUT', '/knobs/default', { deleteError: 'Unavailable' });
  await t.rejects(driver.delete(aRequest('old', {})), { code: 'Unavailable', inDoubt: true });
  await ask('PUT', '/knobs/default', {});
  await driver.delete(aRequest('old', {}));
  const [old, untagged] = (await ask('GET', '/vms')).body;
  t.match(old, { ...planted, nodeName: 'old', createdAt: /^20/, deletedAt: /^20/ });
  t.notOk('deletedAt' in untagged);
  t.has((await ask('GET', '/calls/default')).body, { create: 0, delete: 2 });

  for (const [status, message, ...call] of [
    [400, /providerID/, 'POST', '/vms', { machine: 'x' }],
    [400, /JSON/, 'POST', '/vms', '{'],
    [400, /ready/, 'PUT', '/nodes/x/health', { ready: 'no' }],
    [404, /no Node x/, 'PUT', '/nodes/x/health', { ready: false }],
    [404, /no VM/, 'POST', '/nodes/untagged/join', {}],
    [400, /readLag/, 'PUT', '/knobs/default', { readLag: 5 }],
    [400, /machineClass/, 'POST', '/v1/create', {}],
  ]) {
    t.match(await ask(...call), { status, body: { message } });
  }
});

t.test("a handle, a VM's state and missing tags travel over HTTP", async (t) => {
  const { ask, driver, meter } = await startCloud(t);
  const request = aRequest('web-1', { inProgress: true, createDelay: '1h', idempotent: false, neverJoin: true });
  const { handle } = await t.rejects(driver.create(request), { name: 'InProgress', waitMs: 10_000 });
  await t.rejects(driver.create({ ...request, handle }), { name: 'InProgress', handle });
  const [vm, ...others] = (await ask('GET', '/vms')).body;
  t.same(others, [], 'the handle came back, or a second VM would have been made');
  t.notOk(meter.counts['mcm_cloud_api_requests_failed_total{virtual,create}']);

  const retagged = recorded(aRequest('web-1', { tags: { 'kubernetes.io/cluster/red': '1' } }), vm);
  for (const operation of ['status', 'delete']) {
    await t.rejects(driver[operation](retagged), { code: 'FailedPrecondition', message: /cluster\/red/ });
  }
  for (const [action, state] of Object.entries({ stop: 'stopped', start: 'running', terminate: 'gone' })) {
    await ask('POST', `/vms/${action}`, { providerID: vm.providerID });
    t.has(await driver.status(recorded(request, vm)), { state });
  }
  t.has(await ask('POST', '/vms/stop', { providerID: vm.providerID }), { status: 404 });
});

t.test('secrets of any size and content arrive whole', async (t) => {
  let seen;
  const server = createServer(async (request, response) => {
    seen = { body: await json(request), length: request.headers['content-length'] };
    response.end('{}');
  });
  const driver = new HttpDriver({ name: 'metal', url: await listen(t, server) }, recordingMeter());
  for (const size of [0, 1, 49_152, 1_000_001]) {
    const userData = randomBytes(size);
    await driver.delete(aRequest('wéb', {}, { secret: { userData, 'a"b': 'c' } }));
    t.ok(seen.length, 'with a stated length');
    t.equal(seen.body.machine.metadata.name, 'wéb');
    t.ok(
      isDeepStrictEqual(seen.body.secret, { userData: userData.toString('base64'), 'a"b': 'Yw==' }),
      `${size} bytes`,
    );
  }
});

t.test('only an answer in the protocol counts as one', async (t) => {
  let reply;
  const server = createServer((_request, response) => reply && response.writeHead(reply[0]).end(reply[1]));
  const driver = new HttpDriver({ name: 'odd', url: await listen(t, server) }, recordingMeter());
  const request = aRequest('web-1', {}, { secret: { password: 'correct horse' } });
  for (const [operation, status, body, expected] of [
    ['status', 404, '<h1>Not Found</h1>', { code: 'Unknown' }],
    ['delete', 404, '{"message": "no such route"}', { code: 'Unknown' }],
    ['delete', 200, '<h1>Welcome</h1>', { code: 'Internal' }],
    ['delete', 200, '{"code": "Internal", "message": "no"}', { code: 'Internal', message: 'no' }],
    ['delete', 200, '{"code": "Oops"}', { code: 'Internal', inDoubt: true }],
    ['list', 200, '{}', { code: 'Internal', message: /vms/ }],
    ['create', 200, '{"nodeName": "a"}', { code: 'Internal', inDoubt: true, message: /providerID/ }],
    ['create', 202, '{"message": "busy", "retryAfterMs": 5}', { code: 'Unknown', inDoubt: true }],
    ['list', 202, '{"message": "busy", "handle": "h", "retryAfterMs": 5}', { code: 'Unknown' }],
    ['list', 200, `{"vms": [${' '.repeat(2 ** 24)}]}`, { code: 'Unavailable', message: /larger than 16 MiB/ }],
    ['create', 502, '', { code: 'Unavailable', inDoubt: true }],
    ['create', 302, '', { code: 'Unknown' }],
    ['create', 401, '', { code: 'Unauthenticated', inDoubt: false }],
    ['create', 429, 'slow down', { code: 'Unavailable' }],
    ['create', 429, '{"message": "quota", "retryAfterMs": 700}', { name: 'Deferred', waitMs: 700 }],
    [
      'create',
      500,
      '{"code": "Internal", "message": "bad correct horse", "inDoubt": true, "lastKnownState": "half"}',
      { message: 'bad correct horse', inDoubt: true, lastKnownState: 'half' },
    ],
  ]) {
    reply = [status, body];
    await t.rejects(driver[operation](request), expected, `${operation} ${status} ${body.slice(0, 80)}`);
  }
  for (const [status, body, inDoubt] of [
    [401, '', true],
    [403, '{"code": "PermissionDenied", "message": "no"}', true],
    [403, '{"code": "PermissionDenied", "message": "no", "inDoubt": false}', false],
    [500, '{"code": "ResourceExhausted", "message": "no"}', false],
  ]) {
    reply = [status, body];
    await t.rejects(
      driver.create({ ...request, handle: 'job' }),
      { inDoubt },
      `a poll answered with ${status} ${body}`,
    );
  }
  reply = undefined;
  await t.rejects(driver.create({ ...request, signal: AbortSignal.timeout(50) }), {
    code: 'DeadlineExceeded',
    inDoubt: true,
  });

  const url = new URL(`http://127.0.0.1:${await freePort()}`);
  const down = new HttpDriver({ name: 'down', url }, recordingMeter());
  await t.rejects(down.create(request), { code: 'Unavailable', inDoubt: false });
  await t.rejects(down.create({ ...request, handle: 'job' }), { inDoubt: true }, 'the operation may be going on');
});

t.test('a provider behind TLS gets our token and certificate, and must be trusted', async (t) => {
  const extensions = [{ name: 'subjectAltName', altNames: [{ type: 7, ip: '127.0.0.1' }] }];
  const identity = async (value) => {
    const pems = await generate([{ name: 'commonName', value }], { keyType: 'ec', algorithm: 'sha256', extensions });
    return { cert: pems.cert, key: pems.private };
  };
  const [theirs, ours] = [await identity('provider'), await identity('millwright')];
  const seen = [];
  const server = createTlsServer({ ...theirs, ca: ours.cert, requestCert: true }, (request, response) => {
    seen.push([request.url, request.headers.authorization, request.socket.getPeerCertificate().subject.CN]);
    response.end('{"vms": []}');
  });
  const url = new URL('/metal/', await listen(t, server, 'https'));
  const list = (tls) =>
    new HttpDriver({ name: 'metal', url, token: 'sesame', tls }, recordingMeter()).list(aRequest('a', {}));
  t.same(await list({ ...ours, ca: theirs.cert }), []);
  await t.rejects(list(ours), { code: 'Unavailable', message: /self.signed/ });
  await t.rejects(list({ ca: theirs.cert }), { code: 'Unavailable' });
  t.same(seen, [['/metal/v1/list', 'Bearer sesame', 'millwright']]);
});

t.test('plain HTTP is for loopback only', async (t) => {
  for (const url of ['http://127.0.0.1:1', 'http://localhost', 'http://[::1]:1/a', 'https://example.com/a']) {
    t.doesNotThrow(() => parseEndpoint(url), url);
  }
  for (const url of ['http://example.com', 'http://127.0.0.1.example.com', 'http://192.0.2.1', 'http://0.0.0.0']) {
    t.throws(() => parseEndpoint(url), /needs https/, url);
  }
  for (const url of ['127.0.0.1:80', 'ftp://example.com', 'https://me:pw@example.com', 'https://example.com?a', '']) {
    t.throws(() => parseEndpoint(url), /URL/, url);
  }
});

t.test('a driver is found by its exact name, and made once', async (t) => {
  const drivers = createDrivers({
    providers: [{ name: 'metal', url: new URL('http://127.0.0.1:1') }],
    meter: recordingMeter(),
  });
  const [one, two] = await Promise.all([drivers('metal'), drivers('metal')]);
  t.ok(one instanceof HttpDriver && one === two);
  for (const name of ['aws', 'Metal', 'constructor', '']) t.equal(await drivers(name), undefined, name);
});

t.test('a driver that failed to load is loaded again by the next call', async (t) => {
  const [cloud] = clouds;
  const { load } = cloud;
  t.teardown(() => Object.assign(cloud, { load }));
  const outcomes = [() => Promise.reject(new Error('EMFILE')), async () => 'driver'];
  cloud.load = () => outcomes.shift()();
  const drivers = createDrivers({ providers: [], meter: recordingMeter() });
  await t.rejects(drivers(cloud.name), /EMFILE/);
  t.same([await drivers(cloud.name), await drivers(cloud.name)], ['driver', 'driver']);
});

t.test('the published OpenAPI description is current and complete', async (t) => {
  const published = readFileSync('docs/provider-protocol.openapi.json', 'utf8');
  const described = JSON.parse(JSON.stringify(describeProtocol()));
  t.strictSame(JSON.parse(published), described, 'rewrite it with `millwright provider openapi`');
  const referenced = new Set([...published.matchAll(/"#\/components\/schemas\/(\w+)"/g)].map(([, name]) => name));
  t.same([...referenced].sort(), Object.keys(described.components.schemas).sort());
});
