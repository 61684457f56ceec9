/** Clusters come and go. What they leave in Redis must expire, and what they leave in the metrics must go. */
import pMap from 'p-map';
import { MachineClasses, MachineDeployments, Secrets } from '../../kube/kinds/resources.ts';
import { startSandbox } from '../support/sandbox.ts';
import { until } from '../support/until.ts';

const patience = { timeout: 240_000, every: 500 };
const prefix = 'passing';

async function comeAndGo(sandbox, name) {
  const ns = await sandbox.namespace({ name });
  await ns.createDeployment(name);
  await ns.untilRunning(1, patience);
  await ns.delete(MachineDeployments, name);
  await ns.untilGone(MachineDeployments, name, patience);
  for (const resource of [MachineClasses, Secrets]) {
    for (const { metadata } of await ns.list(resource)) await ns.delete(resource, metadata.name);
  }
}

/** Each key that does not expire, with its members, and the series of `/metrics`. */
async function lasting({ redis, fetch }) {
  const readers = {
    hash: (key) => redis.hkeys(key),
    set: (key) => redis.smembers(key),
    zset: (key) => redis.zrange(key, 0, -1),
  };
  const keys = await redis.keys('*');
  const lives = await Promise.all(keys.map((key) => redis.pttl(key)));
  const stored = [];
  for (const key of keys.filter((_, index) => lives[index] === -1)) {
    const members = (await readers[await redis.type(key)]?.(key)) ?? [];
    stored.push(key, ...members.map((member) => `${key} ${member}`));
  }
  const series = (await (await fetch('/metrics')).text()).split('\n').filter((line) => /^\w/.test(line));
  return { stored, series };
}

/** Gives what has been added since the first cluster went, but for the pool's own jobs and its series by kind and outcome. */
export async function runDepartures(t, { clusters, report }) {
  const sandbox = await startSandbox(t, { flags: ['--poll-period=5s'] });
  const settle = async () => {
    let found;
    const traces = async () => {
      found = await lasting(sandbox);
      return [...found.stored, ...found.series].filter((text) => text.includes(prefix)).slice(0, 20);
    };
    await until('no trace of a cluster is left', traces, ({ length }) => length === 0, { ...patience, every: 2000 });
    return found;
  };
  const names = Array.from({ length: clusters }, (_, index) => `${prefix}-${index}`);
  await comeAndGo(sandbox, `${prefix}-first`);
  const first = await settle();
  report(`after one cluster: ${first.stored.length} lasting keys and fields, ${first.series.length} series`);
  await pMap(names, (name) => comeAndGo(sandbox, name), { concurrency: 25 });
  const last = await settle();
  report(`after ${clusters} more: ${last.stored.length} lasting keys and fields, ${last.series.length} series`);
  const isOfPool = (text) =>
    /^(\{millwright\}:(counters|histograms) \[")?(millwright_(pass|queue_wait|timer_lateness|locks_lost)|mcm_cloud_api)/.test(
      text,
    );
  const isInFlight = (text) => /^\{millwright\}:(reconcile|timers|locked|workers|entries \w+\/-\/-)/.test(text);
  const nameOf = (text) => text.replace(/ [-\d.e+]+$/, '');
  const known = new Set([...first.stored, ...first.series].map(nameOf));
  const jobs = ({ stored }) => stored.filter(isInFlight).length;
  return [
    ...[...last.stored, ...last.series].filter(
      (text) => !known.has(nameOf(text)) && !isOfPool(text) && !isInFlight(text),
    ),
    ...(jobs(last) > jobs(first) + 20 ? [`${jobs(last)} keys of jobs`] : []),
  ];
}
