/** The actions of `millwright queue`. They need Redis, and no cluster. */
import type { RedisValues } from '../../hosts/flags/redis-flags.ts';
import { noticesOf, pausesOver, resumeCommand } from '../../inspect/fleet/notices.ts';
import { printable } from '../../inspect/fleet/wording.ts';
import { parseKey, periodicKey, pollKey } from '../../kube/rules/key.ts';
import type { Backend } from '../../queue/redis/backend.ts';
import { listJobs, readStats } from '../../queue/redis/inspection.ts';
import { scopeOf, unscoped } from '../../queue/redis/keys.ts';
import type { Format } from '../kubectl-flags.ts';
import { jobsText, locksText, statsText } from './queue-text.ts';
import { RedisLink } from './redis-link.ts';
import { print } from './terminal.ts';

interface QueueValues extends RedisValues {
  readonly namespace?: string;
  readonly allNamespaces?: boolean;
  readonly output: Format;
}

async function withBackend(values: QueueValues, use: (backend: Backend) => Promise<void>): Promise<void> {
  const link = new RedisLink(values);
  try {
    await use(await link.backend());
  } finally {
    await link.close();
  }
}

function within(namespace: string | undefined): (item: { key: string }) => boolean {
  return ({ key }) => namespace === undefined || scopeOf(key) === namespace;
}

/** Prints the data as JSON, or else those of the sentences that apply. */
function report(data: object, { output }: QueueValues, sentences: readonly (string | false)[]): void {
  print(data, output, () => sentences.filter((sentence) => sentence !== false).map(printable));
}

export function list(values: QueueValues): Promise<void> {
  return withBackend(values, async (backend) => {
    const { namespace, output } = values;
    const [jobs, pool] = await Promise.all([listJobs(backend), readStats(backend)]);
    print({ notices: noticesOf(pool, namespace, Date.now()), jobs: jobs.filter(within(namespace)) }, output, jobsText);
  });
}

export function stats(values: QueueValues): Promise<void> {
  return withBackend(values, async (backend) => {
    const pool = await readStats(backend);
    print({ notices: noticesOf(pool, undefined, Date.now()), ...pool }, values.output, statsText);
  });
}

export function locks(values: QueueValues): Promise<void> {
  return withBackend(values, async (backend) => {
    const holders = (await backend.locks.holders()).filter(within(values.namespace));
    print({ locks: holders.sort((a, b) => a.since - b.since) }, values.output, locksText);
  });
}

export function wake(keys: readonly string[], values: QueueValues): Promise<void> {
  const bad = keys.find((key) => !parseKey(key));
  if (bad !== undefined) {
    const examples = `such as Machine/default/worker-1, or ${pollKey} for a poll`;
    throw new Error(`"${printable(bad.slice(0, 300))}" is not a key. Give KIND/NAMESPACE/NAME, ${examples}.`);
  }
  return withBackend(values, async (backend) => {
    const [pool, entries] = await Promise.all([readStats(backend), backend.entries.getMany(keys)]);
    await backend.jobs.wake(keys.map((key) => ({ key })));
    const sentences = keys.map((key, index) => {
      const isHeld = scopeOf(key) !== unscoped && pausesOver(pool, scopeOf(key)).length > 0;
      if (isHeld) return `Woke ${key}. Its pass waits until the pause is lifted.`;
      return entries[index] ? `Woke ${key}.` : `Woke ${key}, though no pass over it is on record. Is that its name?`;
    });
    report({ woken: keys }, values, [...sentences, pool.workers.length === 0 && 'No worker is alive at the moment.']);
  });
}

export function pause(values: QueueValues): Promise<void> {
  return withBackend(values, async ({ pool, locks, entries }) => {
    const { namespace } = values;
    await pool.pause(namespace);
    const underWay = (await locks.holders()).filter(within(namespace)).filter(({ key }) => scopeOf(key) !== unscoped);
    // A mistyped namespace would leave the real one running, with the operator believing it stopped.
    const isUnknown = namespace !== undefined && !(await entries.getMany([periodicKey('ApiHealth', namespace)]))[0];
    report({ pauses: await pool.pauses(), underWay }, values, [
      `Paused ${scopeName(namespace)}. To go on: ${resumeCommand(namespace)}`,
      underWay.length > 0 && `Passes already under way will finish (${underWay.length}): millwright queue locks`,
      isUnknown && `Warning: no work is on record in ${namespace}. Is that its name?`,
    ]);
  });
}

export function resume(values: QueueValues): Promise<void> {
  return withBackend(values, async ({ pool }) => {
    const { namespace, allNamespaces } = values;
    const lifted = (await pool.pauses()).filter(({ scope }) => allNamespaces || scope === namespace);
    await Promise.all(lifted.map(({ scope }) => pool.resume(scope)));
    const pauses = await pool.pauses();
    report({ pauses }, values, [
      lifted.length === 0 && `There was no pause of ${scopeName(namespace)}.`,
      ...lifted.map(({ scope }) => `Resumed ${scopeName(scope)}.`),
      ...pauses.map(({ scope }) => `Still paused: ${scopeName(scope)}. To go on: ${resumeCommand(scope)}`),
    ]);
  });
}

function scopeName(namespace: string | undefined): string {
  return namespace ? `namespace ${namespace}` : 'the whole pool';
}
