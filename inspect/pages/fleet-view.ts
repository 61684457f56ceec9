/** What the fleet page shows. Every list is cut short or paged, so the page has the same size for any fleet. */
import { budgetText } from '../fleet/budgets.ts';
import { type Health, healthOfPhase, worstFirst, worstOf } from '../fleet/concern.ts';
import {
  type Cluster,
  type DeploymentItem,
  groupBy,
  type Item,
  itemsOf,
  type MachineItem,
  machinesOf,
  type Overview,
  type PhaseCounts,
  type SetItem,
  totalOf,
} from '../fleet/tree.ts';
import { type Excerpt, excerpt, figure } from '../fleet/wording.ts';
import { clusterChoices, selectClusters } from './cluster-filter.ts';
import { type Page, pageOf, type Query } from './paging.ts';

interface Bar {
  readonly label: string;
  /** Start and width are percentages. */
  readonly parts: readonly { label: string; tone: string; start: number; width: number }[];
}

interface GroupLine {
  readonly key?: string;
  readonly name: string;
  readonly health: Health;
  readonly marks: readonly string[];
  readonly detail: string;
  readonly bar: Bar;
  readonly count: string;
}

interface ClusterCard extends Pick<Cluster, 'namespace' | 'health' | 'consent' | 'hibernated' | 'unlisted' | 'holds'> {
  readonly machines: number;
  readonly budgets: readonly (Item & { readonly text: string })[];
  readonly groups: Page<GroupLine>;
}

export interface FleetView {
  readonly machines: number;
  readonly bar: Bar;
  readonly clusters: Page<ClusterCard>;
  /** Undefined where there is only one cluster to choose from. */
  readonly choices: ReturnType<typeof clusterChoices> | undefined;
  readonly waits: readonly (Excerpt<Item> & { readonly reason: string })[];
  readonly expiries: Excerpt<MachineItem>;
}

const most = { clusters: 30, groups: 12, groupsOfOneCluster: 100, perReason: 3, expiries: 10 };
const tones = new Map([
  ['Terminating', 'leaving'],
  ['Unknown', 'doubtful'],
]);

/** One failed machine among thousands must still be a visible sliver. */
const leastShare = 0.012;

function barOf(phases: PhaseCounts, wanted = 0): Bar {
  const total = totalOf(phases);
  const weightOf = (count: number): number => Math.max(count, total * leastShare);
  const weights = Object.values(phases).reduce((sum, count) => sum + weightOf(count), 0);
  const scale = 100 / (weights + Math.max(0, wanted - total));
  let end = 0;
  const parts = Object.entries(phases).map(([phase, count]) => {
    const start = end;
    end += weightOf(count) * scale;
    return {
      label: `${figure(count)} ${phase}`,
      tone: tones.get(phase) ?? healthOfPhase(phase),
      start: Number(start.toFixed(2)),
      width: Number((end - start).toFixed(2)),
    };
  });
  return { label: parts.map(({ label }) => label).join(', ') || 'No machines', parts };
}

function groupLine(group: DeploymentItem | SetItem): GroupLine {
  const { key, name, health, className, revision, desired, ready } = group;
  const rollout = 'sets' in group ? group.rollout : undefined;
  const details = ['sets' in group ? '' : 'MachineSet', className, revision && `revision ${revision}`];
  const older = machinesOf(group).filter(({ hasOlderClass }) => hasOlderClass).length;
  const marks = [
    rollout && `rolling out ${figure(rollout.updated)}/${figure(rollout.total)}`,
    ...group.marks,
    older > 0 && `${figure(older)} of an older class version`,
  ];
  return {
    key,
    name,
    health,
    marks: marks.filter((mark) => typeof mark === 'string'),
    detail: details.filter(Boolean).join(' · '),
    bar: barOf(group.phases, desired),
    count: `${figure(ready)}/${figure(desired)} ready`,
  };
}

function clusterCard(cluster: Cluster, query: Query): ClusterCard {
  const { namespace, health, consent, hibernated, unlisted, holds, phases, deployments, sets, unowned } = cluster;
  const lines = [...deployments, ...sets].map(groupLine);
  if (totalOf(unowned.phases) > 0) {
    lines.push({
      name: 'Machines without a set',
      health: worstOf(unowned.machines),
      marks: [],
      detail: '',
      bar: barOf(unowned.phases),
      count: figure(totalOf(unowned.phases)),
    });
  }
  const budgets = cluster.budgets.map((budget) => ({ ...budget, text: budgetText(budget) }));
  const limit = query.namespace ? most.groupsOfOneCluster : most.groups;
  // A list that fits keeps its order by name, so that rows do not jump about as their health changes.
  const ordered = lines.length > limit ? lines.toSorted(worstFirst) : lines;
  const groups = pageOf(ordered, limit, query.namespace ? query : {}, 'groups');
  return { namespace, health, consent, hibernated, unlisted, holds, budgets, machines: totalOf(phases), groups };
}

/** An owner that only waits for what it owns would repeat the cause, or bury it. */
function isCause(item: Item | SetItem | DeploymentItem): boolean {
  if (item.concerns.some(({ failing }) => failing)) return true;
  const machines = 'desired' in item ? machinesOf(item) : [];
  return item.concerns.length > 0 && !machines.some(({ concerns }) => concerns.length > 0);
}

/** By reason, worst first. */
export function waitingItems({ clusters }: Overview): Map<string, Item[]> {
  const waiting = clusters.flatMap(itemsOf).filter(isCause);
  return groupBy(waiting.sort(worstFirst), ({ concerns }) => concerns[0]?.reason ?? '');
}

/** Soonest to expire first. */
export function preservedMachines({ clusters }: Overview): MachineItem[] {
  return clusters
    .flatMap(itemsOf)
    .filter((item): item is MachineItem => 'preservedUntil' in item && item.preservedUntil !== undefined)
    .sort((a, b) => (a.preservedUntil ?? 0) - (b.preservedUntil ?? 0));
}

export function fleetView(overview: Overview, query: Query = {}): FleetView {
  const { clusters, phases } = overview;
  const page = pageOf(selectClusters(clusters, query), most.clusters, query);
  return {
    machines: totalOf(phases),
    bar: barOf(phases),
    clusters: { ...page, shown: page.shown.map((cluster) => clusterCard(cluster, query)) },
    choices: clusters.length > 1 ? clusterChoices(clusters) : undefined,
    waits: [...waitingItems(overview)].map(([reason, items]) => ({ reason, ...excerpt(items, most.perReason) })),
    expiries: excerpt(preservedMachines(overview), most.expiries),
  };
}
