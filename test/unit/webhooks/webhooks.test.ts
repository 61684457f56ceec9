import { promisify } from 'node:util';
import t from 'tap';
import { aMachine, aMachineDeployment, aMachineSet, aNode, merged, ownedBy, stored } from '../../support/builders.ts';
import { until } from '../../support/until.ts';
import { event, serve } from '../../support/webhooks.ts';

const set = stored(aMachineSet('s'));
const machine = stored(aMachine('m', { metadata: { ownerReferences: ownedBy(set) } }));
const deployment = stored(aMachineDeployment('web'));
const invalid = merged(deployment, { spec: { strategy: { type: 'Sideways' } } });

t.test('the sink token opens the event routes and nothing else', async (t) => {
  const { post } = serve();
  const status = async (url, authorization = '') => (await post(url, undefined, { authorization })).statusCode;
  t.same([await status('/cron'), await status('/cron', 'Bearer wrong'), await status('/cron/main')], [401, 401, 401]);
  t.same([await status('/cron/sink'), await status('/cron', 'Bearer sink')], [202, 202]);
  t.same([await status('/reconcile', 'Bearer sink'), await status('/reconcile', 'Bearer main')], [401, 200]);
  t.notMatch((await post('/reconcile/sink')).body, 'sink');
});

t.test('an event wakes its object and its owner, in any of the three forms', async (t) => {
  const forms = [
    [machine, { 'ce-specversion': '1.0', 'ce-type': 'dev.knative.apiserver.resource.update' }],
    [JSON.stringify(event(machine)), { 'content-type': 'application/cloudevents+json; charset=utf-8' }],
    [JSON.stringify([event(machine)]), { 'content-type': 'application/cloudevents-batch+json' }],
  ];
  for (const [body, headers] of forms) {
    const { post, keys } = serve();
    t.match(await post('/watch', body, headers), { statusCode: 202, body: '' });
    t.same(keys(), ['Machine/default/m', 'MachineSet/default/s']);
  }
});

t.test("a Node's event wakes the machine that follows it, in its own target only", async (t) => {
  const { post, keys } = serve();
  await post('/watch', [{ ...event(stored(aNode('n1'))), target: 'other' }, event(stored(aNode('n2')))]);
  t.same(keys(), []);
  await post('/watch', event({ kind: 'Node', name: 'n1' }, 'ref.delete'));
  t.same(keys(), ['Machine/default/m']);
});

t.test('events of other namespaces and impossible names wake nothing', async (t) => {
  const { post, keys } = serve();
  const strangers = [{ namespace: 'other' }, { name: '../x' }].map((metadata) =>
    event(merged(deployment, { metadata })),
  );
  t.equal((await post('/watch', strangers)).statusCode, 202);
  t.same(keys(), []);
});

t.test('with the queue down or frozen, events get 503 and admission still judges', async (t) => {
  for (const wake of [() => Promise.reject(new Error('down')), () => new Promise(() => {})]) {
    const { post, admit } = serve({ wake });
    t.equal((await post('/watch', event(machine))).statusCode, 503);
    t.equal((await admit('machinedeployments', { object: deployment })).allowed, true);
    t.equal((await admit('machinedeployments', { object: invalid })).allowed, false);
  }
});

t.test('admission refuses only an error that the write brings in', async (t) => {
  const { admit, keys } = serve();
  const judge = (object, oldObject) => admit('machinedeployments', { object, oldObject });
  t.match(await judge(invalid, deployment), { uid: 'u', allowed: false, status: { message: /^spec.strategy.type: / } });
  t.same(keys(), [], 'a refused write wakes nothing');
  t.equal((await judge(merged(invalid, { spec: { replicas: 9 } }), invalid)).allowed, true);
  t.equal((await judge(null, invalid)).allowed, true);
});

t.test('admission looks several times, since it comes before the commit', async (t) => {
  const { admit, woken } = serve();
  const scale = { kind: 'Scale', metadata: { name: 'web', namespace: 'default' }, spec: { replicas: 3 } };
  await admit('machinedeployments', { subResource: 'scale', object: scale, oldObject: scale });
  t.same(
    woken,
    [50, 1000, 5000, 30_000].map((afterMs) => ({ key: 'MachineDeployment/default/web', afterMs })),
  );
});

t.test('dry runs and Node heartbeats wake nothing', async (t) => {
  const { admit, keys } = serve();
  const beating = (lastHeartbeatTime, status = 'True') =>
    aNode('n1', { status: { conditions: [{ type: 'Ready', status, lastHeartbeatTime }] } });
  await admit('machines', { dryRun: true, object: machine });
  await admit('nodes', { subResource: 'status', object: beating('2'), oldObject: beating('1') });
  t.same(keys(), []);
  await admit('nodes', { subResource: 'status', object: beating('2', 'False'), oldObject: beating('1') });
  t.same(keys(), ['Machine/default/m']);
});

t.test('a request under way when the server stops is answered, and its connection then ends', async (t) => {
  let closed;
  const { app } = serve({
    async wake() {
      closed = app.close();
      await until('it no longer listens', () => !app.server.listening, { every: 1 });
    },
  });
  const url = await app.listen({ host: '127.0.0.1', port: 0 });
  t.equal((await fetch(`${url}/cron/sink`, { method: 'POST' })).status, 202);
  const connections = promisify(app.server.getConnections).bind(app.server);
  await until('no connection is left', connections, (count) => count === 0, { timeout: 30_000 });
  await closed;
});
