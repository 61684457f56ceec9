/** The queue on a real Redis, with reconcilers that only record their passes. */
import { Redis } from 'ioredis';
import t from 'tap';
import { failed, gone, settled, waiting } from '../../functions/runtime/outcome.ts';
import { goneVersion } from '../../kube/rules/routing.ts';
import { runUntil } from '../../queue/bounded-run.ts';
import { openBackend } from '../../queue/redis/backend.ts';
import { whenReady } from '../../queue/redis/connection.ts';
import { readStats } from '../../queue/redis/inspection.ts';
import { Membership } from '../../queue/redis/membership.ts';
import { parseRedisUrl } from '../../queue/redis/url.ts';
import { QueueWorker } from '../../queue/worker.ts';
import { redisFaults } from '../support/redis-faults.ts';
import { startRedisProxy } from '../support/redis-proxy.ts';
import { startBareRedis } from '../support/servers.ts';
import { until } from '../support/until.ts';

const seedKey = 'Poll/-/-';
t.jobs = 4;

function gate() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

async function openQueue(t, pass = () => {}, { workers = 1, slots = 4, url } = {}) {
  const complaints = [];
  const complain = (_, message) => complaints.push(message);
  const log = { debug() {}, info() {}, warn: complain, error: complain };
  const backend = openBackend({ address: parseRedisUrl(url ?? (await startBareRedis(t)).url) }, log);
  await whenReady(backend.redis, 30_000);
  const passes = [];
  const reconcile = async (run) => {
    passes.push(run.key);
    return (run.key !== seedKey && (await pass(run))) || { outcome: settled };
  };
  const options = { reconcile, slots, resyncMs: 3_600_000, seedKey, log };
  const pool = Array.from({ length: workers }, () => new QueueWorker(backend, options));
  for (const worker of [...pool, ...pool]) await worker.beat();
  t.teardown(async () => {
    await Promise.all(pool.map((worker) => worker.stop(1000)));
    await backend.close();
  });
  const count = (key) => passes.filter((each) => each === key).length;
  return {
    ...{ backend, options, passes, count, complaints },
    wake: (key, more) => backend.jobs.wake([{ key, ...more }]),
    untilPasses: (key, n) => until(`${key} has had ${n} passes`, () => count(key) >= n, { every: 10 }),
    untilIdle: () =>
      until('no job is left', async () => (await backend.jobs.reconcile.getJobCountByTypes('waiting', 'active')) === 0),
    timers: async () =>
      (await backend.jobs.timers.getDelayed()).map((job) => [job.name, job.timestamp + job.delay]).sort(),
  };
}

t.test('wake-ups during a pass earn exactly one more, and passes over a key never overlap', async (t) => {
  const { open, opened } = gate();
  const queue = await openQueue(t, () => opened, { workers: 3 });
  await queue.wake('A/n/x');
  await queue.untilPasses('A/n/x', 1);
  for (let times = 0; times < 20; times++) await queue.wake('A/n/x');
  t.match(await queue.backend.locks.holders(), [{ key: /./, worker: /./ }]);
  t.equal(queue.count('A/n/x'), 1);
  open();
  await queue.untilPasses('A/n/x', 2);
  await queue.untilIdle();
  t.equal(queue.count('A/n/x'), 2);
});

t.test('the echo of what a pass has seen causes no pass, and anything newer does', async (t) => {
  const queue = await openQueue(t, () => ({ outcome: settled, seen: ['uid:10'] }));
  const passesAfter = async (version) => {
    await queue.wake('A/n/x', { version });
    await queue.untilIdle();
    return queue.count('A/n/x');
  };
  const counts = [];
  for (const version of ['uid:9', 'uid:10', 'uid:9', 'uid:11', 'other:1', undefined])
    counts.push(await passesAfter(version));
  t.same(counts, [1, 1, 1, 2, 3, 4]);
});

t.test('what is announced during a pass earns another only if the pass has not seen it', async (t) => {
  const queue = await openQueue(t, async ({ key }) => {
    if (queue.count(key) === 1) await queue.wake(key, { version: key.endsWith('echo') ? 'uid:10' : 'uid:11' });
    return { outcome: settled, seen: ['uid:10'] };
  });
  await Promise.all([queue.wake('A/n/echo'), queue.wake('A/n/news')]);
  await queue.untilPasses('A/n/news', 2);
  await queue.untilIdle();
  t.same([queue.count('A/n/echo'), queue.count('A/n/news')], [1, 2]);
});

t.test('wake-ups during a cooldown share one pass at its end', async (t) => {
  const queue = await openQueue(t, () => ({ outcome: settled, cooldownMs: 1500 }));
  await queue.wake('A/n/x');
  await queue.untilIdle();
  await queue.wake('A/n/x', { version: 'uid:1' });
  await queue.untilIdle();
  await queue.backend.jobs.wake([2, 3, 4].map((version) => ({ key: 'A/n/x', version: `uid:${version}` })));
  await queue.untilPasses('A/n/x', 2);
  t.equal(queue.count('A/n/x'), 2);
});

t.test("an owner's wake-ups share one pass, which comes when the last of its children's has ended", async (t) => {
  const { open, opened } = gate();
  const coalescing = { group: 'Child/n', ms: 3_600_000 };
  const queue = await openQueue(t, ({ key }) => (key.startsWith('Owner') ? { outcome: settled, coalescing } : opened));
  for (const passes of [1, 2]) {
    await queue.wake('Owner/n/x');
    await queue.untilPasses('Owner/n/x', passes);
  }
  const children = Array.from({ length: 6 }, (_, n) => `Child/n/${n}`);
  for (const child of children) await queue.wake(child);
  await until('two children wait for room', async () => (await queue.backend.pool.parked()).length === 2);
  for (const version of ['child:1', 'child:2', undefined]) await queue.wake('Owner/n/x', { version });
  await until('the owner is parked', async () => (await queue.backend.pool.parked()).includes('Owner/n/x'));
  t.equal(queue.count('Owner/n/x'), 2);

  open();
  await queue.untilPasses('Owner/n/x', 3);
  await queue.untilIdle();
  t.same(
    queue.passes
      .filter((key) => key !== seedKey)
      .slice(2)
      .toSorted(),
    [...children, 'Owner/n/x'],
  );
  t.equal(
    queue.passes.findLast((key) => key !== seedKey),
    'Owner/n/x',
  );
});

t.test('a child whose pass never ends holds its owner up only for the time that the owner gave', async (t) => {
  const { open, opened } = gate();
  const coalescing = { group: 'Child/n', ms: 1500 };
  const queue = await openQueue(t, ({ key }) => (key.startsWith('Owner') ? { outcome: settled, coalescing } : opened));
  await queue.wake('Child/n/x');
  await queue.untilPasses('Child/n/x', 1);
  for (const passes of [1, 2]) {
    await queue.wake('Owner/n/x', { version: `child:${passes}` });
    await queue.untilPasses('Owner/n/x', passes);
  }
  t.ok((await queue.backend.locks.holders()).some(({ key }) => key === 'Child/n/x'));
  open();
});

t.test('owners that wait for their children leave room for one whose time is up', async (t) => {
  const { open, opened } = gate();
  const report = (key) => ({
    outcome: settled,
    coalescing: { group: 'Child/n', ms: key.endsWith('patient') ? 3_600_000 : 1500 },
  });
  const queue = await openQueue(t, ({ key }) => (key.startsWith('Owner') ? report(key) : opened), { slots: 1 });
  await queue.wake('Child/n/x');
  await queue.untilPasses('Child/n/x', 1);
  for (const key of ['Owner/n/patient', 'Owner/n/brief']) {
    await queue.wake(key);
    await queue.untilPasses(key, 1);
    await queue.wake(key);
  }
  await queue.untilPasses('Owner/n/brief', 2);
  t.equal(queue.count('Owner/n/patient'), 1);
  open();
});

t.test('the news that an object has gone earns one pass, however often it comes', async (t) => {
  const queue = await openQueue(t);
  for (const version of [`uid:${goneVersion}`, `uid:${goneVersion}`, 'uid:7']) {
    await queue.wake('A/n/x', { version });
    await queue.untilIdle();
  }
  t.equal(queue.count('A/n/x'), 1);
});

t.test('a key that joins a line needs no job until its turn, and gets one then', async (t) => {
  const { open, opened } = gate();
  const queue = await openQueue(t, () => opened, { slots: 1 });
  for (const key of ['A/n/running', 'A/n/first']) await queue.wake(key);
  await until('one waits for room', async () => (await queue.backend.pool.parked()).length === 1);
  await queue.wake('A/n/last', { version: 'uid:1' });
  t.ok((await queue.backend.pool.parked()).includes('A/n/last'), 'the wake-up itself has parked it');
  open();
  await queue.untilPasses('A/n/last', 1);
  await queue.untilIdle();
  t.same([await queue.backend.pool.parked(), await queue.backend.pool.oldestParkedAt()], [[], undefined]);
});

t.test('a pass that Redis breaks off is repeated, though its lock still stands', async (t) => {
  const queue = await openQueue(t, ({ key }) => {
    if (queue.count(key) > 1) return;
    const { locks } = queue.backend;
    const end = locks.end.bind(locks);
    locks.end = async (lock, ending) => {
      if (lock.key !== key) return end(lock, ending);
      delete locks.end;
      throw new Error('Command timed out');
    };
  });
  await queue.wake('A/n/x');
  await queue.untilPasses('A/n/x', 2);
  t.equal(queue.count('A/n/x'), 2);
});

t.test('a key has one next timer and one alarm, which its passes move and remove', async (t) => {
  const at = Date.now() + 3_600_000;
  const outcomes = [
    { ...waiting('health-timeout', '', at), alarm: { name: 'preserve-expiry', at: at + 5 } },
    { ...waiting('creation-timeout', '', at + 1), alarm: { name: 'preserve-expiry', at: at + 9 } },
    settled,
  ];
  const queue = await openQueue(t, () => ({ outcome: outcomes.shift() }));
  const timersAfterPass = async () => {
    await queue.wake('A/n/x');
    await queue.untilIdle();
    return queue.timers();
  };
  t.same(await timersAfterPass(), [
    ['health-timeout', at],
    ['preserve-expiry', at + 5],
  ]);
  t.same(await timersAfterPass(), [
    ['creation-timeout', at + 1],
    ['preserve-expiry', at + 9],
  ]);
  t.same(await timersAfterPass(), []);
});

t.test('a chain of timers never breaks and never fires early', async (t) => {
  let dueAt = 0;
  let early = 0;
  const queue = await openQueue(t, () => {
    if (Date.now() < dueAt) early++;
    dueAt = Date.now() + 5;
    return { outcome: waiting('again', '', dueAt) };
  });
  await queue.wake('A/n/x');
  await queue.untilPasses('A/n/x', 15);
  t.equal(early, 0);
});

t.test('a timer is waited for in fractions of a second', async (t) => {
  const queue = await openQueue(t, () => ({ outcome: waiting('again', '', Date.now() + 300) }));
  const monitor = await queue.backend.redis.monitor();
  t.teardown(() => monitor.disconnect());
  const waits = [];
  monitor.on('monitor', (_, [command, , seconds]) => command === 'bzpopmin' && waits.push(Number(seconds)));
  await queue.wake('A/n/x');
  t.ok(await until('a worker has made a short wait', () => waits.find((seconds) => seconds < 1)));
});

t.test('a full concurrency group holds back only its own keys, and each gets its turn', async (t) => {
  const { open, opened } = gate();
  const queue = await openQueue(t, ({ key }) => key.startsWith('A/busy') && opened, { workers: 2, slots: 2 });
  const keys = Array.from({ length: 40 }, (_, index) => `A/busy/${index}`);
  await queue.backend.jobs.wake(keys.map((key) => ({ key })));
  await until('the others are parked', async () => (await queue.backend.pool.parked()).length === 36);
  await queue.wake('A/calm/x');
  await queue.untilPasses('A/calm/x', 1);
  t.equal(queue.passes.filter((key) => key.startsWith('A/busy')).length, 4, "the limit is all workers' slots");
  open();
  await until('all have run', () => keys.every((key) => queue.count(key) > 0));
});

t.test(
  'a pause that is stored in Redis can be read and ended, and the keys that it parked get their pass',
  async (t) => {
    const queue = await openQueue(t);
    const { redis, pool } = queue.backend;
    await redis.hset('{millwright}:paused', 'a', 1234);
    await redis.zadd('{millwright}:parked:A/a', 1234, 'A/a/x');
    await redis.sadd('{millwright}:parked-lanes', 'A/a');
    await queue.untilPasses('A/a/x', 1);
    t.same([await pool.isPaused('a'), await pool.isPaused('b')], [true, false]);
    t.same(await pool.pauses(), [{ scope: 'a', since: 1234 }]);
    t.same([await pool.resume('a'), await pool.isPaused('a')], [true, false]);
  },
);

t.test('when Redis is emptied, a running pass is stopped and repeated, and the seed key runs', async (t) => {
  const { open, opened } = gate();
  const confirmations = [];
  const queue = await openQueue(t, async ({ confirm }) => {
    await opened;
    confirmations.push(
      await confirm().then(
        () => 'held',
        ({ name }) => name,
      ),
    );
  });
  await queue.wake('A/n/x');
  await queue.untilPasses('A/n/x', 1);
  await until('the seed has run', async () => (await queue.backend.entries.getMany([seedKey]))[0]);
  await queue.backend.redis.flushdb();
  open();
  await until('it has run twice', () => confirmations.length === 2);
  t.same(confirmations, ['LockLost', 'held']);
  await queue.untilPasses(seedKey, 2);
});

t.test('a bounded run waits for timers before its deadline, and for no others', async (t) => {
  const waits = [300, 3_600_000];
  const queue = await openQueue(t, () => ({ outcome: waiting('later', '', Date.now() + waits.shift()) }), {
    workers: 0,
  });
  await queue.wake('A/n/x');
  t.match(await runUntil(queue.backend, { ...queue.options, deadline: Date.now() + 120_000 }), { ended: 'idle' });
  t.equal(queue.count('A/n/x'), 2);
  t.same(await queue.backend.pool.workers(), []);
});

t.test('replicas share tasks, each with one owner, and take over from one that leaves', async (t) => {
  const { backend } = await openQueue(t, undefined, { workers: 0 });
  const members = [new Membership(backend.redis, 'g'), new Membership(backend.redis, 'g')];
  const tasks = Array.from({ length: 60 }, (_, index) => `task-${index}`);
  await Promise.all([...members, ...members].map((member) => member.renew()));
  const shares = members.map((member) => tasks.filter((task) => member.owns(task)).length);
  t.ok(shares[0] > 0 && shares[1] > 0 && shares[0] + shares[1] === 60, `${shares}`);
  await members[0].leave();
  await members[1].renew();
  t.ok(tasks.every((task) => members[1].owns(task)));
});

t.test('the wait of a parked key counts from its wake-up', async (t) => {
  const { open, opened } = gate();
  const queue = await openQueue(t, ({ key }) => key === 'A/n/first' && opened, { slots: 1 });
  await queue.wake('A/n/first');
  await queue.untilPasses('A/n/first', 1);
  const wokenAt = Date.now();
  await queue.wake('A/n/second');
  await until('it is parked', async () => (await queue.backend.pool.parked()).length === 1);
  const { oldestWaitingAt } = await readStats(queue.backend);
  t.ok(oldestWaitingAt >= wokenAt && oldestWaitingAt <= Date.now());
  await until('it has waited a second', () => Date.now() > oldestWaitingAt + 1000);
  open();
  await queue.untilPasses('A/n/second', 1);
  const waits = async () =>
    (await queue.backend.meter.read()).histograms.find(
      ({ name, labels }) => name.includes('wait') && labels.kind === 'A',
    );
  await until('the wait is measured', waits, (histogram) => histogram?.sum >= 1);
  t.equal(await queue.backend.pool.oldestParkedAt(), undefined);
});

t.test('more slow clusters than a worker has room for still leave some to a healthy one', async (t) => {
  const { open, opened } = gate();
  const queue = await openQueue(t, ({ key }) => key.includes('slow') && opened, { slots: 10 });
  const keys = Array.from({ length: 60 }, (_, index) => `A/slow${Math.floor(index / 10)}/${index}`);
  for (const key of keys) {
    await queue.wake(key);
    await until('it has its place', async () => queue.count(key) || (await queue.backend.pool.parked()).includes(key), {
      every: 5,
    });
  }
  await queue.wake('A/healthy/x');
  await queue.untilPasses('A/healthy/x', 1);
  open();
  await until('all have run', () => keys.every((key) => queue.count(key) > 0));
});

t.test('a bounded run leaves a stuck key to the next, which tries it once', async (t) => {
  const queue = await openQueue(t, () => ({ outcome: failed('api-error', '', 300) }), { workers: 0 });
  const since = Date.now() - 10_000;
  const entry = { state: 'failed', reason: 'api-error', since, passedAt: since, dueAt: since, failures: 2 };
  await queue.backend.redis.hset('{millwright}:entries', 'A/n/x', JSON.stringify(entry));
  const run = () => runUntil(queue.backend, { ...queue.options, deadline: Date.now() + 120_000 });
  await queue.wake('A/n/x');
  t.match(await run(), { ended: 'idle' });
  const [[, dueAt]] = await queue.timers();
  const passes = queue.count('A/n/x');
  await until('its retry is due', () => Date.now() > dueAt);
  t.match(await run(), { ended: 'idle' });
  t.equal(queue.count('A/n/x'), passes + 1);
});

t.test("an operator's retry forgets what a failure depended on, and nothing else", async (t) => {
  const queue = await openQueue(t, () => ({ outcome: { ...failed('api-error', 'a/b "c"', 3_600_000), inputs: 'x' } }));
  await queue.wake('A/n/x');
  const read = async () => (await queue.backend.entries.getMany(['A/n/x']))[0];
  const { inputs, ...others } = await until('it has failed', read);
  await queue.backend.locks.allowRetry('A/n/x');
  t.equal(inputs, 'x');
  t.strictSame(await read(), others);
});

t.test('1,000 clusters that have come and gone leave nothing in Redis that does not expire', async (t) => {
  let outcome = {
    ...waiting('later', '', Date.now() + 3_600_000),
    alarm: { name: 'alarm', at: Date.now() + 7_200_000 },
  };
  const queue = await openQueue(t, async ({ key }) => {
    const labels = { namespace: key.split('/')[1] };
    meter.count('joins', labels);
    meter.set('latest', labels, 1);
    meter.observe('durations', labels, 1);
    await history.add(key, { at: 0, text: 'passed' });
    return { outcome: key === 'A/stays/x' ? settled : outcome, seen: ['uid:1'], cooldownMs: 1 };
  });
  const { meter, history, redis, jobs, entries } = queue.backend;
  const lasting = async () => {
    const names = (await redis.keys('*')).filter((name) => !/:(reconcile|timers):(marker|id|events|meta)$/.test(name));
    const lives = await Promise.all(names.map((name) => redis.pttl(name)));
    return names.filter((_, index) => lives[index] === -1).sort();
  };
  const keys = Array.from({ length: 1000 }, (_, index) => `A/cluster-${index}/x`);
  await jobs.wake(['A/stays/x', ...keys].map((key) => ({ key })));
  await until('all are waiting', async () => (await entries.getMany(keys)).every(Boolean));
  outcome = gone;
  await jobs.wake(keys.map((key) => ({ key })));
  await until('all are gone', async () => !(await entries.getMany(keys)).some(Boolean));
  await queue.untilIdle();
  await meter.flush();
  await meter.forgetDeparted();

  const series = Object.values(await meter.read()).flat();
  t.same(
    series.flatMap(({ labels }) => labels.namespace ?? []),
    ['stays', 'stays', 'stays'],
  );
  const kept = ['counters', 'entries', 'gauges', 'histograms', 'workers'].map((name) => `{millwright}:${name}`);
  await until('only the shared hashes last', lasting, (names) => names.join() === kept.join());
  t.equal(await redis.hlen('{millwright}:entries'), 2);
});

for (const [name, { logged, strike, mend }] of Object.entries(redisFaults)) {
  t.test(`a Redis that is ${name} is reported in one line, and work goes on once it is mended`, async (t) => {
    const server = await startBareRedis(t);
    const proxy = await startRedisProxy(t, server.url);
    const admin = new Redis(server.url);
    t.teardown(() => admin.disconnect());
    const queue = await openQueue(t, () => ({ outcome: waiting('again', '', Date.now() + 200) }), { url: proxy.url });
    const { monitor } = queue.backend;
    await monitor.start();
    await queue.wake('A/n/x');
    await queue.untilPasses('A/n/x', 2);
    t.ok(monitor.isWorking);

    await strike({ proxy, admin });
    await until('the trouble is reported', () => !monitor.isWorking && queue.complaints.includes(logged));
    const endsAt = Date.now() + 3000;
    await until('it has lasted a while', () => Date.now() > endsAt);
    t.same(queue.complaints, [logged]);
    if (name !== 'silent') t.ok(await until('the queue can be read', () => readStats(queue.backend)));

    const passes = queue.count('A/n/x');
    await mend({ proxy, admin });
    await until('it is ready again', () => monitor.isWorking);
    await queue.untilPasses('A/n/x', passes + 3);
  });
}
