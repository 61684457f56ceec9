import { once } from 'node:events';
import { chmodSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import t from 'tap';
import { connect } from '../../../kube/client/client.ts';
import { loadKubeconfig, parseKubeconfig } from '../../../kube/client/kubeconfig.ts';
import { proxyFor } from '../../../kube/client/proxy.ts';
import { parseTenantKubeconfig } from '../../../kube/client/tenant-kubeconfig.ts';
import { Nodes } from '../../../kube/kinds/resources.ts';
import { fakeServer, kubeconfig, node } from '../../support/fake-api.ts';

const read = (config) => connect(config).get(Nodes, { name: 'a' });
const apiVersion = 'client.authentication.k8s.io/v1';

/** The plugin notes what it was told, and its token says how often it has run. */
function withPlugin(t, server, { exec, cluster, status = '' } = {}) {
  const dir = t.testdir({
    bin: {
      login: `#!/bin/sh
echo "$KUBERNETES_EXEC_INFO" >> "$0.runs"
printf '{"status":{"token":"%s-%d"${status}}}' "$PREFIX" $(wc -l < "$0.runs")`,
    },
    ca: 'authority',
    config: kubeconfig({
      server,
      cluster,
      user: { exec: { apiVersion, command: 'bin/login', env: [{ name: 'PREFIX', value: 'run' }], ...exec } },
    }),
  });
  chmodSync(join(dir, 'bin/login'), 0o755);
  const runs = () =>
    readFileSync(join(dir, 'bin/login.runs'), 'utf8')
      .trim()
      .split('\n')
      .map((text) => JSON.parse(text));
  return { config: loadKubeconfig(join(dir, 'config')), runs };
}

t.test("requests are made as the user that a kubeconfig impersonates, a tenant's too", async (t) => {
  const { url, requests } = await fakeServer(t, () => [200, node('a')]);
  const as = { as: 'jo', 'as-uid': '7', 'as-groups': ['a', 'b'], 'as-user-extra': { 'x.test/team': ['red'] } };
  const bytes = Buffer.from(kubeconfig({ server: url, user: { token: 't', ...as } }));
  for (const config of [parseKubeconfig(bytes, 'test'), parseTenantKubeconfig(bytes, 'a', undefined)]) {
    await read(config);
    t.has(requests.at(-1).headersDistinct, {
      authorization: ['Bearer t'],
      'impersonate-user': ['jo'],
      'impersonate-uid': ['7'],
      'impersonate-group': ['a', 'b'],
      'impersonate-extra-x.test%2fteam': ['red'],
    });
  }
  t.throws(() => parseKubeconfig(Buffer.from(kubeconfig({ user: { 'as-groups': ['a'] } })), 'test'), /without user.as/);
});

t.test("a tenant's empty token is refused, not sent as nobody", async (t) => {
  t.throws(() => parseTenantKubeconfig(Buffer.from(kubeconfig({ user: { token: '' } })), 'a'), /token is empty/);
});

t.test('a plugin beside the kubeconfig is found, and told about the cluster', async (t) => {
  const { url, requests } = await fakeServer(t, () => [200, node('a')]);
  const extension = { shootRef: { name: 'a' } };
  const { config, runs } = withPlugin(t, url, {
    exec: { provideClusterInfo: true },
    cluster: { 'certificate-authority': 'ca', extensions: [{ name: 'client.authentication.k8s.io/exec', extension }] },
  });
  await read(config);
  await read(config);
  t.equal(requests[1].headers.authorization, 'Bearer run-1');
  const cluster = { server: url, 'insecure-skip-tls-verify': true, 'certificate-authority-data': btoa('authority') };
  t.same(runs(), [
    { apiVersion, kind: 'ExecCredential', spec: { interactive: false, cluster: { ...cluster, config: extension } } },
  ]);
});

t.test('a refused token is replaced, once for all the requests that it failed', async (t) => {
  const answer = ({ headers }) => (headers.authorization === 'Bearer run-1' ? [401, ''] : [200, node('a')]);
  const { url } = await fakeServer(t, answer);
  const { config, runs } = withPlugin(t, url);
  const kube = connect(config);
  await Promise.all([1, 2, 3].map(() => kube.get(Nodes, { name: 'a' })));
  t.match(runs(), { length: 2, 0: { spec: { cluster: undefined } } });
});

t.test('an expired token is replaced', async (t) => {
  const { url, requests } = await fakeServer(t, () => [200, node('a')]);
  const { config } = withPlugin(t, url, { status: ',"expirationTimestamp":"2001-01-01T00:00:00Z"' });
  await read(config);
  await read(config);
  t.equal(requests[1].headers.authorization, 'Bearer run-2');
});

t.test('a plugin that fails is named, and its output is not', async (t) => {
  const { url, requests } = await fakeServer(t, () => [200, node('a')]);
  const cases = [
    [{ command: 'no-such-plugin', installHint: 'Install it.' }, /no-such-plugin cannot be run \(ENOENT\). Install it./],
    [{ command: 'false' }, /false ended with status 1/],
    [{ command: 'echo', args: ['hunter2'] }, /echo gave neither a token nor a certificate with its key$/],
  ];
  for (const [exec, message] of cases) {
    await t.rejects(read(parseKubeconfig(Buffer.from(kubeconfig({ server: url, user: { exec } })), 'test')), message);
  }
  t.same(requests, []);
});

t.test('the proxy is the one that kubectl would choose', async (t) => {
  const NO_PROXY = 'Corp.test, .svc,192.0.2.0/24,198.51.100.7:443,2001:db8::/32,other.test:8443,bad/99';
  const env = { HTTPS_PROXY: 'proxy.test:3128', NO_PROXY };
  const direct = ['corp.test', 'a.corp.test', 'a.svc', '192.0.2.9', '198.51.100.7', '[2001:db8::1]', 'other.test:8443'];
  for (const host of [...direct, 'localhost', '127.0.0.2:1', '[::1]']) {
    t.equal(proxyFor(new URL(`https://${host}`), env), undefined, host);
  }
  for (const host of ['xcorp.test', 'svc', '203.0.113.1', '198.51.100.7:6443', 'other.test']) {
    t.equal(proxyFor(new URL(`https://${host}`), env), 'http://proxy.test:3128', host);
  }
  t.equal(proxyFor(new URL('http://a.test'), env), undefined);
  t.equal(proxyFor(new URL('https://a.test'), { https_proxy: 'https://p.test' }), 'https://p.test');
  t.equal(proxyFor(new URL('https://a.test'), { ...env, NO_PROXY: '*' }), undefined);
});

t.test('requests go through HTTPS_PROXY', async (t) => {
  const tunnels = [];
  const proxy = createServer().listen(0, '127.0.0.1');
  proxy.on('connect', ({ url }, socket) => {
    tunnels.push(url);
    socket.end('HTTP/1.1 403 Forbidden\r\n\r\n');
  });
  await once(proxy, 'listening');
  t.teardown(() => proxy.close());
  t.intercept(process, 'env', { value: { HTTPS_PROXY: `http://127.0.0.1:${proxy.address().port}` } });
  await t.rejects(read(parseKubeconfig(Buffer.from(kubeconfig({ server: 'https://api.invalid' })), 'test')), /403/);
  t.same(tunnels, ['api.invalid:443']);
});
