/** The pages and the snapshot on a real Redis, with a made-up fleet in place of an API server. */
import t from 'tap';
import { defaultSettings } from '../../functions/runtime/settings.ts';
import { createPages } from '../../inspect/pages/app.ts';
import { addPages } from '../../inspect/pages/mount.ts';
import { beginSnapshot, SnapshotReader } from '../../inspect/snapshot.ts';
import { openBackend } from '../../queue/redis/backend.ts';
import { whenReady } from '../../queue/redis/connection.ts';
import { listJobs } from '../../queue/redis/inspection.ts';
import { redisKey } from '../../queue/redis/keys.ts';
import { parseRedisUrl } from '../../queue/redis/url.ts';
import { createApp } from '../../webhooks/app.ts';
import { isToken } from '../../webhooks/tokens.ts';
import { poolOf } from '../support/fleet.ts';
import { startBareRedis } from '../support/servers.ts';
import { until } from '../support/until.ts';

const server = await startBareRedis(t);
const log = { debug() {}, info() {}, warn() {}, error() {} };
const token = 'open-sesame';
const bearer = { authorization: `Bearer ${token}` };
let databases = 0;

/** `cluster.objects` is what the API server lists; without any, it is down. */
async function serve(t, objects) {
  const backend = openBackend({ address: parseRedisUrl(`${server.url}/${++databases}`) }, log);
  t.teardown(() => backend.close());
  await whenReady(backend.redis, 60_000);
  const cluster = { objects, listings: 0, now: Date.now() };
  const list = async (tally) => {
    cluster.listings++;
    for (const object of cluster.objects) tally.add(object);
  };
  const services = { log, list, notes: backend.notes, clock: { now: () => cluster.now }, settings: defaultSettings };
  const replica = () => {
    const snapshots = new SnapshotReader(services);
    const app = createApp(log);
    addPages(app, () => createPages(createApp(log), { backend, snapshots, token, isToken, waker: backend.jobs }));
    return (url, headers = bearer, options = {}) => app.inject({ url, headers, ...options });
  };
  const poll = async () => {
    const tally = beginSnapshot(services);
    for (const object of cluster.objects) tally.add(object);
    await tally.publish();
  };
  return { backend, cluster, services, replica, poll, ask: replica() };
}

t.test('every page needs the token', async (t) => {
  const { ask } = await serve(t, poolOf('web', ['Running']));
  const paths = ['/', '/metrics', '/why/Machine/default/web-0', '/queues', '/queues/api/queues'];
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

t.test('Bull Board changes nothing', async (t) => {
  const { ask, backend } = await serve(t, []);
  t.equal((await ask('/queues/api/queues/reconcile/pause', bearer, { method: 'PUT' })).statusCode, 405);
  await ask('/queues/api/queues/pause', bearer, { method: 'PUT' });
  t.notOk(await backend.jobs.reconcile.isPaused());
});

t.test('a query stays text, and nonsense is refused', async (t) => {
  const { ask } = await serve(t, []);
  for (const name of ['q', 'namespace', 'reason']) {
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
  const { ask, cluster, poll } = await serve(t, undefined);
  t.equal((await ask('/')).statusCode, 503);
  const { body } = await ask('/metrics');
  t.notMatch(body, 'mcm_machine_items_total');
  t.match(body, /kind="Machine-count"} 1\n/);

  Object.assign(cluster, { objects: poolOf('web', ['Running']), now: Date.now() - 600_000 });
  await poll();
  Object.assign(cluster, { objects: undefined, now: Date.now() });
  t.match((await ask('/')).body, /Out of date[\s\S]*1 Running/);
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
  t.match(await ask('/', { ...bearer, accept: 'text/html' }), { statusCode: 503, body: /Redis cannot be reached/ });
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
  t.match(body, /<b>10,000<\/b>[\s\S]*1,000 Pending[\s\S]*170 more clusters/);
  t.ok(body.length < 100_000);
  t.match((await ask('/?q=pool199-49')).body, '/why/Machine/cluster199/pool199-49');
  t.equal((await ask('/metrics')).body.match(/^mcm_machine_info/gm).length, 10_000);
  t.equal(cluster.listings, 0);
});
