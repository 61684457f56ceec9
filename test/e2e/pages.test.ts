/** The pages and the snapshot on a real Redis, with a made-up fleet in place of an API server. */
import t from 'tap';
import { beginSnapshot } from '../../inspect/snapshot.ts';
import { namespaceMetricsToken } from '../../kube/rules/metrics-token.ts';
import { listJobs } from '../../queue/redis/inspection.ts';
import { redisKey } from '../../queue/redis/keys.ts';
import { lastPass, poolOf } from '../support/fleet.ts';
import { bearer, servePages, token } from '../support/pages.ts';
import { startBareRedis } from '../support/servers.ts';
import { until } from '../support/until.ts';

const redis = await startBareRedis(t);
const serve = (t, objects) => servePages(t, redis, objects);
const asBrowser = { ...bearer, accept: 'text/html' };

t.test('every page needs the token', async (t) => {
  const { ask } = await serve(t, poolOf('web', ['Running']));
  const paths = [
    '/',
    '/metrics',
    '/metrics/default',
    '/notices',
    '/why/Machine/default/web-0',
    '/queues',
    '/queues/api/queues',
  ];
  for (const path of paths) {
    const refused = [ask(path, {}), ask(path, { authorization: 'Bearer x' }), ask(`${path}?token=x&token=y`, {})];
    const answers = await Promise.all([...refused, ask(path, { accept: 'text/html' }), ask(path)]);
    t.same(
      answers.map(({ statusCode }) => statusCode),
      [401, 401, 401, 401, 200],
      path,
    );
  }
  t.equal((await ask('/sign-in', {}, { method: 'POST', payload: { token: 'x' } })).statusCode, 401);
});

t.test('the link becomes a cookie, which no other site can use to change anything', async (t) => {
  const { ask, backend } = await serve(t, poolOf('web', ['Running']));
  const { statusCode, headers, cookies } = await ask(`/?token=${token}&q=web`, {});
  t.same([statusCode, headers.location], [303, '/?q=web']);
  t.match(cookies, [{ httpOnly: true, sameSite: 'Lax' }]);
  t.notMatch(JSON.stringify(headers), token);
  t.match((await ask(`/?token=${token}`, { 'x-forwarded-proto': 'https' })).cookies, [{ secure: true }]);

  const cookie = `${cookies[0].name}=${cookies[0].value}`;
  t.match((await ask('/', { cookie })).headers['content-security-policy'], "frame-ancestors 'none'");
  const wake = async (from) =>
    (await ask('/wake/Machine/default/web-0', { cookie, host: 'pool.test', ...from }, { method: 'POST' })).statusCode;
  const strangers = [{}, { origin: 'null' }, { origin: 'http://pool.test:81' }, { 'sec-fetch-site': 'same-site' }];
  t.same(await Promise.all(strangers.map(wake)), [403, 403, 403, 403]);
  t.same(await listJobs(backend), []);
  t.same([await wake({ origin: 'http://pool.test' }), await wake({ 'sec-fetch-site': 'same-origin' })], [303, 303]);
  t.match(await listJobs(backend), [{ key: 'Machine/default/web-0', state: 'waiting' }]);
});

t.test('signing in leads back to where one was going, and never to another site', async (t) => {
  const { ask } = await serve(t, []);
  const landing = async (next) =>
    (await ask('/sign-in', {}, { method: 'POST', payload: { token, next } })).headers.location;
  t.equal(await landing(`/why/Machine/a/b?page=2&token=${token}`), '/why/Machine/a/b?page=2');
  const foreign = [
    '//other.test/x',
    'https://other.test/x',
    '/\\other.test',
    '/\t/other.test',
    '/.//other.test',
    'javascript:1',
    ['/x'],
  ];
  t.same(await Promise.all(foreign.map(landing)), Array(foreign.length).fill('/'));
});

t.test("a namespace's token reads its own series under upstream's names, and opens nothing else", async (t) => {
  const { ask, backend, setPass } = await serve(t, [
    ...poolOf('web', ['Running'], 'shop'),
    ...poolOf('db', ['Failed', 'Failed'], 'bank'),
  ]);
  await setPass('ApiHealth/bank/-', lastPass('waiting', 'api-freeze', ''));
  for (const labels of [{}, { namespace: 'shop' }, { namespace: 'bank' }]) {
    backend.meter.count('mcm_cloud_api_requests_total', labels, labels.namespace ? 2 : 4);
  }
  await backend.meter.flush();
  const own = (namespace) => ({ authorization: `Bearer ${namespaceMetricsToken(token, namespace)}` });

  const lines = (await ask('/metrics/shop', own('shop'))).body.split('\n').filter((line) => /^\w/.test(line));
  t.same(
    lines.filter((line) => !line.startsWith('mcm_') || /bank|db| 4$/.test(line)),
    [],
  );
  for (const line of [
    'mcm_machine_items_total 1',
    'mcm_machine_current_status_phase{name="web-0",namespace="shop"} 1',
    'mcm_machine_controller_frozen 0',
    'mcm_cloud_api_requests_total{namespace="shop"} 2',
  ]) {
    t.ok(lines.includes(line), line);
  }
  t.match((await ask('/metrics/bank', own('bank'))).body, 'mcm_machine_controller_frozen 1');
  t.match((await ask('/metrics/empty', own('empty'))).body, 'mcm_machine_items_total 0');

  const others = [
    '/metrics/bank',
    '/metrics',
    '/',
    '/?namespace=shop',
    '/why/Machine/shop/web-0',
    '/queues',
    '/notices',
  ];
  for (const path of others) t.equal((await ask(path, own('shop'))).statusCode, 401, path);
  t.equal((await ask(`/?token=${namespaceMetricsToken(token, 'shop')}`, {})).statusCode, 401);
});

t.test('a namespace that the poll cannot list is marked, and keeps its last rows until it can', async (t) => {
  const { ask, cluster, poll } = await serve(
    t,
    ['shop', 'bank'].flatMap((name) => poolOf('web', ['Running'], name)),
  );
  cluster.now -= 60_000;
  await poll();
  cluster.now = Date.now();
  await poll(['bank']);
  t.match((await ask('/')).body, /cluster stale" data-key="bank"[\s\S]*cannot be listed.*1m\w* ago[\s\S]*1\/1 ready/);
  t.match((await ask('/why/Machine/bank/web-0')).body, /Out of date.*Namespace bank cannot be listed/);
  t.notMatch((await ask('/?namespace=shop')).body, /stale|Out of date/);
  t.same([(await ask('/metrics/bank')).statusCode, (await ask('/metrics/shop')).statusCode], [503, 200]);
  cluster.now--;
  await poll();
  t.notMatch((await ask('/')).body, 'stale', "even if a reader's snapshot is newer than the poll's");
});

t.test('machines that upstream made are named once their class is edited, unless they came later', async (t) => {
  const objects = poolOf('web', ['Running', 'Running']);
  const { ask, cluster, poll } = await serve(t, objects);
  const afterEdit = async (providerSpec) => {
    Object.assign(objects[0], { providerSpec });
    cluster.now++;
    await poll();
    return (await ask('/')).body.match(/\d+ of an older class/)?.[0];
  };
  t.equal(await afterEdit({ image: 'first' }), undefined);
  t.equal(await afterEdit({ image: 'second' }), '2 of an older class');
  objects[4].metadata.creationTimestamp = new Date(cluster.now + 1).toISOString();
  t.equal(await afterEdit({ image: 'third' }), '1 of an older class');
  t.equal(await afterEdit({ image: 'first' }), undefined);
});

t.test('a Redis that is full or read-only is named on the pages and in the metrics', async (t) => {
  const { ask, backend, poll } = await serve(t, poolOf('web', ['Running']));
  await poll();
  for (const [setting, broken, mended, code] of [
    ['maxmemory', '1', '0', 'OOM'],
    ['min-replicas-to-write', '1', '0', 'NOREPLICAS'],
  ]) {
    await backend.redis.config('SET', setting, broken);
    const [page, metrics] = [await ask('/'), await ask('/metrics')];
    await backend.redis.config('SET', setting, mended);
    t.match(page.body, new RegExp(`Redis refuses writes: ${code}`));
    t.match(metrics.body, '\nmillwright_redis_writable 0');
  }
  t.match((await ask('/metrics')).body, '\nmillwright_redis_writable 1');
});

t.test('a Redis that has gone silent is no healthy fleet', async (t) => {
  const { ask } = await serve(t, poolOf('web', ['Running']));
  await ask('/');
  process.kill(redis.pid, 'SIGSTOP');
  const [page, metrics] = await Promise.all([ask('/', asBrowser), ask('/metrics')]).finally(() =>
    process.kill(redis.pid, 'SIGCONT'),
  );
  t.match(page, { statusCode: 503, body: /Redis cannot be reached/ });
  t.equal(metrics.statusCode, 503);
});

t.test('Bull Board changes nothing', async (t) => {
  const { ask, backend } = await serve(t, []);
  t.equal((await ask('/queues/api/queues/reconcile/pause', bearer, { method: 'PUT' })).statusCode, 405);
  await ask('/queues/api/queues/pause', bearer, { method: 'PUT' });
  t.notOk(await backend.jobs.reconcile.isPaused());
});

t.test('a query stays text, and nonsense is refused', async (t) => {
  const { ask } = await serve(
    t,
    ['one', 'two'].flatMap((name) => poolOf('web', [], name)),
  );
  for (const name of ['q', 'namespace', 'reason', 'name']) {
    const { body } = await ask(`/?${name}=${encodeURIComponent('"><b id=forged>')}`);
    t.match(body, '&quot;&gt;&lt;b id=forged');
    t.notMatch(body, '<b id=forged');
  }
  const paths = ['/?q=a&q=b', `/?q=${'a'.repeat(300)}`, '/why/Node/a/b', '/why/Machine/a/b', '/assets/layout.eta'];
  t.same(await Promise.all(paths.map(async (path) => (await ask(path)).statusCode)), [400, 400, 404, 404, 404]);
});

t.test('however many look, the cluster is listed once for each pace', async (t) => {
  const { cluster, replica, backend } = await serve(t, poolOf('web', ['Running']));
  const replicas = [replica(), replica()];
  const look = () => Promise.all(replicas.flatMap((ask) => [ask('/'), ask('/'), ask('/metrics')]));
  await replicas[0]('/');
  await look();
  t.equal(cluster.listings, 1);
  cluster.now += 3000;
  await backend.notes.remove('census/taking');
  await look();
  await until('it is listed again', () => cluster.listings > 1);
  await look();
  t.equal(cluster.listings, 2);
});

t.test('a failed listing is never an empty fleet', async (t) => {
  const { ask, cluster, poll, backend } = await serve(t, undefined);
  t.equal((await ask('/')).statusCode, 503);
  const { body } = await ask('/metrics');
  t.notMatch(body, 'mcm_machine_items_total');
  t.match(body, /kind="Machine-count"} 1\n/);

  Object.assign(cluster, { objects: poolOf('web', ['Running']), now: Date.now() - 600_000 });
  await poll();
  Object.assign(cluster, { objects: undefined, now: Date.now() });
  await backend.notes.remove('census/taking');
  t.match((await ask('/')).body, /Out of date.* 10m\w* ago\. connect ECONNREFUSED[\s\S]*1 Running/);
  t.notMatch((await ask('/metrics')).body, 'mcm_machine_items_total');
  t.equal((await ask('/metrics/default')).statusCode, 503);
});

t.test('series go with their objects, and a slow count does not replace a newer one', async (t) => {
  const { ask, cluster, poll, services, backend } = await serve(t, poolOf('web', ['Running'], 'shop'));
  backend.meter.set('mcm_machine_join_duration_seconds', { namespace: 'shop' }, 7);
  t.match((await ask('/metrics')).body, 'mcm_machine_join_duration_seconds{namespace="shop"} 7');
  const slow = beginSnapshot(services);
  for (const object of cluster.objects) slow.add(object);
  Object.assign(cluster, { objects: [], now: cluster.now + 1 });
  await poll();
  await slow.publish();
  t.notMatch((await ask('/metrics')).body, 'shop');
});

t.test('with Redis down, pages answer 503', async (t) => {
  const { ask, backend } = await serve(t, []);
  await backend.redis.quit();
  await new Promise((resolve) => backend.redis.once('end', resolve));
  t.match(await ask('/', asBrowser), { statusCode: 503, body: /Redis cannot be reached/ });
  t.equal((await ask('/metrics')).statusCode, 503);
});

t.test('10,000 machines make a small snapshot and a small page, and cause no listing', async (t) => {
  const phases = Array.from({ length: 50 }, (_, at) => (at % 10 === 0 ? 'Pending' : 'Running'));
  const objects = Array.from({ length: 200 }, (_, at) => poolOf(`pool${at}`, phases, `cluster${at}`)).flat();
  const { ask, cluster, poll, backend } = await serve(t, objects);
  await poll();
  t.ok((await backend.redis.strlen(redisKey.note('census'))) < 500_000);
  cluster.now += 59_000;
  const { body } = await ask('/');
  t.match(body, /<b>10,000<\/b>[\s\S]*1,000 Pending[\s\S]*1–30 of 200/);
  t.ok(body.length < 100_000);
  t.match((await ask('/?q=pool199-49')).body, '/why/Machine/cluster199/pool199-49');
  t.equal((await ask('/metrics')).body.match(/^mcm_machine_info/gm).length, 10_000);
  t.equal(cluster.listings, 0);
});
