/** Which clusters the fleet page lists, and in what order. */
import { consentStates } from '../../kube/rules/consent.ts';
import { worstFirst } from '../fleet/concern.ts';
import { type Cluster, itemsOf, totalOf } from '../fleet/tree.ts';
import type { Query } from './paging.ts';

interface Choice {
  readonly value: string;
  readonly label: string;
}

const stateOf = ({ hibernated, consent }: Cluster): string | undefined => (hibernated ? 'hibernated' : consent?.state);

const filters = new Map<string, (cluster: Cluster) => boolean>([
  ['all', () => true],
  ['troubled', ({ health }) => health === 'bad'],
  ['changing', ({ health }) => health === 'busy'],
  ['healthy', ({ health }) => health === 'good'],
  ...[...consentStates, 'hibernated'].map((state) => [state, (each: Cluster) => stateOf(each) === state] as const),
]);

/** What holds a whole cluster counts for more than any number of its machines. */
function troubleOf(cluster: Cluster): number {
  const { holds, unlisted, sharedFailure, hibernated, consent } = cluster;
  const isHeld =
    holds.length > 0 || unlisted || sharedFailure || (!hibernated && consent && consent.state !== 'active');
  return isHeld ? Number.MAX_SAFE_INTEGER : itemsOf(cluster).filter(({ health }) => health === 'bad').length;
}

/** The clusters come by name, and sorting is stable. */
const orders = new Map<string, (a: Cluster, b: Cluster) => number>([
  ['trouble', (a, b) => worstFirst(a, b) || (a.health === 'bad' ? troubleOf(b) - troubleOf(a) : 0)],
  ['name', () => 0],
  ['size', (a, b) => totalOf(b.phases) - totalOf(a.phases)],
]);

export function selectClusters(clusters: readonly Cluster[], { name = '', show = '', sort = '' }: Query): Cluster[] {
  const text = name.trim().toLowerCase();
  return clusters
    .filter((cluster) => cluster.namespace.includes(text) && (filters.get(show)?.(cluster) ?? true))
    .sort(orders.get(sort) ?? orders.get('trouble'));
}

export function clusterChoices(clusters: readonly Cluster[]): Record<'show' | 'sort', Choice[]> {
  return {
    show: [...filters].map(([value, admits]) => ({ value, label: `${value} (${clusters.filter(admits).length})` })),
    sort: [...orders.keys()].map((value) => ({ value, label: `by ${value}` })),
  };
}
