/**
 * `npm run bench:seed [SHOOTS [MACHINES]]`: opts in a full seed, and compares each process's peak memory with the
 * chart's default limit. One process of each kind carries the whole seed, as when its twin is down. Linux only.
 */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import pidusage from 'pidusage';
import t from 'tap';
import { parse } from 'yaml';
import { minute } from '../../kube/kinds/duration.ts';
import { Secrets } from '../../kube/kinds/resources.ts';
import { namespaceMetricsPath } from '../../kube/rules/metrics-token.ts';
import { gardenletFor } from '../support/gardener/gardenlet.ts';
import { issueToken } from '../support/gardener/neighbours.ts';
import { startSeed } from '../support/gardener/seed.ts';
import { shootServers } from '../support/gardener/shoot-servers.ts';
import { repository } from '../support/processes.ts';

const [shoots = 250, machines = 2] = process.argv.slice(2).map(Number);
const values = parse(readFileSync(join(repository, 'deploy/values.yaml'), 'utf8'));

await t.test(`${shoots} shoots of ${machines} machines fit in the chart's default resources`, async (t) => {
  const seed = await startSeed(t);
  for (const test of [t, t.parent]) test.setTimeout(60 * minute);
  const startServer = shootServers(t, seed, (nodeName) => nodeName.split('-pool-')[0]);
  const names = Array.from({ length: shoots }, (_, index) => `shoot--full--${index}`);
  async function optIn(name) {
    const gardenlet = gardenletFor(seed, name, { sidecar: 'none' });
    const ns = await seed.namespace({ name });
    await gardenlet.labelNamespace(true);
    await gardenlet.ask('reconcile');
    await gardenlet.untilAnswered('Create');
    await issueToken(seed, await ns.get(Secrets, 'millwright-target'), await startServer(name));
    await gardenlet.deployUpstream(1);
    await ns.createDeployment(`${name}-pool`, { spec: { replicas: machines } });
    await ns.untilRunning(machines, { every: 1000, timeout: 5 * minute });
    if (name.endsWith('0')) t.comment(`${name} is up`);
  }
  await pMap(names, optIn, { concurrency: 10 });
  t.equal((await seed.cloud.vms()).length, shoots * machines);

  const pids = Object.fromEntries(
    ['worker', 'serve', 'relay', 'redis'].map((name) => [name, seed.pidOf(name) ?? seed.pidOf('worker-1')]),
  );
  const before = await pidusage(Object.values(pids));
  const scrapeAll = async () => {
    for (const name of names)
      await Promise.all([(await seed.fetch(namespaceMetricsPath(name))).text(), sleep(minute / shoots)]);
  };
  await scrapeAll();
  const after = await pidusage(Object.values(pids));
  for (const [name, pid] of Object.entries(pids)) {
    const peakMib = Math.round(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1] / 1024);
    const millicores = Math.round(
      (1000 * (after[pid].ctime - before[pid].ctime)) / (after[pid].timestamp - before[pid].timestamp),
    );
    const { limits, requests } = values[name].resources;
    const figures = `peak ${peakMib} MiB of ${limits.memory}; at rest ${millicores}m CPU, with ${requests.cpu} requested`;
    t.ok(peakMib < Number.parseInt(limits.memory, 10), `${name}: ${figures}`);
  }
});
