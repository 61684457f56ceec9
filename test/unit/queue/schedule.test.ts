import t from 'tap';
import { failed, gone, settled, soonest, waiting } from '../../../functions/runtime/outcome.ts';
import { parseRedisUrl } from '../../../queue/redis/url.ts';
import { isRetryPremature, isStuck, scheduleAfter } from '../../../queue/schedule.ts';

const timing = { startedAt: 1000, now: 1000, resyncMs: 40_000, jitter: 0 };
const after = (outcome, previous, more) => scheduleAfter({ outcome, ...more }, previous, timing);
const alarm = { name: 'preserve-expiry', at: 9000 };

t.test('only an object that is gone leaves the schedule', async (t) => {
  t.equal(after(gone).entry, undefined);
  t.match(after(settled), { entry: { dueAt: 41_000 }, timer: undefined });
  t.same(after(waiting('health-timeout', '', 5000)).timer, { name: 'health-timeout', at: 5000 });
});

/** Fails at each of its retries, and at each wake-up that its cooldown lets through. Gives the times of the passes. */
function failUntil(end, outcome, wakeEveryMs = Number.POSITIVE_INFINITY) {
  const times = [];
  let entry;
  for (let now = 0; now < end; ) {
    const schedule = scheduleAfter({ outcome }, entry, { ...timing, startedAt: now, now, jitter: 1 });
    times.push(now);
    ({ entry } = schedule);
    now = Math.min(entry.dueAt, now + Math.max(schedule.cooldownMs, wakeEveryMs));
  }
  return { times, entry };
}

t.test('the retry delay grows with the time spent failing, up to a cap', async (t) => {
  const delayAfter = (ms, wakeEveryMs) => {
    const { entry } = failUntil(ms, failed('api-error', '', 5000), wakeEveryMs);
    return entry.dueAt - entry.passedAt;
  };
  for (const wakeEveryMs of [undefined, 10, 250]) {
    t.equal(delayAfter(4000, wakeEveryMs), 6000);
    t.ok(delayAfter(60_000, wakeEveryMs) <= 15_000, 'work goes on within 15 s of an outage of a minute');
    t.ok(delayAfter(180_000, wakeEveryMs) > 30_000);
    t.equal(delayAfter(3_600_000, wakeEveryMs), 72_000);
  }
});

t.test('a new cause starts afresh, and a delay respects its cause and its deadline', async (t) => {
  const entry = { ...after(failed('api-error', '', 5000)).entry, since: -3_600_000 };
  t.equal(after(failed('conflict', '', 200), entry).timer.at, 1200);
  t.equal(after(failed('api-error', '', 600_000), entry).timer.at, 601_000);
  t.equal(after(failed('api-error', '', 5000, 3000), entry).timer.at, 3000);
});

t.test('a storm of wake-ups gets one prompt pass, and then few', async (t) => {
  const { times } = failUntil(60_000, failed('api-error', '', 180_000), 250);
  t.same(times.slice(0, 4), [0, 250, 1250, 2500]);
  t.equal(times.length, 10);
});

t.test('a retry is premature only before its time, and with the same inputs', async (t) => {
  const outcome = { ...failed('api-error', '', 5000), inputs: 'a' };
  const { entry } = after(outcome);
  const isPremature = (inputs, now) => isRetryPremature(entry, inputs, now);
  t.same(
    [isPremature('a', 5999), isPremature('a', 6000), isPremature('b', 2000), isPremature(undefined, 2000)],
    [true, false, false, false],
  );
  const held = scheduleAfter({ outcome }, entry, { ...timing, startedAt: 4000, now: 4000 });
  t.match(held, { entry: { failures: 1, since: 1000 }, timer: { at: 6000 } }, 'and then it keeps its time');
});

t.test('a key is stuck once it has failed for 10 s, or waited in the same words for a minute', async (t) => {
  const isStuckAt = (now, first, second) =>
    isStuck(scheduleAfter({ outcome: second }, after(first).entry, { ...timing, startedAt: now, now }).entry);
  const wait = (message) => waiting('drain', message, 1e6);
  t.ok(isStuckAt(11_000, failed('api-error', 'id 1', 5000), failed('api-error', 'id 2', 5000)));
  t.notOk(isStuckAt(7000, failed('api-error', '', 5000), failed('api-error', '', 5000)));
  t.ok(isStuckAt(61_000, wait('2 pods'), wait('2 pods')));
  t.notOk(isStuckAt(61_000, wait('2 pods'), wait('1 pod')));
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
  const coalescing = { group: 'A/n', ms: 4000 };
  t.same(after(settled, undefined, { coalescing }).coalescing, coalescing);
  t.same(after(waiting('more', '', 1100), undefined, { coalescing }).coalescing, { group: 'A/n', ms: 100 });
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
