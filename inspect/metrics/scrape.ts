import type { Backend } from '../../queue/redis/backend.ts';
import { readEntries, readStats } from '../../queue/redis/inspection.ts';
import { keysFor, overviewOf } from '../fleet/overview.ts';
import type { Snapshot } from '../fleet/rows.ts';
import { objectGauges } from './object-gauges.ts';
import { fleetGauges, queueGauges } from './pool-gauges.ts';
import { recordedFamilies } from './recorded.ts';
import { exposition } from './series.ts';

const collections = [
  { binary: 'machine-controller-manager', kind: 'Machineset-count' },
  { binary: 'machine-controller-manager', kind: 'Machinedeployment-count' },
  { binary: 'machine-controller-manager-provider', kind: 'Machine-count' },
];

/** Without a snapshot the gauges about objects are left out: zeros would say that the fleet is gone. */
export async function scrape(backend: Backend, snapshot: Snapshot | undefined, now: number): Promise<string> {
  const { meter } = backend;
  for (const labels of collections) meter.count('mcm_misc_scrape_failure_total', labels, snapshot ? 0 : 1);
  await meter.flush();

  const rows = snapshot?.rows ?? [];
  const [recorded, stats, passes] = await Promise.all([
    meter.read(),
    readStats(backend),
    readEntries(backend, keysFor(rows)),
  ]);
  // The latest durations of a cluster go when it does.
  const namespaces = new Set(rows.map(({ namespace }) => namespace));
  const gauges = recorded.gauges.filter(({ labels }) => namespaces.has(labels.namespace ?? ''));
  return exposition([
    ...(snapshot ? [...objectGauges(rows), ...fleetGauges(snapshot, overviewOf(rows, passes))] : []),
    ...queueGauges(stats, now),
    ...recordedFamilies({ ...recorded, gauges }),
  ]);
}
