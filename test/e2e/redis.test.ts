import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import t from 'tap';
import { loopback, loopbackCertificate } from '../../sandbox/loopback.ts';
import { freePort } from '../../sandbox/ports.ts';
import { findPrograms, sandboxPackages } from '../../sandbox/programs.ts';
import { jsonLines, workspace } from '../support/processes.ts';
import { startSandbox } from '../support/sandbox.ts';
import { until } from '../support/until.ts';

const sandbox = await startSandbox(t, { workers: 0, events: 'none' });
const { 'redis-server': program } = await findPrograms(sandboxPackages);
const password = 'p@ss/w:rd';
const userInfo = `:${encodeURIComponent(password)}@`;

/** Starts a server from these lines of configuration, and gives it with a client. */
async function startServer(t, configure, { args = [], client } = {}) {
  const { dir, children } = workspace(t);
  const port = await freePort();
  const file = join(dir, 'redis.conf');
  writeFileSync(file, [`bind ${loopback}`, `dir "${dir}"`, ...configure(port)].join('\n'));
  const child = children.start('redis', { program, args: [file, ...args], env: { LC_ALL: 'C' } });
  const redis = new Redis({ host: loopback, port, retryStrategy: () => 50, ...client }).on('error', () => {});
  t.teardown(() => redis.disconnect());
  await children.ready(child, () => redis.ping());
  return { ...child, port, redis, address: `${loopback}:${port}` };
}

/** A worker that polls one namespace through this Redis. */
async function workerOn(t, url, ns, flags = []) {
  const own = [`--redis-url=${url}`, `--namespace=${ns.name}`, '--poll-period=1s', ...flags];
  const worker = await sandbox.startWorker(own);
  t.teardown(() => worker.kill());
  return worker;
}

async function upAndDown(ns) {
  await ns.createDeployment(ns.name, { spec: { replicas: 2 } });
  await ns.untilRunning(2);
  await ns.scale(ns.name, 0);
  await ns.untilNothingLeft();
}

t.jobs = 3;

t.test('a Sentinel failover in the middle of a scale-up ends with the right number of VMs', async (t) => {
  const data = (port) => [`port ${port}`, 'save ""', `requirepass ${password}`, `masterauth ${password}`];
  const client = { password };
  const master = await startServer(t, (port) => [...data(port), 'repl-diskless-sync-delay 0'], { client });
  const replica = await startServer(t, (port) => [...data(port), `replicaof ${loopback} ${master.port}`], { client });
  await until('the replica follows', async () => (await replica.redis.info('replication')).includes('link_status:up'));
  const watch = (port) => [
    `port ${port}`,
    `sentinel monitor queue ${loopback} ${master.port} 1`,
    `sentinel auth-pass queue ${password}`,
    'sentinel down-after-milliseconds queue 1000',
    'sentinel failover-timeout queue 5000',
  ];
  const sentinel = await startServer(t, watch, { args: ['--sentinel'] });
  const replicas = () => sentinel.redis.sentinel('replicas', 'queue');
  await until('Sentinel knows the replica', replicas, (known) => known.flat().includes('ok'));

  const ns = await sandbox.namespace({ providerSpec: { createDelay: '500ms', joinDelay: '500ms', idempotent: false } });
  const url = `redis+sentinel://${userInfo}${sentinel.address}/queue`;
  await Promise.all([1, 2].map(() => workerOn(t, url, ns, ['--concurrent-syncs=3'])));
  await ns.createDeployment('failover', { spec: { replicas: 20 } });
  const madeBefore = await until('some VMs exist', async () => (await ns.vms()).length);
  await master.kill();

  await ns.untilRunning(20);
  t.ok(madeBefore < 20, 'the master died in mid-course');
  t.match(await replica.redis.info('replication'), 'role:master');
  t.equal((await ns.vms()).length, 20);
});

t.test('Redis may need TLS and a password, and an eviction policy earns a warning', async (t) => {
  const { dir } = workspace(t);
  const { cert, key } = await loopbackCertificate();
  const [certFile, keyFile] = [join(dir, 'tls.crt'), join(dir, 'tls.key')];
  writeFileSync(certFile, cert);
  writeFileSync(keyFile, key);
  const configure = (port) => [
    ...[
      'port 0',
      `tls-port ${port}`,
      `tls-cert-file "${certFile}"`,
      `tls-key-file "${keyFile}"`,
      'tls-auth-clients no',
    ],
    ...[`requirepass ${password}`, 'maxmemory-policy allkeys-lru'],
  ];
  const server = await startServer(t, configure, { client: { password, tls: { ca: cert } } });

  const ns = await sandbox.namespace();
  const worker = await workerOn(t, `rediss://${userInfo}${server.address}/2`, ns, [`--redis-ca-file=${certFile}`]);
  await upAndDown(ns);
  const log = jsonLines(worker.logFile);
  t.match(
    log.find(({ policy }) => policy),
    { policy: 'allkeys-lru', msg: /noeviction/ },
  );
  t.notMatch(JSON.stringify(log), /p(@|%40)ss/, 'the password is not logged');
  t.match(await server.redis.info('keyspace'), /^# Keyspace\s+db2:\S+\s*$/, 'only the named database is used');
});

t.test('Redis may be a Cluster', async (t) => {
  const buses = await Promise.all([0, 1, 2].map(() => freePort()));
  const configure = (bus) => (port) => [`port ${port}`, 'save ""', 'cluster-enabled yes', `cluster-port ${bus}`];
  const nodes = await Promise.all(buses.map((bus) => startServer(t, configure(bus))));
  for (const [index, { redis }] of nodes.entries()) {
    await redis.cluster('ADDSLOTSRANGE', index * 5462, Math.min(index * 5462 + 5461, 16383));
    await redis.cluster('MEET', loopback, nodes[0].port, buses[0]);
  }
  const states = () => Promise.all(nodes.map(({ redis }) => redis.cluster('INFO')));
  await until('the cluster has formed', states, (all) => all.every((state) => state.includes('cluster_state:ok')));

  const ns = await sandbox.namespace();
  await workerOn(t, `redis+cluster://${nodes.map(({ address }) => address)}`, ns);
  await upAndDown(ns);
  t.equal((await ns.vms()).length, 2);
});
