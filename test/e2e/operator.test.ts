/** The operator's commands and pages, on a sandbox whose machines are stuck in the usual ways. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import t from 'tap';
import { parse } from 'yaml';
import {
  Leases,
  MachineClasses,
  Machines,
  Namespaces,
  PodDisruptionBudgets,
  Pods,
} from '../../kube/kinds/resources.ts';
import { needsBrowser, openTab, startBrowser } from '../support/browser.ts';
import { aPod, secretData } from '../support/builders.ts';
import { hostileText, obeyedByTerminals } from '../support/fleet.ts';
import { bundle } from '../support/processes.ts';
import { startSandbox } from '../support/sandbox.ts';
import { until } from '../support/until.ts';
import { aBudget } from '../support/workloads.ts';

const secrets = { password: 'correct-horse-battery', userData: 'staple-in-user-data <<BOOTSTRAP_TOKEN>>' };

let endSlowCreate;
const slowCreateEnds = new Promise((resolve) => {
  endSlowCreate = resolve;
});

/** A provider that is out of capacity, and says so with markup, escapes and everything secret that it was sent. */
const rude = createServer(async (request, response) => {
  const { secret = {}, machine } = await json(request);
  if (request.url === '/v1/create' && machine.metadata.name === 'slow') await slowCreateEnds;
  const quoted = Object.values(secret).map((value) => `${value} ${Buffer.from(value, 'base64')}`);
  const [status, body] = {
    '/v1/traits': [200, { idempotentCreate: true, callDeadlineMs: 120_000, readLagMs: 0 }],
    '/v1/create': [503, { code: 'ResourceExhausted', message: `rack 4 is full ${hostileText} ${quoted}` }],
  }[request.url] ?? [501, { code: 'Unimplemented', message: 'not offered' }];
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
}).listen(0, '127.0.0.1');
await once(rude, 'listening');
t.teardown(() => rude.close().closeAllConnections());

const sandbox = await startSandbox(t, {
  workers: 2,
  flags: [`--provider=rude=http://127.0.0.1:${rude.address().port}`],
});
const { kube, cloud, url, token } = sandbox;

const cli = (line, options?) => sandbox.millwright(line.split(' '), options);
const output = async (line, options?) => {
  const { code, stdout, stderr } = await cli(line, options);
  if (code !== 0) throw new Error(`millwright ${line} exited with ${code}: ${stderr}${stdout}`);
  return stdout;
};
const data = async (line) => JSON.parse(await output(`${line} -o json`));
const page = async (path) => (await sandbox.fetch(path)).text();
const entryOf = async (key) => JSON.parse((await sandbox.redis.hget('{millwright}:entries', key)) ?? '{}');
const untilWaiting = (key, reason) =>
  until(`${key} waits for ${reason}`, async () => (await entryOf(key)).reason === reason);
const pauseOf = async ({ name }) =>
  (await kube.get(Namespaces, { name })).metadata.annotations?.['machine.sapcloud.io/paused'];
const withoutRedis = { env: { MILLWRIGHT_REDIS_URL: '' } };

const full = await sandbox.namespace({ name: 'full', secret: { data: secretData(secrets) } });
await full.edit(MachineClasses, 'small', { provider: 'rude' });
await full.createMachine('refused');
await untilWaiting('Machine/full/refused', 'retry');

await t.test('commands', { jobs: 8 }, async (t) => {
  t.test("why gives the cloud's error as text, and the next attempt", async (t) => {
    const text = await output('why refused -A');
    t.match(text, /Machine full\/refused {2}CrashLoopBackOff/);
    t.match(text, /Why .*ResourceExhausted.*rack 4 is full <img src=x.*when the machine fails/);
    t.match(text, /Next +Another attempt in (9|10|11|12)m/);
    t.match(text, /Deadline +in 1\dm/);
    t.notMatch(text, obeyedByTerminals);
    t.match(await output('why refused -n full', withoutRedis), /NO REDIS[\s\S]*Why .*ResourceExhausted/);
    t.match(await output('queue list -n full'), /delayed +Machine\/full\/refused +retry +in \d+m\w* +20\d\d-/);
  });

  t.test('why names the pod and budget that block a drain, and later why the machine went', async (t) => {
    const ns = await sandbox.namespace();
    const metadata = { namespace: ns.name };
    await ns.createDeployment('store');
    const { name } = (await ns.untilRunning(1))[0].metadata;
    const pod = aPod('db-0', { metadata: { ...metadata, labels: { app: 'db' } }, spec: { nodeName: name } });
    for (const [resource, object] of [
      [PodDisruptionBudgets, aBudget('db', { metadata })],
      [Pods, pod],
    ]) {
      await kube.updateStatus(resource, { ...(await kube.create(resource, object)), status: object.status });
    }
    await ns.scale('store', 0);
    await untilWaiting(`Machine/${ns.name}/${name}`, 'drain-blocked');
    const cause = new RegExp(`Pod ${ns.name}/db-0 .*budget ${ns.name}/db .*will be forced at`);
    t.match(await output(`why mcd store -n ${ns.name}`), cause);
    const text = await output(`why machine/${name} -n ${ns.name}`);
    t.match(text, cause);
    t.match(text, /Deadline +in 1h5\dm/);

    await sandbox.kubectl(/kubectl (.*)/.exec(text)[1].split(' '));
    await ns.untilGone(Machines, name);
    t.match(await output(`why ${name} -A`), /Gone\s+Why +Deleted by MachineSet store-/, 'after following its advice');
  });

  t.test('why says what a machine at the gate waits for', async (t) => {
    const ns = await sandbox.namespace();
    await ns.createDeployment('gated', { spec: { replicas: 2, template: { spec: { healthTimeout: '1s' } } } });
    const names = (await ns.untilRunning(2)).map(({ metadata }) => metadata.name);
    await cloud.call('PUT', `/knobs/${ns.name}`, { neverJoin: true });
    await cloud.setNodeReady(names[0], false);
    await ns.untilGone(Machines, names[0]);
    await cloud.setNodeReady(names[1], false);
    await untilWaiting(`Machine/${ns.name}/${names[1]}`, 'meltdown-gate');
    const text = await output(`why ${names[1]} -n ${ns.name}`);
    t.match(text, /Why .*health timeout has passed.*fail one at a time, and this one is next, but .*gated-/);
    t.match(text, /Next +Another pass/);
  });

  t.test('why names a missing class, and a watch sees the machine come right', async (t) => {
    const ns = await sandbox.namespace();
    await ns.createMachine('classless', { spec: { class: { name: 'large' } } });
    await untilWaiting(`Machine/${ns.name}/classless`, 'missing-class');
    t.match(await output(`why classless -n ${ns.name}`), /Why +MachineClass "large" does not exist.*once it does/);
    t.equal((await cli(`status -n ${ns.name} --exit-code`)).code, 2);

    const watcher = spawn(process.execPath, [bundle, 'status', '--watch', '-n', ns.name], {
      env: { ...process.env, ...sandbox.env },
    });
    t.teardown(() => watcher.kill('SIGKILL'));
    let shown = '';
    watcher.stdout.on('data', (chunk) => {
      shown += chunk;
    });
    await until('the watch shows the trouble', () => shown.includes('✗ classless'));
    await ns.createClass('large');
    await until('the watch shows the machine running', () => shown.includes('● 1 Running'));
    watcher.kill('SIGINT');
    t.same(await once(watcher, 'exit'), [0, null]);
    t.equal((await cli(`status -n ${ns.name} --exit-code`)).code, 0);
  });

  t.test("upstream's Lease is named, with Redis and without", async (t) => {
    const ns = await sandbox.namespace();
    const renewTime = new Date(Date.now() + 600_000).toISOString().replace('Z', '000Z');
    await kube.create(Leases, { metadata: { namespace: ns.name, name: 'machine-controller' }, spec: { renewTime } });
    await ns.createMachine('theirs');
    const state = /upstream\. Upstream has recently renewed its Lease.* millwright take-over -n/;
    t.match(await output(`status -n ${ns.name}`), state);
    t.match(await output(`why theirs -n ${ns.name}`, withoutRedis), state);
    t.match(
      await output(`plan -n ${ns.name} --provider virtual`),
      new RegExp(`create VM ${ns.name}/theirs[\\s\\S]*${state.source}`),
    );
    const inSeed = await cli(`plan -n ${ns.name} --provider virtual`, { env: { MILLWRIGHT_GARDENER: 'true' } });
    t.match(inSeed.stdout, 'MachineSet 0, Machine 1.', "the pool's variables do not widen a plan");
    await until('the metric has the state', async () =>
      (await page('/metrics')).includes(`millwright_cluster_state{namespace="${ns.name}",state="upstream"`),
    );
  });

  t.test('a paused namespace stands still and says so, while others go on', async (t) => {
    const [ns, other] = await Promise.all([sandbox.namespace(), sandbox.namespace()]);
    await output(`queue pause -n ${ns.name} --reason moving`, withoutRedis);
    t.equal(await pauseOf(ns), 'moving');
    await Promise.all([ns.createMachine('held'), other.createMachine('free')]);
    await other.untilRunning(1);
    await until('the board shows it', async () => (await page('/queues')).includes(`queue resume -n ${ns.name}`));
    t.same(await ns.vms(), []);
    t.match(
      await output(`status -n ${ns.name}`),
      new RegExp(`^!! PAUSED !! Namespace ${ns.name} [\\s\\S]*paused: moving`),
    );
    t.match(await output(`queue list -n ${ns.name}`), '!! PAUSED !!');
    t.match(await output('queue resume'), `Still paused: namespace ${ns.name}`);
    await output(`queue resume -n ${ns.name}`);
    await ns.untilRunning(1);
  });

  t.test('why says that a machine went with its Node', async (t) => {
    const ns = await sandbox.namespace();
    await ns.createMachine('follower');
    await ns.untilRunning(1);
    await sandbox.kubectl(['delete', 'node', 'follower', '--wait=false']);
    await ns.untilGone(Machines, 'follower');
    t.match(await output(`why follower -n ${ns.name}`), /Gone\s+Why .*Node/);
  });

  t.test('locks names the live worker that is in a slow create', async (t) => {
    t.teardown(endSlowCreate);
    await full.createMachine('slow');
    await until('the create has begun', async () => (await full.machine('slow')).metadata.annotations);
    const lock = await until('the lock shows', async () =>
      (await data('queue locks -n full')).locks.find(({ key }) => key === 'Machine/full/slow'),
    );
    const { workers } = await data('queue stats');
    t.equal(workers.length, 2);
    t.ok(workers.some(({ id }) => id === lock.worker));
    t.ok(Date.parse(lock.since) <= Date.now());
  });

  t.test('mistakes get an exit code, and advice', async (t) => {
    const powerless = join(sandbox.dir, 'powerless.kubeconfig');
    const config = parse(readFileSync(sandbox.kubeconfig, 'utf8'));
    config.users[0].user.as = 'visitor';
    writeFileSync(powerless, JSON.stringify(config));
    const refusingRedis = { env: { MILLWRIGHT_REDIS_URL: sandbox.redisUrl.replace('//', '//nobody:hunter2@') } };
    for (const [line, advice, options] of [
      ['why refsued -n full', /Did you mean: millwright why Machine\/full\/refused/],
      ['why refused', /in namespace default.*\n.* -A/],
      ['queue wake refused', /is not a key. Give KIND\/NAMESPACE\/NAME/],
      ['queue list', /--redis-url/, withoutRedis],
      ['queue pause -n nowhere', /there is no namespace nowhere/],
      ['queue resume -n nowhere', /there is no namespace nowhere/],
      [
        'queue pause',
        /nothing is paused: cannot tell which namespaces/,
        { env: { ...withoutRedis.env, MILLWRIGHT_ALL_NAMESPACES: 'false' } },
      ],
      [`queue pause -n full --kubeconfig ${powerless}`, /could not pause 1 namespace:\n +full: .*forbidden/],
      ['queue resume', /^error: Redis cannot be reached \(WRONGPASS(?!.*hunter2)/, refusingRedis],
    ]) {
      t.match(await cli(line, options), { code: 1, stdout: /^$/, stderr: advice }, line);
    }
  });
});

t.test("pausing the pool stops every namespace, but not the pages, and spares a namespace's own pause", async (t) => {
  const [ns, own] = await Promise.all([sandbox.namespace(), sandbox.namespace()]);
  await output(`queue pause -n ${own.name}`);
  await output('queue pause', { env: { MILLWRIGHT_ALL_NAMESPACES: 'false' } });
  await ns.createMachine('stopped');
  await until('the page finds the machine', async () => (await page('/?q=stopped')).includes('/stopped"'));
  await until('the page shows the pause', async () => (await page('/')).includes('The whole pool has been paused'));
  t.match(await page('/metrics'), 'millwright_paused{scope="*"} 1');
  t.same(await ns.vms(), []);
  t.match(await output('queue resume'), `Resumed the whole pool.\nStill paused: namespace ${own.name}.`);
  await ns.untilRunning(1);
  await output('queue resume -A');
  t.equal(await pauseOf(own), undefined);
});

t.test('a pause of the pool that version 0.1.0 left in Redis holds until it is resumed', async (t) => {
  const ns = await sandbox.namespace();
  await sandbox.redis.hset('{millwright}:paused', '*', Date.now());
  await output('queue wake Poll/-/-');
  await until('a worker has copied it to the Namespace', () => pauseOf(ns));
  t.match(await output(`status -n ${ns.name}`), '!! PAUSED !! The whole pool');
  t.equal(await output('queue resume'), 'Resumed the whole pool.\n');
  t.same([await sandbox.redis.hlen('{millwright}:paused'), await pauseOf(ns)], [0, undefined]);
  await ns.createMachine('resumed');
  await ns.untilRunning(1);
});

t.test('metrics cover both workers, and a scrape does not list the cluster', async (t) => {
  const vms = (await cloud.vms()).length;
  const creates = (text) =>
    /driver_request_duration_seconds_count\{operation="create_machine",provider="virtual"} (\d+)/.exec(text)?.[1];
  const text = await until(
    'every create is counted',
    () => page('/metrics'),
    (text) => Number(creates(text)) === vms,
  );
  t.match(text, 'millwright_workers 2');
  t.match(text, 'mcm_machine_drain_duration_seconds{machine_deployment="gated"');
  t.match(text, 'mcm_machine_current_status_phase{name="refused",namespace="full"} -2');
  t.match(text, /driver_requests_failed_total\{error_code="ResourceExhausted",.*provider="rude"} [1-9]/);

  const takenAt = new Set();
  for (let scrape = 0; scrape < 10; scrape++)
    takenAt.add(/^millwright_census_timestamp.*/m.exec(await page('/metrics'))[0]);
  t.ok(takenAt.size < 5);
});

t.test('in a browser', needsBrowser, async (t) => {
  const browser = await startBrowser(t);

  await t.test(
    'the printed link opens the fleet page, which shows errors as text and keeps itself current',
    async (t) => {
      const { page, problems } = await openTab(browser, url);
      await page.goto(`${url}/?token=${token}`);
      t.equal(page.url(), `${url}/`);
      t.match(await page.locator('#waiting').innerText(), 'rack 4 is full <img src=x onerror=alert(1)><script>');
      t.equal(await page.locator('main img, main script').count(), 0);

      const ns = await sandbox.namespace({ name: 'newcomer' });
      await ns.createDeployment('fresh', { spec: { replicas: 2 } });
      await page.locator('.cluster', { hasText: 'newcomer' }).getByText('2/2 ready').waitFor();
      const [{ metadata }] = await ns.machines();
      await ns.edit(Machines, metadata.name, {
        metadata: { annotations: { 'node.machine.sapcloud.io/preserve': 'now' } },
      });
      await page.locator('#expiries li', { hasText: metadata.name }).getByText('in 3d23h').waitFor();

      await page.getByRole('searchbox').fill('REFUSED');
      await page.keyboard.press('Enter');
      await page.waitForURL(/q=REFUSED/);
      await page.getByRole('link', { name: 'refused' }).click();
      await page.getByText(/Another attempt in/).waitFor();
      const { failures } = await entryOf('Machine/full/refused');
      await page.getByRole('button', { name: 'Run a pass now' }).click();
      await until(
        'the page shows another attempt',
        async () => /after (\d+) fail/.exec(await page.content())[1] > failures,
      );
      t.equal(await page.locator('main img, main script').count(), 0);

      await page.route('**/why/**', (route) => route.abort());
      await page.getByText('out of date').waitFor();
      t.same(problems, []);
    },
  );

  await t.test('a frozen API server shows on the front page', async (t) => {
    const { page } = await openTab(browser, url);
    await page.goto(`${url}/?token=${token}`);
    const notice = page.getByText('The API server has not answered');
    sandbox.signal('apiserver', 'SIGSTOP');
    await notice.waitFor({ timeout: 60_000 }).finally(() => sandbox.signal('apiserver', 'SIGCONT'));
    t.match(await notice.innerText(), /This is how things stood \w+ ago/);
    await notice.waitFor({ state: 'detached' });
    await page.close();
  });

  await t.test('Bull Board asks for the token, and then shows the timers', async (t) => {
    const { page, problems } = await openTab(browser, url);
    t.equal((await page.goto(`${url}/queues`)).status(), 401);
    await page.getByLabel('Token').fill(token);
    await page.getByRole('button', { name: 'Sign in' }).click();
    await page.getByRole('link', { name: 'timers' }).first().waitFor();
    await page.goto(`${url}/queues/queue/timers?status=delayed`);
    await page.getByText(/preserve-expiry · Machine\/newcomer\//).waitFor();
    t.same(problems, []);
  });
});

t.test('no secret, user data or token is in any page, output, log or Redis', async (t) => {
  const stored = async (key) => {
    const read = { string: ['get'], hash: ['hgetall'], list: ['lrange', 0, -1] }[await sandbox.redis.type(key)];
    return read && sandbox.redis[read[0]](key, ...read.slice(1));
  };
  const places = {
    pages: await Promise.all(
      ['/', '/why/Machine/full/refused', '/why/MachineClass/full/small', '/metrics', '/queues/api/queues'].map(page),
    ),
    output: await Promise.all(['status -A --all', 'why refused -n full', 'queue list'].map(data)),
    logs: sandbox.logs(''),
    redis: await Promise.all((await sandbox.redis.keys('*')).map(stored)),
  };
  const forbidden = [secrets.password, 'staple-in-user-data', ...Object.values(secretData(secrets)), token];
  for (const [place, content] of Object.entries(places)) {
    const text = JSON.stringify(content);
    t.match(text, 'rack 4 is full', `${place}: the error that quoted them is there`);
    t.same(
      forbidden.filter((each) => text.includes(each)),
      [],
      `${place}: they are not`,
    );
  }
});
