/** A healthy cluster beside a bad one, and then a Redis that stops working. Trouble must stay put, show, and pass. */
import pidusage from 'pidusage';
import { Secrets } from '../../kube/kinds/resources.ts';
import { targetSecret } from '../../kube/kinds/wire-keys.ts';
import { answers } from '../../sandbox/loopback.ts';
import { rolesFor } from '../../sandbox/manifests.ts';
import { median, seconds } from '../bench/figures.ts';
import { aSecret, secretData } from '../support/builders.ts';
import { jsonLines } from '../support/processes.ts';
import { redisFaults } from '../support/redis-faults.ts';
import { startRedisProxy } from '../support/redis-proxy.ts';
import { startSandbox } from '../support/sandbox.ts';
import { startBareControlPlane } from '../support/servers.ts';
import { until } from '../support/until.ts';
import { misbehaviours, startBadTarget } from './bad-target.ts';

export interface ContainmentOptions {
  /** Of the healthy cluster, which goes up to this many and down again, `rounds` times for each measurement. */
  readonly machines: number;
  readonly rounds: number;
  /** How many more the bad neighbour asks for during each of its faults. */
  readonly neighbours: number;
  /** For the controller. */
  readonly flags?: readonly string[];
  readonly report: (line: string) => void;
}

const patience = { timeout: 180_000, every: 200 };
const troubleReasons = /reason="(api-error|retry|api-freeze|nodes-unreadable)"/;

/** Throws if a fault never shows or never passes. Gives the figures for each, in seconds, and each process's peak in MiB. */
export async function runContainment(t, options: ContainmentOptions) {
  const scene = await setScene(t, options);
  const peaks = watchMemory(t, {
    worker: scene.worker.pid,
    relay: scene.sandbox.pids.relay,
    serve: scene.sandbox.pids.serve,
  });
  const usual = await roundTrip(scene, options);
  options.report(`usually ${usual.toFixed(1)} s`);

  const faults = [];
  const note = (fault, figures) => {
    faults.push({ fault, ...figures });
    options.report(
      `${fault}: ${Object.entries(figures)
        .map(([name, value]) => `${name} ${value.toFixed(1)} s`)
        .join(', ')}`,
    );
  };
  for (const [name, misbehaviour] of Object.entries(misbehaviours)) {
    note(`${name} neighbour`, await withBadNeighbour(scene, options, misbehaviour));
  }
  for (const [name, fault] of Object.entries(redisFaults))
    note(`${name} Redis`, await withBadRedis(scene, options, fault));
  return { usual, faults, peaks, leftovers: await scene.healthy.leftovers() };
}

async function setScene(t, { flags }: ContainmentOptions) {
  const [sandbox, plane] = await Promise.all([
    startSandbox(t, { workers: 0, flags }),
    startBareControlPlane(t, { crds: false }),
  ]);
  await plane.kubectl(['create', '--validate=false', '--filename=-'], rolesFor('millwright'));
  const [target, proxy] = await Promise.all([startBadTarget(t, plane), startRedisProxy(t, sandbox.redisUrl)]);
  const worker = await sandbox.startWorker([`--redis-url=${proxy.url}`]);

  const healthy = await sandbox.namespace({ name: 'healthy' });
  const bad = await sandbox.namespace({
    name: 'bad',
    secret: { data: secretData({ kubeconfig: plane.kubeconfigText }) },
  });
  const secret = aSecret(targetSecret.name, { metadata: { namespace: bad.name } });
  await sandbox.kube.create(Secrets, { ...secret, data: secretData({ kubeconfig: target.kubeconfig }) });
  await healthy.createDeployment('healthy', { spec: { replicas: 0 } });
  await bad.createDeployment('bad', { spec: { replicas: 1 } });
  await bad.untilRunning(1);
  // So that the first fault meets a cluster that a poll has seen.
  await sandbox.fetch('/cron', { method: 'POST' });
  const metrics = async () => (await (await sandbox.fetch('/metrics')).text()).split('\n');
  return { sandbox, target, proxy, worker, healthy, bad, metrics };
}

async function roundTrip({ healthy }, { machines, rounds }: ContainmentOptions) {
  const times = [];
  while (times.length < rounds) {
    const upAndDown = async () => {
      await healthy.scale('healthy', machines);
      await healthy.untilRunning(machines, patience);
      await healthy.scale('healthy', 0);
      await healthy.untilNothingLeft(patience);
    };
    times.push(await seconds(upAndDown));
  }
  return median(times);
}

async function withBadNeighbour(scene, options: ContainmentOptions, misbehaviour) {
  const { target, bad, metrics } = scene;
  const troubled = async () => (await metrics()).filter((line) => troubleReasons.test(line) && !line.endsWith(' 0'));
  const isMarked = (namespace) => (lines) => lines.some((line) => line.includes(`namespace="${namespace}"`));
  const slowly = { ...patience, every: 1000 };
  const wanted = (await bad.machines()).length + options.neighbours;

  target.behave(misbehaviour);
  await bad.scale('bad', wanted);
  const [shown, healthy] = await Promise.all([
    seconds(() => until('the neighbour is marked', troubled, isMarked('bad'), slowly)),
    roundTrip(scene, options),
  ]);
  if (isMarked('healthy')(await troubled())) throw new Error('The healthy cluster is marked too.');

  target.behave();
  const recovered = await seconds(() => bad.untilRunning(wanted, patience));
  await until('no cluster is marked', troubled, ({ length }) => length === 0, slowly);
  return { healthy, shown, recovered };
}

async function withBadRedis({ sandbox, proxy, worker, healthy, metrics }, { machines }: ContainmentOptions, fault) {
  const handles = { proxy, admin: sandbox.redis };
  const isReady = () => answers(`${worker.url}/readyz`);
  const linesBefore = jsonLines(worker.logFile).length;
  const isLogged = () =>
    jsonLines(worker.logFile)
      .slice(linesBefore)
      .some(({ msg }) => msg === fault.logged);
  const isMeasured = async () => (await metrics()).some((line) => /^millwright_(workers|redis_writable) 0$/.test(line));

  await fault.strike(handles);
  await healthy.scale('healthy', machines);
  const isShown = async () => !(await isReady()) && isLogged() && (await isMeasured());
  const shown = await seconds(() => until('the probe, the log and the metrics show it', isShown, patience));
  await fault.mend(handles);
  const recovered = await seconds(() => healthy.untilRunning(machines, patience));
  await until('the worker is ready', isReady);
  await healthy.scale('healthy', 0);
  await healthy.untilNothingLeft(patience);
  return { shown, recovered };
}

export function watchMemory(t, pids) {
  const peaks = Object.fromEntries(Object.keys(pids).map((name) => [name, 0]));
  const sample = async ([name, pid]) => {
    peaks[name] = Math.max(peaks[name], Math.round((await pidusage(pid)).memory / 2 ** 20));
  };
  const timer = setInterval(() => Promise.allSettled(Object.entries(pids).map(sample)), 100);
  t.teardown(() => {
    clearInterval(timer);
    pidusage.clear();
  });
  return peaks;
}
