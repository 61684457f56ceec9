/** What a scrape answers, for the whole pool or for one namespace. */
import type { Backend } from '../../queue/redis/backend.ts';
import type { Measurements } from '../../queue/redis/meter.ts';
import { overviewOf } from '../fleet/overview.ts';
import { partOf, type Row } from '../fleet/rows.ts';
import type { Cluster } from '../fleet/tree.ts';
import { type PoolReading, readPool } from '../read-pool.ts';
import type { Listing } from '../snapshot-reader.ts';
import { budgetGauges } from './budget-gauges.ts';
import { clusterGauges, fleetGauges, frozenGauge } from './fleet-gauges.ts';
import { objectGauges } from './object-gauges.ts';
import { poolGauges } from './pool-gauges.ts';
import { recordedFamilies } from './recorded.ts';
import { type Family, gauge, only } from './series.ts';

const collections = [
  { binary: 'machine-controller-manager', kind: 'Machineset-count' },
  { binary: 'machine-controller-manager', kind: 'Machinedeployment-count' },
  { binary: 'machine-controller-manager-provider', kind: 'Machine-count' },
];

/** These are recorded twice: for the pool, and with the label `namespace`. */
const alsoByNamespace = [
  'mcm_cloud_api_requests_total',
  'mcm_cloud_api_requests_failed_total',
  'mcm_machine_stale_machines_total',
];

export async function scrapePool(backend: Backend, listing: Listing, now: number): Promise<Family[]> {
  const { meter } = backend;
  for (const labels of collections) meter.count('mcm_misc_scrape_failure_total', labels, Number(listing.isExpired));
  await meter.flush();
  const [recorded, reading] = await Promise.all([meter.read(), readPool(backend, listing.snapshot ?? { rows: [] })]);
  return poolFamilies(listing, reading, recorded, now);
}

/** Gauges about objects are left out where the listing is old or missing: they would pass for the present. */
export function poolFamilies(
  { snapshot, isExpired }: Listing,
  { pool, passes, facts }: PoolReading,
  recorded: Measurements,
  now: number,
): Family[] {
  const { clusters } = overviewOf(snapshot?.rows ?? [], passes, { facts });
  const listed = clusters.filter(({ unlisted }) => !unlisted);
  const rows = rowsIn(listed, snapshot?.rows ?? []);
  // The latest durations of a cluster go when it does.
  const gauges = recorded.gauges.filter(({ labels }) => facts.has(labels.namespace ?? ''));
  const counters = recorded.counters.filter(
    ({ name, labels }) => !(labels.namespace && alsoByNamespace.includes(name)),
  );
  const takenAt = snapshot ? only(snapshot.takenAt / 1000) : [];
  return [
    ...(isExpired ? [] : [...objectGauges(rows), ...fleetGauges(listed, rows), ...budgetGauges(rows)]),
    gauge('millwright_census_timestamp_seconds', 'When the objects were last listed.', takenAt),
    ...clusterGauges(clusters, passes),
    ...poolGauges(pool, clusters, now),
    ...recordedFamilies({ ...recorded, gauges, counters }),
  ];
}

function rowsIn(clusters: readonly Cluster[], rows: readonly Row[]): Row[] {
  const namespaces = new Set(clusters.map(({ namespace }) => namespace));
  return rows.filter(({ namespace }) => namespaces.has(namespace));
}

/** What upstream would give if it ran in this namespace. Undefined if its objects are not known well enough. */
export async function scrapeNamespace(
  backend: Backend,
  { snapshot, isExpired }: Listing,
  recorded: Measurements,
  namespace: string,
): Promise<Family[] | undefined> {
  const own = snapshot && partOf(snapshot, namespace);
  if (!own || isExpired || Object.keys(own.unlisted ?? {}).length > 0) return undefined;
  const { pool, passes, facts } = await readPool(backend, own);
  if (pool.writeRefusal) return undefined;
  const isOwn = ({ labels }: { labels: { namespace?: string } }): boolean => labels.namespace === namespace;
  const measurements = {
    counters: recorded.counters.filter(isOwn),
    gauges: recorded.gauges.filter(isOwn),
    histograms: [],
  };
  return [
    ...objectGauges(own.rows),
    frozenGauge(overviewOf(own.rows, passes, { facts }).clusters),
    ...recordedFamilies(measurements).filter(({ name }) => name.startsWith('mcm_')),
  ];
}
