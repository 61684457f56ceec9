import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import t from 'tap';
import { Pool } from 'undici';
import { defaultSettings } from '../../../functions/runtime/settings.ts';
import { openConnections } from '../../../hosts/connections.ts';
import { connect, KubeClient } from '../../../kube/client/client.ts';
import { KubeError } from '../../../kube/client/errors.ts';
import { exchange, TimedOut } from '../../../kube/client/exchange.ts';
import { loadKubeconfig, parseKubeconfig } from '../../../kube/client/kubeconfig.ts';
import { SlowLists } from '../../../kube/client/slow-lists.ts';
import { parseTenantKubeconfig } from '../../../kube/client/tenant-kubeconfig.ts';
import { Throttle } from '../../../kube/client/throttle.ts';
import { watch } from '../../../kube/client/watch.ts';
import { Machines, Nodes } from '../../../kube/kinds/resources.ts';
import { fakeServer, kubeconfig, line, node, page } from '../../support/fake-api.ts';
import { until } from '../../support/until.ts';

t.test('only the API server can say that an object is missing', async (t) => {
  const answers = [
    [404, { kind: 'Status', reason: 'NotFound', details: { name: 'a' } }],
    [404, '404 page not found'],
    [404, { kind: 'Status', reason: 'NotFound', details: {} }],
    [200, '<html>Sign in</html>'],
    [200, {}],
  ];
  const { kube } = await fakeServer(t, (_, count) => answers[count - 1]);
  t.equal(await kube.get(Nodes, { name: 'a' }), undefined);
  for (const [, body] of answers.slice(1))
    await t.rejects(kube.get(Nodes, { name: 'a' }), { name: 'KubeError' }, JSON.stringify(body));
});

t.test('a list is whole or fails', async (t) => {
  const answers = [
    [200, page([node('a')], { continue: 'x' })],
    [200, page([node('b')])],
    [200, page([node('a')], { continue: 'x' })],
    [503, ''],
    [200, {}],
  ];
  const { kube, requests } = await fakeServer(t, (_, count) => answers[count - 1]);
  t.match(await kube.list(Nodes), [{ kind: 'Node', metadata: { name: 'a' } }, { metadata: { name: 'b' } }]);
  await t.rejects(kube.list(Nodes), { status: 503 });
  await t.rejects(kube.list(Nodes), { reason: 'BadAnswer' });
  t.ok(new Set(requests.map(({ socket }) => socket)).size < requests.length, 'connections are kept');
});

t.test('every kind of request keeps its connection', async (t) => {
  const { kube, requests } = await fakeServer(t, () => [200, node('a')]);
  for (let round = 0; round < 5; round++) {
    await kube.delete(Nodes, await kube.update(Nodes, await kube.get(Nodes, { name: 'a' })));
  }
  t.same(new Set(requests.map(({ headers }) => headers.connection)), new Set(['keep-alive']));
});

t.test('an idle connection is closed, however long the server would keep it', async (t) => {
  const { kube, requests } = await fakeServer(
    t,
    (request) => {
      request.socket.server.keepAliveTimeout = 0;
      return [200, node('a'), { 'keep-alive': 'timeout=600' }];
    },
    { idleMs: 50 },
  );
  await kube.get(Nodes, { name: 'a' });
  t.ok(await until('it is closed', () => requests[0].socket.destroyed));
});

t.test('a request that timed out while it waited for a connection is never sent', async (t) => {
  let held;
  const { url, requests } = await fakeServer(t, (_, count, response) => {
    held ??= response;
    return count > 1 ? [200, {}] : undefined;
  });
  const pool = new Pool(url, { connections: 1 });
  t.teardown(() => pool.destroy());
  const bounds = { server: url, largestBytes: 100, reservation: { add() {} }, began() {} };
  const send = (path, timeoutMs = 60_000) => exchange(pool, { method: 'GET', path }, { ...bounds, timeoutMs });
  const first = send('/first');
  await t.rejects(send('/late', 20), TimedOut);
  (await until('the first has arrived', () => held)).end();
  await Promise.all([first, send('/last')]);
  t.same(
    requests.map((request) => request.url),
    ['/first', '/last'],
  );
});

t.test('a name cannot address anything but its object', async (t) => {
  const { kube, requests } = await fakeServer(t, () => [200, node('a')]);
  for (const name of ['', '..', '../secrets/x', 'a%2Fb'])
    await t.rejects(kube.get(Machines, { namespace: 'n', name }), /cannot name/);
  await kube.get(Nodes, { name: 'a?watch=1' });
  t.same(
    requests.map(({ url }) => url),
    ['/api/v1/nodes/a%3Fwatch%3D1'],
  );
});

t.test('a brief throttling is waited out, and a long one is left to a timer', async (t) => {
  const answers = [
    [429, '', { 'retry-after': '0.01' }],
    [200, node('a')],
    [429, '', { 'retry-after': '30' }],
  ];
  const { kube } = await fakeServer(t, (_, count) => answers[count - 1]);
  t.ok(await kube.get(Nodes, { name: 'a' }));
  await t.rejects(kube.get(Nodes, { name: 'a' }), { status: 429, retryAfterMs: 30_000 });
});

t.test('a server that hangs is spared further requests until it answers again', async (t) => {
  let hangs = true;
  const { kube, requests } = await fakeServer(t, () => (hangs ? undefined : [200, node('a')]), { timeoutMs: 500 });
  await t.rejects(kube.get(Nodes, { name: 'a' }), { reason: 'Timeout' });
  await t.rejects(kube.get(Nodes, { name: 'b' }), { reason: 'Timeout' });
  t.notOk(requests.some(({ url }) => url.endsWith('/b')));
  hangs = false;
  t.ok(await until('it is tried again', () => kube.get(Nodes, { name: 'a' })));
});

t.test('a rate limit allows its burst and then spaces requests', async (t) => {
  const throttle = new Throttle({ qps: 10, burst: 2 });
  t.same(
    [1000, 1000, 1000, 1000, 9000].map((now) => throttle.reserve(now)),
    [0, 0, 100, 200, 0],
  );
});

t.test('a watch resumes after a reset, and lists again after its version has expired', async (t) => {
  const steps = [
    () => [200, page([node('a')])],
    (response) =>
      void response.write(line('ADDED', node('b', '8')) + line('BOOKMARK', node('', '9')), () => response.destroy()),
    () => [200, line('ERROR', { code: 410 })],
    () => [200, page([node('c')])],
  ];
  const { kube, requests } = await fakeServer(t, (_, count, response) => steps[count - 1]?.(response));
  const seen = [];
  const note = (what) => (object) => seen.push(`${what} ${object.metadata.name}`);
  const stop = new AbortController();
  const watcher = { listed: note('listed'), changed: (type, object) => note(type)(object), failed() {} };
  const watching = watch(kube, Nodes, {}, watcher, stop.signal);
  await until('it watches a third time', () => requests.length === 5);
  stop.abort();
  await watching;
  t.same(seen, ['listed a', 'ADDED b', 'listed c']);
  t.match(requests[2].url, 'resourceVersion=9');
});

t.test('a quiet watch is ended by the server before its silence counts as a failure', async (t) => {
  const { kube } = await fakeServer(t, () => [200, page([])]);
  const stop = new AbortController();
  const opened = t.capture(kube.transport, 'stream', () => stop.abort() ?? []);
  await watch(kube, Nodes, {}, { changed() {}, failed() {} }, stop.signal);
  const [[path, silenceMs]] = opened.args();
  t.ok(Number(/timeoutSeconds=(\d+)/.exec(path)[1]) * 1000 < silenceMs);
});

t.test('only a list by label that was slow goes through the cache, and never takes an older version', async (t) => {
  const answers = [
    [200, page([node('plain')])],
    [200, page([], { resourceVersion: '41' })],
    [200, page([node('cached')])],
    [200, page([], { resourceVersion: '42' })],
    [504, { kind: 'Status', reason: 'Timeout', message: 'Too large resource version' }],
    [200, page([node('plain')])],
  ];
  const { kube, requests } = await fakeServer(t, (_, count) => answers[count - 1] ?? answers[0]);
  const slow = new KubeClient(kube.transport, new SlowLists(0));
  const query = { labelSelector: 'a' };
  for (const name of ['plain', 'cached', 'plain']) t.match(await slow.list(Nodes, query), [node(name)]);
  await slow.list(Nodes);
  const quick = new KubeClient(kube.transport, new SlowLists(Number.POSITIVE_INFINITY));
  await quick.list(Nodes, query);
  await quick.list(Nodes, query);

  const plain = 'labelSelector=a&limit=500';
  const cached = (version) => `labelSelector=a&resourceVersion=${version}&resourceVersionMatch=NotOlderThan`;
  t.same(
    requests.map(({ url }) => url.split('?')[1]),
    [plain, 'limit=1', cached(41), 'limit=1', cached(42), plain, 'limit=500', plain, plain],
  );
});

t.test('a costly list tries the cache only during a write to its collection, and does not wait for it', async (t) => {
  const lists = new SlowLists(Number.POSITIVE_INFINITY, 0);
  const plain = () => sleep(50, ['plain']);
  const read = (throughCache = async () => ['cached']) => lists.read('machines', { plain, throughCache });
  const never = () => new Promise(() => {});
  let finish;
  void lists.whileWriting('nodes', never());
  t.same([await read(), await read()], [['plain'], ['plain']]);
  const write = lists.whileWriting(
    'machines',
    new Promise((resolve) => {
      finish = resolve;
    }),
  );
  t.same([await read(), await read(never)], [['cached'], ['plain']]);
  finish();
  await write;
  t.same(await read(), ['plain']);
});

t.test('a cache that has failed to catch up is tried again only during a write', async (t) => {
  const lists = new SlowLists(0);
  let tries = 0;
  const throughCache = async () => {
    tries++;
    throw new KubeError({ status: 504, reason: 'Timeout', message: 'Too large resource version' });
  };
  const read = () => lists.read('machines', { plain: async () => ['plain'], throughCache });
  for (let count = 0; count < 5; count++) t.same(await read(), ['plain']);
  t.equal(tries, 1);
  void lists.whileWriting('machines', new Promise(() => {}));
  await read();
  t.equal(tries, 2);
});

t.test('a kubeconfig gives the same credentials however it was saved', async (t) => {
  const { url, requests } = await fakeServer(t, () => [200, node('a')]);
  const text = kubeconfig({ server: `${url}/`, user: { tokenFile: 'token' } });
  const saved = {
    plain: text,
    bom: `\ufeff${text}`,
    crlf: `---\n${text}`.replaceAll('\n', '\r\n'),
    utf16: Buffer.from(`\ufeff${text}`, 'utf16le'),
  };
  const dir = t.testdir({ ...saved, token: 'from-file\n' });
  for (const name of Object.keys(saved)) {
    await connect(loadKubeconfig(join(dir, name))).get(Nodes, { name: 'a' });
    t.equal(requests.at(-1).headers.authorization, 'Bearer from-file', name);
  }
});

t.test('a token file gives the same token however it was saved, and beats a token beside it', async (t) => {
  const { url, requests } = await fakeServer(t, () => [200, node('a')]);
  const saved = { bom: '\ufefffresh', padded: '\r\n fresh\r\n', utf16: Buffer.from('\ufefffresh\r\n', 'utf16le') };
  const dir = t.testdir(saved);
  for (const name of Object.keys(saved)) {
    const text = kubeconfig({ server: url, user: { token: 'stale', tokenFile: join(dir, name) } });
    await connect(parseKubeconfig(Buffer.from(text), 'test')).get(Nodes, { name: 'a' });
    t.equal(requests.at(-1).headers.authorization, 'Bearer fresh', name);
  }
});

t.test('an empty token file is reported, and no request goes out without a token', async (t) => {
  const { url, requests } = await fakeServer(t, () => [200, node('a')]);
  const dir = t.testdir({ token: '\n', config: kubeconfig({ server: url, user: { tokenFile: 'token' } }) });
  await t.rejects(connect(loadKubeconfig(join(dir, 'config'))).get(Nodes, { name: 'a' }), /token file .* is empty/);
  t.same(requests, []);
});

t.test('the cluster is the one that kubectl would choose', async (t) => {
  const dir = t.testdir({
    first: kubeconfig({ server: 'https://127.0.0.1:1' }),
    second: kubeconfig({ server: 'https://127.0.0.1:2' }).replaceAll(/\b[cku]\n/g, (name) => `other-${name}`),
    choice: 'current-context: other-c',
    '.kube': { config: Buffer.from(`\ufeff${kubeconfig({ server: 'https://127.0.0.1:3' })}`, 'utf16le') },
  });
  const { env } = process;
  const home = env.HOME;
  env.HOME = dir;
  t.teardown(() => Object.assign(env, { HOME: home, KUBECONFIG: '' }));
  const portWith = (names, path, context) => {
    env.KUBECONFIG = names.map((name) => join(dir, name)).join(':');
    return loadKubeconfig(path, context).getCurrentCluster().server.at(-1);
  };
  t.equal(portWith([]), '3');
  t.equal(portWith(['missing', 'first', 'second', 'first']), '1');
  t.equal(portWith(['choice', 'first', 'second']), '2');
  t.equal(portWith(['first'], join(dir, 'second')), '2');
  t.equal(portWith(['first', 'second'], undefined, 'other-c'), '2');
  t.throws(() => portWith(['first'], undefined, 'other-c'), /there is no context "other-c"/);
  t.throws(() => portWith(['missing']), /found no kubeconfig at .*missing/);
  t.throws(() => portWith(['first'], 'a:b'), /found no kubeconfig at a:b/);
});

t.test("a tenant's kubeconfig reaches no command, and no file but its own token", async (t) => {
  const dir = t.testdir({ a: { token: 'a', link: t.fixture('symlink', '../b/token') }, b: { token: 'b' } });
  const parse = (parts) => parseTenantKubeconfig(Buffer.from(kubeconfig(parts)), 'a', dir);
  t.ok(parse({ user: { tokenFile: join(dir, 'a/token') } }));
  for (const key of ['exec', 'auth-provider', 'client-certificate', 'client-key', 'token-file']) {
    t.throws(() => parse({ user: { [key]: join(dir, 'b/token') } }), new RegExp(`user.${key}`));
  }
  t.throws(() => parse({ cluster: { 'certificate-authority': join(dir, 'b/token') } }), /certificate-authority/);
  for (const path of ['b/token', 'a/../b/token', 'a/link', 'a/missing']) {
    t.throws(() => parse({ user: { tokenFile: `${dir}/${path}` } }), /must be a file under/, path);
  }
});

t.test('a broken kubeconfig is refused without quoting it', async (t) => {
  for (const text of [
    'token: "hunter2',
    'hunter2',
    'a: *hunter2',
    kubeconfig({ server: 'hunter2' }),
    'x'.repeat(300_000),
  ]) {
    t.throws(() => parseTenantKubeconfig(Buffer.from(text), 'a', undefined), {
      message: /^the kubeconfig(?!.*hunter2)/,
    });
  }
});

t.test('the control cluster is the target only when a single namespace is served', async (t) => {
  const dir = t.testdir({ control: kubeconfig() });
  const open = (namespaces) =>
    openConnections({ controlKubeconfig: join(dir, 'control'), settings: { ...defaultSettings, namespaces } });
  delete process.env.KUBERNETES_SERVICE_HOST;
  const single = open(['a']);
  t.equal(single.defaultTarget.api, single.control);
  t.equal(open(['a', 'b']).defaultTarget, undefined);
  t.equal(open(undefined).defaultTarget, undefined);

  process.env.KUBERNETES_SERVICE_HOST = '127.0.0.1';
  t.teardown(() => delete process.env.KUBERNETES_SERVICE_HOST);
  t.throws(() => open(['a']), /say where the Nodes are/, "in a pod it could as well be the pod's cluster");
});

t.test("a target is reused without its Secret only for that namespace, and that Secret's version", async (t) => {
  const controlKubeconfig = join(t.testdir({ control: kubeconfig() }), 'control');
  const { connect, connected } = openConnections({ controlKubeconfig, settings: defaultSettings });
  const open = (token, version) => connect(Buffer.from(kubeconfig({ user: { token } })), 'a', version);
  const first = open('old', '1');
  t.equal(connected('a', '1'), first);
  t.same([connected('a', '2'), connected('b', '1')], [undefined, undefined]);
  t.equal(open('old', '2'), first, 'a new label or finalizer opens nothing new');
  t.not(open('new', '3'), first);
  t.equal(connected('a', '2'), undefined, 'replaced credentials are forgotten');
});

t.test('two namespaces that name one server never share credentials', async (t) => {
  const answer = ({ headers }) => (headers.authorization === 'Bearer good' ? [200, node('a')] : [401, '']);
  const { url: server } = await fakeServer(t, answer);
  const controlKubeconfig = join(t.testdir({ control: kubeconfig({ server }) }), 'control');
  for (const order of [
    ['good', 'revoked'],
    ['revoked', 'good'],
  ]) {
    const connections = openConnections({ controlKubeconfig, settings: { ...defaultSettings, namespaces: order } });
    const targets = order.map((token) =>
      connections.connect(Buffer.from(kubeconfig({ server, user: { token } })), token),
    );
    const results = [];
    for (const { api } of targets)
      results.push(
        await api.get(Nodes, { name: 'a' }).then(
          () => 'good',
          () => 'revoked',
        ),
      );
    t.same(results, order);
    t.not(targets[0].id, targets[1].id);
  }
});
