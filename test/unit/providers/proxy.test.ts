import dns from 'node:dns';
import { once } from 'node:events';
import { createServer, request as forward } from 'node:http';
import { syncBuiltinESMExports } from 'node:module';
import { connect } from 'node:net';
import { pipeline } from 'node:stream';
import { generate } from 'selfsigned';
import t from 'tap';
import { aws } from '../../../providers/aws/descriptor.ts';
import { azure } from '../../../providers/azure/descriptor.ts';
import { gcp } from '../../../providers/gcp/descriptor.ts';
import { HttpDriver } from '../../../providers/http/driver.ts';
import { openStack } from '../../../providers/openstack/descriptor.ts';
import { createCloudAgent, largestAnswerBytes } from '../../../providers/shared/agents.ts';
import { sendJson } from '../../../providers/shared/rest.ts';
import { aRequest, jumpingTime, recordingMeter } from '../../support/driver-requests.ts';
import { azureKeys, azureSpec, startFakeAzure } from '../../support/fake-azure.ts';
import { awsKeys, awsSpec, startFakeEc2 } from '../../support/fake-ec2.ts';
import { gcpKeys, gcpSpec, startFakeGce } from '../../support/fake-gce.ts';
import { openStackSpec, startFakeOpenStack } from '../../support/fake-openstack.ts';
import { Reply, serveRoutes } from '../../support/fake-rest.ts';
import { loadDriver } from '../../support/long-operations.ts';

// The made-up names here are for the proxy alone. A connection that bypasses it ends before any resolver is asked.
const systemLookup = dns.lookup;
dns.lookup = (host, options, callback) =>
  host === '127.0.0.1'
    ? systemLookup(host, options, callback)
    : process.nextTick(callback, Object.assign(new Error(`bypassed the proxy for ${host}`), { code: 'ENOTFOUND' }));
syncBuiltinESMExports();

/** Gives each name of `fakes` to that fake on loopback, and refuses every other. `seen` has a line for each request. */
async function startProxy(t, fakes = {}) {
  const seen = [];
  const portOf = (host) => fakes[host] && new URL(fakes[host]).port;
  const server = createServer((incoming, response) => {
    const { hostname, pathname, search } = new URL(incoming.url);
    const { method, headers } = incoming;
    seen.push(hostname);
    if (!portOf(hostname)) return response.writeHead(403).end();
    const onward = forward({ host: '127.0.0.1', port: portOf(hostname), path: pathname + search, method, headers });
    onward.on('response', (reply) => pipeline(reply, response.writeHead(reply.statusCode, reply.headers), () => {}));
    pipeline(incoming, onward, () => {});
  });
  server.on('connect', ({ url, headers }, socket) => {
    seen.push(`CONNECT ${url} ${headers['proxy-authorization']}`);
    const port = portOf(url.split(':')[0]);
    if (!port) return socket.end('HTTP/1.1 403 Forbidden\r\n\r\n');
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    pipeline(socket, connect(port, '127.0.0.1'), socket, () => {});
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  t.teardown(() => server.close().closeAllConnections());
  const url = `http://user:p%40ss@127.0.0.1:${server.address().port}`;
  const env = {
    HTTP_PROXY: url,
    HTTPS_PROXY: url,
    AWS_EC2_METADATA_DISABLED: 'true',
    METADATA_SERVER_DETECTION: 'none',
  };
  t.intercept(process, 'env', { value: env });
  return { env, seen, hosts: () => [...new Set(seen)] };
}

async function serve(t, reply, tls = undefined) {
  const server = await serveRoutes({ any: ['POST', /^/, () => reply] }, { before() {}, tls });
  t.teardown(() => server.close());
  return server;
}

const tunnelTo = (host) => `CONNECT ${host}:443 Basic ${btoa('user:p@ss')}`;
const at = (name) => new URL(`http://${name}.test`);
const load = (descriptor, endpoints) => loadDriver(descriptor, { time: jumpingTime(), endpoints });
const post = (url, agent = createCloudAgent()) =>
  sendJson('the cloud', { method: 'POST', url: new URL(url), json: {}, agent, signal: AbortSignal.timeout(20_000) });
const { cert, private: key } = await generate([{ name: 'commonName', value: 'cloud.test' }], {
  keyType: 'ec',
  algorithm: 'sha256',
  extensions: [
    { name: 'basicConstraints', cA: true },
    { name: 'subjectAltName', altNames: [{ type: 2, value: 'cloud.test' }] },
  ],
});

await t.test('EC2 and STS are reached through the proxy', async (t) => {
  const ec2 = await startFakeEc2();
  t.teardown(ec2.stop);
  const { hosts } = await startProxy(t, { 'ec2.test': ec2.url, 'sts.test': ec2.url });
  const driver = await load(aws, { endpoint: at('ec2'), 'sts-endpoint': at('sts') });
  t.same(await driver.list(aRequest('m', awsSpec(), { secret: awsKeys() })), []);
  t.same(hosts(), ['sts.test', 'ec2.test']);
});

await t.test("Compute Engine and Google's sign-in are reached through the proxy", async (t) => {
  const gce = await startFakeGce();
  t.teardown(gce.stop);
  const { hosts } = await startProxy(t, { 'gce.test': gce.url, 'oauth.test': gce.url });
  const driver = await load(gcp, { endpoint: at('gce'), 'auth-endpoint': at('oauth') });
  t.same(await driver.list(aRequest('m', gcpSpec(), { secret: gcpKeys() })), []);
  t.same(hosts(), ['oauth.test', 'gce.test']);
});

await t.test('Resource Manager and Entra ID are reached through the proxy', async (t) => {
  const cloud = await startFakeAzure();
  t.teardown(() => cloud.close());
  const { hosts } = await startProxy(t, { 'arm.test': cloud.url, 'entra.test': cloud.url });
  const driver = await load(azure, { endpoint: at('arm'), 'login-endpoint': at('entra') });
  t.same(await driver.list(aRequest('m', azureSpec(), { secret: azureKeys })), []);
  t.same(hosts(), ['entra.test', 'arm.test']);
});

await t.test("OpenStack is reached through a tunnel, and checked against the Secret's authority", async (t) => {
  const cloud = await startFakeOpenStack({ tls: { cert, key } });
  t.teardown(() => cloud.close());
  const { hosts } = await startProxy(t, { 'cloud.test': cloud.url });
  cloud.url = 'https://cloud.test';
  const driver = await load(openStack, {});
  const secret = { ...cloud.secret, authURL: `${cloud.url}/identity/v3` };
  const list = (caCert) => driver.list(aRequest('m', openStackSpec(), { secret: { ...secret, caCert } }));
  t.same(await list(cert), []);
  t.same(hosts(), [tunnelTo('cloud.test')]);
  await t.rejects(list(''), { code: 'Unavailable', message: /self.signed/ });
});

await t.test('an answer through the proxy has the same limit', async (t) => {
  const large = new Reply(200, 'x'.repeat(largestAnswerBytes + 1));
  const [plain, secure] = [await serve(t, large), await serve(t, large, { cert, key })];
  await startProxy(t, { 'large.test': plain.url, 'cloud.test': secure.url });
  await t.rejects(post('http://large.test'), { message: /larger than 16 MiB/ });
  await t.rejects(post('https://cloud.test', createCloudAgent({ ca: cert })), { message: /larger than 16 MiB/ });
});

await t.test('a refused tunnel, or a proxy that is no URL, leaves no doubt and shows no password', async (t) => {
  const { env } = await startProxy(t);
  await t.rejects(post('https://refused.test'), { code: 'Unavailable', message: /Proxy.*403/, inDoubt: false });
  env.HTTPS_PROXY = 'http://user:secret@127.0.0.1:port';
  await t.rejects(post('https://refused.test'), { message: /^HTTPS_PROXY or HTTP_PROXY is not[^:]*$/, inDoubt: false });
});

await t.test('loopback, NO_PROXY and a provider of the HTTP protocol bypass the proxy', async (t) => {
  const { env, seen } = await startProxy(t);
  t.match(await post((await serve(t, {})).url), { status: 200 });
  const provider = new HttpDriver({ name: 'metal', url: new URL('https://metal.test') }, recordingMeter());
  await t.rejects(provider.list(aRequest('m', {})), { message: /bypassed the proxy for metal.test/ });
  env.NO_PROXY = '.inner.test';
  await t.rejects(post('https://a.inner.test'), { message: /bypassed the proxy for a.inner.test/ });
  t.same(seen, []);
});
