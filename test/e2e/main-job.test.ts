import { existsSync, readFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import t from 'tap';
import { stringify } from 'yaml';
import { MachineDeployments } from '../../kube/kinds/resources.ts';
import { aMachine, aMachineDeployment } from '../support/builders.ts';
import { bootstrapTokens, forbiddenRequests, replaceUnhealthy, scaleUpAndDown } from '../support/main-job.ts';
import { isAlive, repository, run } from '../support/processes.ts';
import { startSandbox } from '../support/sandbox.ts';
import { until } from '../support/until.ts';

const sandbox = await startSandbox(t, { examples: true });
const apply = (object) => sandbox.kubectl(['apply', '--validate=false', '-f', '-'], { input: stringify(object) });
const cloudEvent = (body) => ({
  method: 'POST',
  headers: {
    'content-type': 'application/json',
    'ce-specversion': '1.0',
    'ce-id': '1',
    'ce-source': 'test',
    'ce-type': 'dev.knative.apiserver.resource.update',
  },
  body,
});

await t.test('the sandbox shows the example reaching Running, and what to try next', async (t) => {
  const output = await until(
    'the sandbox has said that it is ready',
    () => stripVTControlCharacters(readFileSync(sandbox.main.logFile, 'utf8')),
    (text) => text.includes('Ctrl-C'),
  );
  t.equal(output.match(/^ {2}example-\S+ +Running$/gm)?.length, 3);
  t.match(output, `--kubeconfig ${sandbox.kubeconfig} get machinedeployments`);
  t.match(output, `${sandbox.url}/?token=${sandbox.token}`);
});

await t.test('scaling 0, 5, 0 leaves no Machine, Node, VM or bootstrap token', async (t) => {
  await scaleUpAndDown(t, sandbox);
  t.same(await bootstrapTokens(sandbox), []);
  const made = sandbox.audit().filter(({ verb, objectRef }) => verb === 'create' && objectRef.resource === 'secrets');
  t.ok(made.length >= 5, 'tokens were made on the way');
});

await t.test("an unhealthy Node's machine is replaced", (t) => replaceUnhealthy(t, sandbox));

await t.test("the README's commands for a second terminal work as written", async (t) => {
  const [commands] = /^\. \.sandbox\/env\.sh[^`]+/m.exec(readFileSync(join(repository, 'README.md'), 'utf8'));
  const script = commands.replace('.sandbox', sandbox.dir);
  const result = await run('sh', ['-ec', script], {
    cwd: repository,
    env: { KUBECACHEDIR: join(sandbox.dir, 'cache') },
  });
  t.match(result, {
    code: 0,
    stdout: /example scaled.*doomed created.*MachineDeployment default\/doomed.*Poll\/-\/-/s,
  });
});

await t.test("kubectl apply of an invalid object is refused with the field's name", async (t) => {
  for (const [field, object] of [
    ['spec.class.name', aMachine('bad', { spec: { class: { name: '' } } })],
    ['spec.replicas', aMachineDeployment('bad', { spec: { replicas: -1 } })],
    ['spec.strategy.type', aMachineDeployment('bad', { spec: { strategy: { type: 'Sideways' } } })],
  ]) {
    t.match(await apply(object), { code: 1, stderr: field }, field);
  }
});

await t.test('webhooks refuse a missing token, and a malformed or oversized body', async (t) => {
  for (const path of ['/admission', '/watch', '/cron', '/reconcile', '/watch/wrong', '/admission/wrong']) {
    t.equal((await fetch(sandbox.url + path, cloudEvent('{}'))).status, 401, `${path} with no token`);
  }
  const asSink = { method: 'POST', headers: { authorization: `Bearer ${sandbox.env.MILLWRIGHT_SINK_TOKEN}` } };
  t.equal((await sandbox.fetch('/reconcile', asSink)).status, 401, "the sinks' token opens nothing else");
  for (const path of ['/admission', '/watch']) {
    for (const body of ['{"cut off', '42', 'null']) {
      t.equal((await sandbox.fetch(path, cloudEvent(body))).status, 400, `${path} with ${body}`);
    }
    t.equal(await statusOfOversized(path), 413, `${path} with 64 MiB`);
  }
});

await t.test('work in progress finishes after FLUSHALL', async (t) => {
  const ns = await sandbox.namespace({ providerSpec: { createDelay: '1s', joinDelay: '1s' } });
  await ns.createDeployment('flushed', { spec: { replicas: 5 } });
  await until('machines are being created', async () => (await ns.machines()).length === 5);
  await sandbox.redis.flushall();
  await ns.untilRunning(5);
  t.equal((await ns.vms()).length, 5);
});

await t.test('with Redis down, /watch answers 503 and admission still judges writes', async (t) => {
  const ns = await sandbox.namespace();
  const deployment = aMachineDeployment('patient', { metadata: { namespace: ns.name } });
  const event = cloudEvent(JSON.stringify(deployment));
  const timeTo503 = async () => {
    const startedAt = performance.now();
    return (await sandbox.fetch('/watch', event)).status === 503 ? performance.now() - startedAt : Infinity;
  };
  // The best of several tries, so that a busy machine cannot fail it.
  const untilPrompt503 = (why) =>
    until(`/watch answers 503 within a second while ${why}`, timeTo503, (ms) => ms < 1000);

  sandbox.signal('redis', 'SIGSTOP');
  await untilPrompt503('Redis hangs');
  await sandbox.kill('redis');
  await untilPrompt503('Redis is gone');
  const invalid = { ...deployment, spec: { ...deployment.spec, replicas: -1 } };
  t.match(await apply(invalid), { code: 1, stderr: 'spec.replicas' });
  t.match(await apply(deployment), { code: 0 });

  await sandbox.restart('redis');
  await ns.untilRunning(1);
  await ns.delete(MachineDeployments, 'patient');
  await ns.untilNothingLeft();
});

await t.test('the shipped roles allowed all of that', async (t) => t.same(forbiddenRequests(sandbox), []));

await t.test('a second sandbox leaves the directory of a running one alone', async (t) => {
  t.match(await sandbox.millwright(['sandbox', '--dir', sandbox.dir]), { code: 1, stderr: /A sandbox is running in/ });
  t.ok(existsSync(join(sandbox.dir, 'sandbox.json')));
});

await t.test('SIGINT leaves no process', async (t) => {
  t.equal(await sandbox.main.kill('SIGINT'), 0);
  t.same(Object.values(sandbox.pids).flat().filter(isAlive), []);
});

/** Sends only the headers, since a server that refuses early may close the connection under a long write. */
function statusOfOversized(path) {
  const headers = { ...cloudEvent().headers, authorization: `Bearer ${sandbox.token}`, 'content-length': 2 ** 26 };
  return new Promise((resolve, reject) => {
    const call = request(sandbox.url + path, { method: 'POST', headers }, ({ statusCode }) => {
      resolve(statusCode);
      call.destroy();
    });
    call.on('error', reject).flushHeaders();
  });
}
