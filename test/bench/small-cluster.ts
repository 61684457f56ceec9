/** The peak memory of everything that one small cluster needs, from each process's start. Linux only. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { medians, repeat } from './figures.ts';
import { createFleet } from './fleet.ts';
import { onSandbox } from './sandboxed.ts';

const machines = 3;

const peakMegabytesOf = (pid) =>
  Math.round((/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1] * 1024) / 1e6);

async function peaksOf(sandbox, pids) {
  const fleet = await createFleet(sandbox);
  await fleet.up(machines);
  await fleet.ns.createClass('next');
  await fleet.roll('next');
  await fleet.down();
  await fleet.checkNothingLeaked();
  return Object.fromEntries(Object.entries(pids).map(([name, pid]) => [name, peakMegabytesOf(pid)]));
}

function apart() {
  return onSandbox({}, (sandbox) => {
    const { workers, relay, serve, redis } = sandbox.pids;
    return peaksOf(sandbox, { worker: workers[0], relay, serve, redis });
  });
}

/** `millwright run` takes the place of `serve`, on its ports, so that admission reaches it too. */
function together() {
  return onSandbox({ workers: 0, events: 'admission' }, async (sandbox) => {
    const { args } = JSON.parse(readFileSync(join(sandbox.dir, 'commands.json'), 'utf8')).serve;
    await sandbox.kill('serve');
    const { pid } = await sandbox.start('run', args.slice(args.indexOf('serve') + 1));
    return peaksOf(sandbox, { run: pid, redis: sandbox.pids.redis });
  });
}

export async function smallCluster(runs) {
  return medians(await repeat(runs, async () => ({ apart: await apart(), together: await together() })));
}
