/** The actions of `millwright queue` that need Redis, and no cluster. */
import type { RedisValues } from '../../hosts/flags/redis-flags.ts';
import { type Notice, noticesOf } from '../../inspect/fleet/notices.ts';
import { overviewOf } from '../../inspect/fleet/overview.ts';
import { printable } from '../../inspect/fleet/wording.ts';
import { readPool } from '../../inspect/read-pool.ts';
import { readServing } from '../../inspect/snapshot.ts';
import { parseKey, pollKey } from '../../kube/rules/key.ts';
import type { Backend } from '../../queue/redis/backend.ts';
import { listJobs, type QueueStats } from '../../queue/redis/inspection.ts';
import { scopeOf } from '../../queue/redis/keys.ts';
import type { Format } from '../kubectl-flags.ts';
import { jobsText, locksText, statsText } from './queue-text.ts';
import { RedisLink } from './redis-link.ts';
import { print, report } from './terminal.ts';

export interface QueueValues extends RedisValues {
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

async function readNotices(
  backend: Backend,
  namespace: string | undefined,
): Promise<{ notices: Notice[]; pool: QueueStats }> {
  const names = namespace ? [namespace] : ((await readServing(backend.notes))?.clusters ?? []);
  const { pool, passes, facts } = await readPool(backend, { rows: [] }, names);
  const { clusters } = overviewOf([], passes, { facts });
  return { pool, notices: noticesOf({ pool, passes, clusters, served: names.length, namespace, now: Date.now() }) };
}

export function list(values: QueueValues): Promise<void> {
  return withBackend(values, async (backend) => {
    const { namespace, output } = values;
    const [jobs, { notices }] = await Promise.all([listJobs(backend), readNotices(backend, namespace)]);
    print({ notices, jobs: jobs.filter(within(namespace)) }, output, jobsText);
  });
}

export function stats(values: QueueValues): Promise<void> {
  return withBackend(values, async (backend) => {
    const { notices, pool } = await readNotices(backend, undefined);
    print({ notices, ...pool }, values.output, statsText);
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
    const [{ pool, facts }, entries] = await Promise.all([
      readPool(backend, { rows: [] }, keys.map(scopeOf)),
      backend.entries.getMany(keys),
    ]);
    await Promise.all(keys.map((key) => backend.locks.allowRetry(key)));
    await backend.jobs.wake(keys.map((key) => ({ key })));
    const sentences = keys.map((key, index) => {
      const state = facts.get(scopeOf(key))?.consent?.state ?? 'active';
      if (state === 'paused') return `Woke ${key}. Its pass waits until the pause is lifted.`;
      if (state !== 'active') return `Woke ${key}. Its pass waits until the namespace, now ${state}, is active.`;
      return entries[index] ? `Woke ${key}.` : `Woke ${key}, though no pass over it is on record. Is that its name?`;
    });
    report({ woken: keys }, values.output, [
      ...sentences,
      pool.workers.length === 0 && 'No worker is alive at the moment.',
    ]);
  });
}
