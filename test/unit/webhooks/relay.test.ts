import t from 'tap';
import { listenOptions } from '../../../webhooks/address.ts';
import { EventSender } from '../../../webhooks/relay/event-sender.ts';
import { watchNodes, watchObjects } from '../../../webhooks/relay/watches.ts';
import { fakeServer, line, node, page } from '../../support/fake-api.ts';
import { until } from '../../support/until.ts';
import { serve } from '../../support/webhooks.ts';

const log = { debug() {}, info() {}, warn() {}, error() {} };

/** The relay's sender and the real routes, with an API server whose watches give what `eventsAt` says for their URL. */
async function relayOf(t, eventsAt) {
  const { app, keys } = serve();
  const url = await app.listen({ host: '127.0.0.1', port: 0 });
  const stop = new AbortController();
  t.teardown(() => app.close());
  const { kube, requests } = await fakeServer(t, ({ url }, _, response) => {
    const events = eventsAt(decodeURIComponent(url));
    if (typeof events === 'number') return [events, ''];
    if (!url.includes('watch=true')) return [200, page([])];
    response.write(events?.join('') ?? '');
  });
  t.teardown(() => stop.abort());
  const untilWoken = (key) => until(`${key} is woken`, () => keys().includes(key), { every: 10 });
  return { kube, requests, keys, untilWoken, signal: stop.signal, sender: new EventSender(url, 'sink', log) };
}

t.test("a target's list wakes only that target's look at its Nodes, however long its namespace's name", async (t) => {
  const { kube, sender, signal, keys, untilWoken } = await relayOf(t, () => []);
  const id = `${'a'.repeat(63)}.target`;
  watchNodes({ id, api: kube }, { sender, log }, signal);
  await untilWoken(`Nodes/${id}/-`);
  t.same(keys(), [`Nodes/${id}/-`]);
});

t.test("a target's malformed Node costs no other event, and no poll of the pool", async (t) => {
  const events = [line('ADDED', node('x'.repeat(100_000))), line('ADDED', node('n1'))];
  const { kube, sender, signal, keys, untilWoken } = await relayOf(t, () => events);
  watchNodes({ id: 'default', api: kube }, { sender, log }, signal);
  await untilWoken('Machine/default/m');
  t.same(keys().sort(), ['Machine/default/m', 'Nodes/default/-']);
});

t.test('what consent is read from wakes its namespace, whatever else is forbidden or missing', async (t) => {
  const object = (name, more) => ({ metadata: { name, namespace: 'default', resourceVersion: '8' }, ...more });
  const cases = [
    ['/api/v1/namespaces?fieldSelector=metadata.name=default', 'MODIFIED', node('default')],
    [
      '/default/deployments?fieldSelector=metadata.name=machine-controller-manager',
      'MODIFIED',
      object('machine-controller-manager'),
    ],
    ['/default/leases?fieldSelector=metadata.name=machine-controller&', 'ADDED', object('machine-controller')],
    ['/default/extensions?', 'MODIFIED', object('millwright', { spec: { class: 'shoot' } })],
  ];
  for (const [path, type, changed] of cases) {
    const eventsAt = (url) => (url.includes(path) ? [line(type, changed)] : url.includes('budgets') ? 404 : 403);
    const { kube, sender, signal, untilWoken } = await relayOf(t, eventsAt);
    watchObjects({ control: kube, sender, log, watchesExtensions: true }, 'default', signal);
    t.ok(await untilWoken('Consent/default/-'), path);
  }
});

t.test("the renewal of upstream's Lease is not passed on", async (t) => {
  const lease = { metadata: { name: 'machine-controller', namespace: 'default', resourceVersion: '8' } };
  const events = [line('MODIFIED', lease), line('DELETED', lease)];
  const { kube, signal } = await relayOf(t, (url) => (url.includes('name=machine-controller&') ? events : []));
  const sent = [];
  const sender = { send: (type) => sent.push(type), requestPoll() {} };
  watchObjects({ control: kube, sender, log }, undefined, signal);
  await until('its deletion is', () => sent.includes('DELETED'));
  t.same(sent, ['DELETED']);
});

t.test('the default address names no host, so that Node listens on IPv6 too', async (t) => {
  const hosts = ['0.0.0.0', '::1', '127.0.0.1'].map((address) => listenOptions(address, 1).host);
  t.same(hosts, ['', '::1', '127.0.0.1']);
});
