/** Reads what Redis knows of the pool and of some of its clusters. */
import { minute } from '../kube/kinds/duration.ts';
import { clusterStatusNote, parseClusterStatus, sparedVmsNote } from '../kube/rules/cluster-status.ts';
import type { Backend } from '../queue/redis/backend.ts';
import { type QueueStats, readEntries, readStats } from '../queue/redis/inspection.ts';
import type { LastPasses } from './fleet/concern.ts';
import type { ClusterFacts, PoolState } from './fleet/facts.ts';
import { poolPolls } from './fleet/notices.ts';
import { periodicKeysOf } from './fleet/overview.ts';
import { keyOfRow, type Snapshot } from './fleet/rows.ts';
import { groupBy } from './fleet/tree.ts';
import { readServing, type Serving } from './snapshot.ts';

export interface PoolReading {
  readonly pool: QueueStats & PoolState;
  readonly passes: LastPasses;
  readonly facts: Map<string, ClusterFacts>;
  readonly serving?: Serving | undefined;
}

type Listed = Pick<Snapshot, 'rows' | 'unlisted'>;

/** The codes with which Redis turns down a write that it would otherwise allow. */
const refusalCode = /^(OOM|READONLY|MISCONF|NOREPLICAS)\b/;

/** Covers the clusters of these rows, and those of `namespaces`, which may have none. */
export async function readPool(
  backend: Backend,
  { rows, unlisted = {} }: Listed,
  namespaces: readonly string[] = [],
): Promise<PoolReading> {
  const names = [...new Set([...rows.map(({ namespace }) => namespace), ...Object.keys(unlisted), ...namespaces])];
  const keys = [...rows.map(keyOfRow), ...names.flatMap(periodicKeysOf), ...poolPolls];
  const [stats, writeRefusal, passes, statuses, spared, serving] = await Promise.all([
    readStats(backend),
    probeWrite(backend),
    readEntries(backend, keys),
    backend.notes.getMany(names.map(clusterStatusNote)),
    backend.notes.getMany(names.map(sparedVmsNote)),
    readServing(backend.notes),
  ]);
  const baselines = groupBy(serving?.baselines ?? [], ({ namespace }) => namespace);
  const factsOf = (name: string, index: number): ClusterFacts => ({
    ...parseClusterStatus(statuses[index]),
    sparedVms: JSON.parse(spared[index] ?? '[]'),
    baselines: baselines.get(name),
    unlisted: Object.hasOwn(unlisted, name) ? unlisted[name] : undefined,
  });
  const facts = new Map(names.map((name, index) => [name, factsOf(name, index)]));
  return { pool: { ...stats, writeRefusal }, passes, facts, serving };
}

/** A Redis that is full or read-only answers every read as usual, so only a write finds it out. */
function probeWrite({ notes }: Backend): Promise<string | undefined> {
  return notes.set('write-probe', '1', minute).then(
    () => undefined,
    ({ message }: Error) => (refusalCode.test(message) ? message : undefined),
  );
}
