/** What every workload has in common: a fresh sandbox with default settings, and a way to count its cost at rest. */
import { setTimeout as sleep } from 'node:timers/promises';
import { startSandbox } from '../support/sandbox.ts';
import { startCounting } from './costs.ts';
import { progress } from './figures.ts';
import { inScope } from './scope.ts';

/** Admission looks again after 30 seconds, and the first poll after a change may find more to do. */
const settleMs = 70_000;

export function onSandbox(options, work) {
  return inScope(async (t) => {
    const sandbox = await startSandbox(t, options);
    const ending = new AbortController();
    t.teardown(() => ending.abort());
    return work({ ...sandbox, ending: ending.signal }, t);
  });
}

export async function whileIdle(sandbox, minutes = 2) {
  progress(`letting it settle, then counting for ${minutes} minutes`);
  await sleep(settleMs);
  const stop = await startCounting(sandbox);
  await sleep(minutes * 60_000);
  const costs = await stop();
  return { ...costs, minutes, requestsPerMinute: costs.requests / minutes };
}
