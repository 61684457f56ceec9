import t from 'tap';
import { targetLimits } from '../../../kube/client/limits.ts';
import { ServerClock } from '../../../kube/client/server-clock.ts';
import { watch } from '../../../kube/client/watch.ts';
import { Nodes } from '../../../kube/kinds/resources.ts';
import { fakeServer, flood, line, node, page } from '../../support/fake-api.ts';
import { until } from '../../support/until.ts';

const mebibyte = 1024 * 1024;
const filler = 'x'.repeat(mebibyte);
const large = (name) => ({ ...node(name), filler });
const limitOf = ({ url }) => Number(new URLSearchParams(url.split('?')[1]).get('limit'));

async function scanned(kube) {
  let objects = 0;
  for await (const _ of kube.scan(Nodes)) objects++;
  return objects;
}

function watching(t, kube) {
  const stop = new AbortController();
  t.teardown(() => stop.abort());
  const seen = { changes: 0, failures: [] };
  const watcher = { changed: () => seen.changes++, failed: ({ message }) => seen.failures.push(message) };
  watch(kube, Nodes, {}, watcher, stop.signal);
  return seen;
}

t.test('a reply without end is cut off, be it an answer or an error', async (t) => {
  for (const status of [200, 500]) {
    let sent;
    const answer = (_, __, response) => {
      sent = flood(response.writeHead(status), filler);
    };
    const { kube, requests } = await fakeServer(t, answer, targetLimits);
    await t.rejects(kube.get(Nodes, { name: 'a' }), { name: 'KubeError', message: /a reply of more than 8 MiB/ });
    t.ok(sent() < 40 * mebibyte, 'no more was sent than the sockets hold');
    await t.rejects(kube.get(Nodes, { name: 'b' }), /a reply of more than 8 MiB/);
    t.equal(requests.length, 1, 'the next request is not made');
  }
});

t.test('a reply that trickles in has no longer than any other', async (t) => {
  const trickle = (_, __, response) => {
    const timer = setInterval(() => response.write(' '), 20);
    response.on('close', () => clearInterval(timer));
  };
  const { kube } = await fakeServer(t, trickle, { timeoutMs: 300 });
  await t.rejects(kube.get(Nodes, { name: 'a' }), { reason: 'Timeout' });
});

t.test('a list fails at each of its limits, and then for a while without a request', async (t) => {
  const cases = [
    [/more than 5 pages/, { listPages: 5 }, (count) => page([], { continue: `${count}` })],
    [/more than 3 objects/, { listObjects: 3 }, (count) => page([node('a')], { continue: `${count}` })],
    [/more than 2 MiB/, { listBytes: 2 * mebibyte }, (count) => page([large('a')], { continue: `${count}` })],
    [/took more than 0.05 s/, { listMs: 50 }, (count) => page([], { continue: `${count}` })],
    [/never ends/, {}, () => page([], { continue: 'same' })],
  ];
  for (const [message, limits, answer] of cases) {
    const { kube, requests } = await fakeServer(t, (_, count) => [200, answer(count)], limits);
    await t.rejects(scanned(kube), { reason: 'OverLimit', message });
    const made = requests.length;
    await t.rejects(kube.list(Nodes), { message });
    t.equal(requests.length, made);
  }
});

t.test('lists without end share one slow pace after their first pages', async (t) => {
  const limits = { latePagesPerSecond: 10, listMs: 1000 };
  const { kube, requests } = await fakeServer(t, (_, count) => [200, page([], { continue: `${count}` })], limits);
  await Promise.all(
    ['a', 'b', 'c'].map((labelSelector) => t.rejects(kube.list(Nodes, { labelSelector }), /took more/)),
  );
  t.ok(requests.length <= 3 * 20 + 15, `${requests.length} requests`);
});

t.test('large objects are listed in smaller pages', async (t) => {
  const nodes = Array.from({ length: 10 }, (_, index) => large(`n${index}`));
  const answer = (request) => {
    const start = Number(/continue=(\d+)/.exec(request.url)?.[1] ?? 0);
    const end = start + limitOf(request);
    return [200, page(nodes.slice(start, end), end < nodes.length && { continue: `${end}` })];
  };
  const { kube, requests } = await fakeServer(t, answer, targetLimits);
  t.equal(await scanned(kube), 10);
  t.same(requests.map(limitOf), [500, 100, 20, 4, 4, 4]);
});

t.test('lists that are held whole share a budget, which a scan and a small read do not need', async (t) => {
  const answer = ({ url }) => {
    const start = Number(/continue=(\d+)/.exec(url)?.[1] ?? 0);
    return [200, url.includes('?') ? page([large('a')], start < 5 && { continue: `${start + 1}` }) : node('a')];
  };
  const { kube } = await fakeServer(t, answer, { heldBytes: 7 * mebibyte });
  for (const _ of [1, 2]) t.equal((await kube.list(Nodes)).length, 6, 'a list gives its share back');
  const other = kube.transport.budget.reserve();
  other.add(7 * mebibyte);
  t.ok(await kube.get(Nodes, { name: 'a' }));
  t.equal(await scanned(kube), 6);
  await t.rejects(kube.list(Nodes), /more than 7 MiB at once/);
});

t.test('a malformed answer is an error of the server, and Retry-After is capped', async (t) => {
  const answers = [
    [200, page('text')],
    [200, page([null])],
    [200, page([{ metadata: { name: 7 } }])],
    [429, { kind: 'Status', message: 7, details: { causes: 7 } }, { 'retry-after': '999999999' }],
  ];
  const { kube } = await fakeServer(t, (_, count) => answers[count - 1]);
  for (const _ of [1, 2, 3]) await t.rejects(kube.list(Nodes), { reason: 'BadAnswer' });
  await t.rejects(kube.list(Nodes), { status: 429, retryAfterMs: 300_000 });
});

t.test('a watch refuses an event without end', async (t) => {
  const answer = ({ url }, _, response) => (url.includes('watch') ? void flood(response, filler) : [200, page([])]);
  const { kube } = await fakeServer(t, answer, targetLimits);
  const seen = watching(t, kube);
  t.match(await until('it has failed', () => seen.failures[0]), /an event of more than 8 MiB/);
});

t.test('a watch that meets a malformed event says so once, and lists again', async (t) => {
  const { kube, requests } = await fakeServer(t, ({ url }) => [200, url.includes('watch') ? '{"type":\n' : page([])]);
  const seen = watching(t, kube);
  await until('it has listed three times', () => requests.filter(({ url }) => !url.includes('watch')).length >= 3);
  t.match(seen.failures, { length: 1, 0: /something other than an event/ });
});

t.test('a watch is read no faster than its limit, however the events are cut up', async (t) => {
  const events = line('MODIFIED', node('ü')).repeat(1000);
  const answer = ({ url }, _, response) => {
    if (!url.includes('watch')) return [200, page([])];
    const bytes = Buffer.from(events);
    const cut = bytes.indexOf('ü') + 1;
    response.write(bytes.subarray(0, cut), () => response.write(bytes.subarray(cut)));
  };
  const { kube } = await fakeServer(t, answer, { eventsPerSecond: 5 });
  const startedAt = Date.now();
  const seen = watching(t, kube);
  await until('the burst is over', () => seen.changes > 52);
  t.ok(seen.changes <= 52 + (5 * (Date.now() - startedAt)) / 1000);
  t.same(seen.failures, []);
});

t.test("a clock that is right is left alone, and any other ends at the server's without passing it", async (t) => {
  for (const skewMs of [0, 25 * 60_000, -25 * 60_000, 31_000]) {
    let time = 1_000_000_400;
    const local = { now: () => time + skewMs };
    const clock = new ServerClock(local);
    const errors = Array.from({ length: 200 }, (_, index) => {
      const sentAt = local.now();
      time += index === 0 ? 9000 : 7;
      const serverTime = Math.floor(time / 1000) * 1000;
      time += 2;
      clock.observe({ serverTime, sentAt, receivedAt: local.now() });
      return clock.now() - time;
    });
    t.ok(Math.max(...errors) <= 0 && Math.min(...errors) >= (skewMs ? -1002 : 0), `${skewMs}: never ahead`);
    t.ok(errors.at(-1) > -20, `${skewMs}: close in the end`);
  }
});

t.test("the clock takes the server's Date header, but not that of a proxy's error", async (t) => {
  const answers = [
    [502, '', { date: new Date(5e9).toUTCString() }],
    [403, '', { date: new Date(9e9).toUTCString() }],
  ];
  const clock = new ServerClock({ now: () => 1000 });
  const { kube } = await fakeServer(t, (_, count) => answers[count - 1], { clock });
  await t.rejects(kube.get(Nodes, { name: 'a' }));
  t.notOk(clock.isSet);
  await t.rejects(kube.get(Nodes, { name: 'a' }));
  t.equal(clock.now(), 9e9);
});
