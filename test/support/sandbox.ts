/**
 * The built `millwright sandbox`, for end-to-end tests. Run `npm run build` before running one file by itself.
 *
 *   const sandbox = await startSandbox(t, { workers: 2, flags: ['--machine-health-timeout=2s'] });
 *   t.test('a deployment gets its machines', async (t) => {
 *     const ns = await sandbox.namespace({ providerSpec: { joinDelay: '1s' } });
 *     await ns.createDeployment('web', { spec: { replicas: 2 } });
 *     await ns.untilRunning(2);
 *     t.equal((await ns.vms()).length, 2);
 *   });
 */
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { Namespaces } from '../../kube/kinds/resources.ts';
import { answers, loopback } from '../../sandbox/loopback.ts';
import { freePort } from '../../sandbox/ports.ts';
import { findPrograms, sandboxPackages } from '../../sandbox/programs.ts';
import { cloudAt } from './cloud.ts';
import { createNamespace } from './namespace.ts';
import { bundle, isAlive, jsonLines, millwright, run, workspace } from './processes.ts';
import { clientFor } from './servers.ts';
import { until } from './until.ts';

const portIn = (args) => args.find((arg) => arg.startsWith('--port='))?.slice('--port='.length);
const readJson = (file) => JSON.parse(readFileSync(file, 'utf8'));

/** `events` is the flag's text: `watch`, `admission`, both with a comma, or `none`. `flags` go to the controller. */
export async function startSandbox(
  t,
  { workers = 1, events, crds, flags = [], examples = false, full, gardener } = {},
) {
  if (!existsSync(bundle)) throw new Error(`${bundle} is missing: run "npm run build" first`);
  // A first download must not count against the time that booting may take.
  await findPrograms(sandboxPackages);

  const { dir, children } = workspace(t);
  const args = [
    ...['sandbox', `--dir=${dir}`, `--workers=${workers}`],
    ...(examples ? [] : ['--empty']),
    ...(events ? [`--events=${events}`] : []),
    ...(crds ? [`--crds=${crds}`] : []),
    ...(full ? ['--full'] : []),
    ...(gardener ? ['--gardener'] : []),
    ...['--', '--log-format=json', ...flags],
  ];
  const main = children.start('sandbox', { program: process.execPath, args: [bundle, ...args] });
  t.teardown(() => main.kill('SIGTERM'));
  await children.ready(main, async () => existsSync(join(dir, 'sandbox.json')));

  const info = readJson(join(dir, 'sandbox.json'));
  const commands = readJson(join(dir, 'commands.json'));
  const kube = clientFor(t, info.kubeconfig);
  const cloud = cloudAt(info.cloudUrl);
  const redis = new Redis(info.redisUrl, { lazyConnect: true, maxRetriesPerRequest: null }).on('error', () => {});
  t.teardown(() => redis.disconnect());

  const { workers: workerPids, ...otherPids } = info.pids;
  const pids = { ...otherPids, ...Object.fromEntries(workerPids.map((pid, index) => [`worker-${index + 1}`, pid])) };
  const withEnv = (options) => ({ ...options, env: { ...info.env, ...options?.env } });
  const isUp = {
    redis: () => redis.ping(),
    etcd: () => kube.list(Namespaces),
    apiserver: () => answersReady(sandbox),
  };
  let namespaces = 0;
  let extras = 0;

  const sandbox = {
    /** The fields of sandbox.json: kubeconfig, redisUrl, url, token, cloudUrl, auditLog, env, pids. */
    ...info,
    dir,
    /** The `millwright sandbox` process itself. */
    main,
    /** An administrator's client. */
    kube,
    cloud,
    redis,

    /** A fresh namespace with a class and its Secret. Options: `name`, `providerSpec`, `secret` (overrides). */
    namespace: ({ name = `test-${++namespaces}`, ...options } = {}) => createNamespace({ kube, cloud }, name, options),

    /** Both give `{code, stdout, stderr}`, and take `{env, input, cwd, timeout}`. */
    millwright: (args, options) => millwright(args, withEnv(options)),
    kubectl: (args, options) => run(info.kubectl, [`--cache-dir=${dir}/kubectl-cache`, ...args], withEnv(options)),
    kubectlPath: info.kubectl,

    /** A request to `serve`, with the bearer token. */
    fetch: (path, init = {}) =>
      fetch(info.url + path, { ...init, headers: { authorization: `Bearer ${info.token}`, ...init.headers } }),

    /** The API server's audit entries for one user, in order: `{verb, objectRef, responseStatus, …}`. */
    audit: (user = 'millwright') => jsonLines(info.auditLog).filter((entry) => entry.user.username === user),
    /** The parsed log lines of every process whose name starts like this, each with its `process`. */
    logs: (prefix = 'worker') =>
      readdirSync(dir)
        .filter((file) => file.startsWith(prefix) && file.endsWith('.log'))
        .flatMap((file) => jsonLines(join(dir, file)).map((line) => ({ ...line, process: file.slice(0, -4) }))),

    /** Starts one more `serve`, `worker` or `relay`, and gives `{name, pid, url, kill(signal), logFile}` once it is ready. */
    async start(command, flags = [], env = {}) {
      const port = portIn(flags) ?? (await freePort());
      const child = children.start(`${command}-extra-${++extras}`, {
        program: process.execPath,
        args: [bundle, command, `--address=${loopback}`, `--port=${port}`, ...flags],
        env: { ...info.env, ...env },
      });
      const url = `http://${loopback}:${port}`;
      await children.ready(child, () => answers(`${url}/readyz`));
      return { ...child, url };
    },
    startWorker: (flags, env) => sandbox.start('worker', flags, env),

    /** Names are etcd, apiserver, redis, cloud, serve, relay and worker-N. SIGSTOP and SIGCONT make one hang and go on. */
    signal: (name, signal) => process.kill(pids[name], signal),
    /** Unlike `pids`, this follows restarts. */
    pidOf: (name) => pids[name],
    async kill(name, signal = 'SIGKILL') {
      if (isAlive(pids[name])) sandbox.signal(name, signal);
      await until(`${name} has ended`, () => !isAlive(pids[name]));
    },
    /** Kills the process if it lives, and starts it again on its old port. Redis and the cloud come back empty. */
    async restart(name) {
      await sandbox.kill(name);
      const child = children.start(name, commands[name]);
      pids[name] = child.pid;
      const port = portIn(child.command.args);
      const route = name === 'cloud' ? '/vms' : '/readyz';
      await until(`${name} is back`, isUp[name] ?? (() => answers(`http://${loopback}:${port}${route}`)));
    },
  };
  return sandbox;
}

async function answersReady(sandbox) {
  return (await sandbox.kubectl(['get', '--raw=/readyz'])).code === 0;
}
