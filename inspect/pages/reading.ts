/** What every page is made from. */
import { second } from '../../kube/kinds/duration.ts';
import type { Waker } from '../../queue/ports.ts';
import type { Backend } from '../../queue/redis/backend.ts';
import { type Notice, noticesOf } from '../fleet/notices.ts';
import { overviewOf } from '../fleet/overview.ts';
import { partOf, type Row } from '../fleet/rows.ts';
import type { Overview } from '../fleet/tree.ts';
import { span } from '../fleet/wording.ts';
import { type PoolReading, readPool } from '../read-pool.ts';
import type { SnapshotReader } from '../snapshot-reader.ts';
import { refusal } from './templates.ts';

export interface PageSources {
  readonly backend: Backend;
  readonly waker: Waker;
  readonly snapshots: SnapshotReader;
}

/** What a page shows around its content. */
interface Frame {
  readonly notices: readonly Notice[];
  readonly takenAt: number;
  readonly isStale: boolean;
  readonly refreshMs: number;
}

export interface Reading extends PoolReading {
  readonly rows: readonly Row[];
  readonly overview: Overview;
  readonly frame: Frame;
}

/** Of one namespace, or of all. */
export async function read({ backend, snapshots }: PageSources, namespace: string | undefined): Promise<Reading> {
  const { snapshot: whole, staleCause = '' } = await snapshots.read(1);
  if (!whole) throw refusal(503, `The fleet has not been listed yet. ${staleCause}`);
  const snapshot = namespace ? partOf(whole, namespace) : whole;
  const { rows } = snapshot;
  const { pool, passes, facts } = await readPool(backend, snapshot, namespace ? [namespace] : []);
  const overview = overviewOf(rows, passes, { facts });
  const now = Date.now();

  const unlisted = namespace ? facts.get(namespace)?.unlisted : undefined;
  const takenAt = unlisted?.listedAt ?? snapshot.takenAt;
  const cause = unlisted ? `Namespace ${namespace} cannot be listed.` : staleCause;
  const outOfDate = { title: 'Out of date', text: `This is how things stood ${span(now - takenAt)} ago. ${cause}` };
  const notices = noticesOf({ pool, passes, clusters: overview.clusters, namespace, now });
  // A millisecond an object keeps each open page to a small share of this process.
  const refreshMs = Math.max(2 * second, rows.length);
  const frame = { notices: cause ? [outOfDate, ...notices] : notices, takenAt, isStale: !!cause, refreshMs };
  return { rows, pool, passes, facts, overview, frame };
}
