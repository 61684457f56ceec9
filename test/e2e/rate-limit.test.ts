import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import t from 'tap';
import { redisBuckets } from '../../providers/shared/rate-limit.ts';
import { startBareRedis } from '../support/servers.ts';
import { until } from '../support/until.ts';

const redis = new Redis((await startBareRedis(t)).url).on('error', () => {});
t.teardown(() => redis.disconnect());
const buckets = redisBuckets(redis);

const range = (length) => Array.from({ length }, (_, n) => n);
const ask = (bucket, limit, waiter, priority = 'urgent') =>
  buckets.take(bucket, limit, { waiter: `${waiter}`, priority });
const askAll = (bucket, limit, count, priority) =>
  Promise.all(range(count).map((n) => ask(bucket, limit, n, priority)));
const granted = (waits) => waits.filter((wait) => wait === 0).length;
/** So slow that nothing refills while a test runs. */
const glacial = (burst) => ({ perSecond: 0.001, burst });

t.test('a bucket gives its burst and no more, and leaves other buckets alone', async (t) => {
  t.equal(granted(await askAll('one', glacial(5), 50)), 5);
  t.equal(granted(await askAll('two', glacial(3), 50)), 3);
});

t.test('1,000 waiters are told to come back one by one', async (t) => {
  const limit = { perSecond: 2, burst: 5 };
  const waits = (await askAll('crowd', limit, 1000)).filter(Boolean);
  const perSecond = [];
  for (const wait of waits) perSecond[Math.floor(wait / 1000)] = (perSecond[Math.floor(wait / 1000)] ?? 0) + 1;
  t.ok(Math.max(...waits) <= 300_000, 'all within five minutes');
  t.ok(Math.max(...perSecond.slice(0, 150).filter(Boolean)) <= 4, 'the first at the rate of the bucket');
  t.ok(Math.max(...perSecond.filter(Boolean)) <= 15, 'the rest spread out');
  t.ok((await ask('crowd', limit, 60)) <= 28_000, 'asking again keeps the place in line');
});

t.test('a waiter that comes back on time gets its token', async (t) => {
  const limit = { perSecond: 5, burst: 1 };
  const [, wait] = await askAll('punctual', limit, 2);
  await sleep(wait + 5);
  t.equal(await ask('punctual', limit, 1), 0);
});

t.test('routine calls cannot take the tokens that deletions need', async (t) => {
  const limit = glacial(10);
  t.equal(granted(await askAll('shared', limit, 100, 'routine')), 6);
  t.equal(granted(await askAll('shared', limit, 100, 'follow-up')), 2);
  t.equal(granted(await askAll('shared', limit, 100, 'urgent')), 2);
  t.equal(await ask('tiny', glacial(1), 'a', 'routine'), 0, 'a bucket of one still serves them');
});

t.test('throttling empties the bucket and halves its rate, once for a whole volley', async (t) => {
  const limit = { perSecond: 0.1, burst: 5 };
  await Promise.all(range(5).map(() => buckets.slowDown('throttled', limit)));
  const wait = await ask('throttled', limit, 'a');
  t.ok(wait > 11_000 && wait <= 20_000, `${wait} ms for a token that took 10 s`);
});

t.test('waiters that never come back leave the line', async (t) => {
  const limit = { perSecond: 0.1, burst: 1 };
  await askAll('ghosts', limit, 20);
  const expiries = '{millwright}:bucket:ghosts:expiries:urgent';
  for (const waiter of await redis.zrange(expiries, 0, -1)) await redis.zadd(expiries, 0, waiter);
  t.ok((await ask('ghosts', limit, 'newcomer')) <= 10_000, 'one by one, as they miss their time');

  await askAll('ghosts', limit, 20);
  await redis.hincrbyfloat('{millwright}:bucket:ghosts', 'at', -21_000);
  t.equal(await ask('ghosts', limit, 'first'), 0);
  t.ok((await ask('ghosts', limit, 'second')) <= 10_000, 'all at once, when the bucket stands full');
});

t.test('every key shares the hash tag and expires', async (t) => {
  for (const key of await redis.keys('*')) t.ok(key.startsWith('{millwright}:') && (await redis.pttl(key)) > 0, key);
});

t.test('lining up takes no token, and gives the go-ahead to as many as there are tokens', async (t) => {
  const limit = glacial(5);
  const lineUp = (waiter) => buckets.lineUp('line', limit, { waiter, priority: 'urgent' });
  t.equal(await lineUp('alone'), 0, 'a full bucket has no line');
  t.equal(granted(await askAll('line', limit, 3)), 3);
  const waits = [];
  for (const waiter of ['a', 'b', 'c', 'd']) waits.push(await lineUp(waiter));
  t.same(waits.map(Boolean), [false, false, true, true]);
  t.same([await ask('line', limit, 'a'), await ask('line', limit, 'b')], [0, 0]);
  t.ok((await lineUp('c')) > 0, 'those two have used them');
});

t.test('a go-ahead that is not used lapses soon, however often it is asked for again', async (t) => {
  const limit = glacial(2);
  const lineUp = (waiter) => buckets.lineUp('stuck', limit, { waiter, priority: 'urgent' });
  await ask('stuck', limit, 'earlier');
  t.same([await lineUp('failing'), Boolean(await lineUp('next'))], [0, true]);
  await until('the next has its turn', async () => {
    const waits = [await lineUp('failing'), await lineUp('next')];
    return waits[0] > 0 && waits[1] === 0;
  });
});
