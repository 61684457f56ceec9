import t from 'tap';
import { failed, gone, settled, soonest, waiting } from '../../../functions/runtime/outcome.ts';
import { parseRedisUrl } from '../../../queue/redis/url.ts';
import { scheduleAfter } from '../../../queue/schedule.ts';

const timing = { startedAt: 1000, now: 1000, resyncMs: 40_000, jitter: 0 };
const after = (outcome, previous, more) => scheduleAfter({ outcome, ...more }, previous, timing);
const alarm = { name: 'preserve-expiry', at: 9000 };

t.test('only an object that is gone leaves the schedule', async (t) => {
  t.equal(after(gone).entry, undefined);
  t.match(after(settled), { entry: { dueAt: 41_000 }, timer: undefined });
  t.same(after(waiting('health-timeout', '', 5000)).timer, { name: 'health-timeout', at: 5000 });
});

t.test('failures in a row back off up to a cap, and a new cause starts afresh', async (t) => {
  let entry;
  const waits = Array.from({ length: 6 }, () => {
    ({ entry } = after(failed('cloud', '', 5000), entry));
    return entry.dueAt - timing.now;
  });
  t.same(waits, [5000, 10_000, 20_000, 40_000, 60_000, 60_000]);
  t.equal(after(failed('conflict', '', 200), entry).timer.at, 1200);
  t.equal(after(failed('cloud', '', 600_000), entry).timer.at, 601_000, 'a long delay is not cut short');
  t.equal(after(failed('cloud', '', 5000, 3000), entry).timer.at, 3000, 'nor does a retry pass a deadline');
});

t.test('an alarm outlasts a failed pass, and ends with one that leaves it out', async (t) => {
  const { entry } = after({ ...settled, alarm });
  t.equal(entry.dueAt, alarm.at);
  t.same(after(failed('api-error', '', 5000), entry).alarm, alarm);
  t.equal(after(settled, entry).alarm, undefined);
});

t.test('a cooldown never delays the next pass that the key asked for', async (t) => {
  t.equal(after(settled, undefined, { cooldownMs: 4000 }).cooldownMs, 4000);
  t.equal(after(waiting('more', '', 1100), undefined, { cooldownMs: 4000 }).cooldownMs, 100);
});

t.test('of several concerns the soonest wins, and an alarm is kept', async (t) => {
  const outcomes = [{ ...settled, alarm }, waiting('late', '', 8000), failed('soon', '', 2000)];
  t.match(soonest(1000, outcomes), { reason: 'soon', alarm });
});

t.test('Redis URLs name a server, Sentinels or a Cluster', async (t) => {
  t.match(parseRedisUrl('rediss://:p%40ss@cache:6380/2\n'), {
    tls: true,
    password: 'p@ss',
    db: 2,
    hosts: [{ port: 6380 }],
  });
  t.match(parseRedisUrl('redis+sentinel://me:x@a,b:1/main/3?sentinelPassword=s'), {
    ...{ topology: 'sentinel', master: 'main', db: 3, username: 'me', sentinelPassword: 's' },
    hosts: [
      { host: 'a', port: 26379 },
      { host: 'b', port: 1 },
    ],
  });
  t.match(parseRedisUrl('redis+cluster://[::1]:7000,b'), {
    topology: 'cluster',
    hosts: [{ host: '::1' }, { port: 6379 }],
  });
});

t.test('a bad Redis URL is refused without repeating its password', async (t) => {
  const urls = [
    'http://:hunter2@a',
    'redis://:hunter2@a,b',
    'redis+sentinel://:hunter2@a',
    'redis://:hunter2@a/x',
    'redis://:hunter2@a:x',
  ];
  for (const url of urls) t.throws(() => parseRedisUrl(url), { message: /^(?!.*hunter2).*URL/ }, url);
});
