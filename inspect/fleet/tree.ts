/** The fleet as a tree of clusters, deployments, sets and machines, in which only what needs a look is named. */
import type { SparedVm } from '../../kube/rules/cluster-status.ts';
import type { BudgetState } from './budgets.ts';
import type { Concern, Health } from './concern.ts';
import type { ClusterFacts } from './facts.ts';

/** Numbers of machines by phase, in the order of listing. */
export type PhaseCounts = Readonly<Record<string, number>>;

export interface Item {
  readonly key: string;
  readonly name: string;
  /** The worst of itself and of everything under it. */
  readonly health: Health;
  readonly concerns: readonly Concern[];
}

export interface MachineItem extends Item {
  readonly phase: string;
  readonly since: number;
  readonly preservedUntil?: number | undefined;
  /** Its class has been edited since its VM was made. */
  readonly hasOlderClass: boolean;
}

export interface Members {
  readonly phases: PhaseCounts;
  /** Those that are named, worst first. */
  readonly machines: readonly MachineItem[];
  /** Those that are only counted. */
  readonly folded: PhaseCounts;
}

export type Mark = 'deleting' | 'paused';

export interface GroupItem extends Item {
  readonly desired: number;
  readonly ready: number;
  readonly revision?: string | undefined;
  readonly className?: string | undefined;
  readonly marks: readonly Mark[];
  readonly phases: PhaseCounts;
}

export interface SetItem extends GroupItem, Members {}

export interface DeploymentItem extends GroupItem {
  /** While machines of an older revision remain. */
  readonly rollout?: { readonly updated: number; readonly total: number } | undefined;
  /** Newest first, without the empty ones that are kept for rollbacks. */
  readonly sets: readonly SetItem[];
}

export interface BudgetItem extends Item, BudgetState {}

export interface Cluster extends Omit<ClusterFacts, 'baselines'> {
  readonly namespace: string;
  /** Stopped, with no machines. Nothing is the matter with it. */
  readonly hibernated: boolean;
  readonly sparedVms: readonly SparedVm[];
  /** The machines that went silent together, and so are not replaced. */
  readonly sharedFailure?: { readonly machines: number; readonly message: string } | undefined;
  readonly health: Health;
  readonly phases: PhaseCounts;
  /** What keeps every object here waiting, said once. */
  readonly holds: readonly Concern[];
  readonly deployments: readonly DeploymentItem[];
  /** Sets without a deployment. */
  readonly sets: readonly SetItem[];
  /** Machines without a set. */
  readonly unowned: Members;
  readonly budgets: readonly BudgetItem[];
  /** Classes and periodic jobs that are in trouble. */
  readonly others: readonly Item[];
}

export interface Overview {
  readonly phases: PhaseCounts;
  readonly clusters: readonly Cluster[];
}

export function totalOf(tally: PhaseCounts): number {
  return Object.values(tally).reduce((sum, count) => sum + count, 0);
}

/** Every named item of a cluster, owners before what they own. */
export function itemsOf({
  deployments,
  sets,
  unowned,
  budgets,
  others,
}: Cluster): (Item | MachineItem | SetItem | DeploymentItem)[] {
  const withMachines = (set: SetItem): Item[] => [set, ...set.machines];
  return [
    ...deployments.flatMap((each) => [each, ...each.sets.flatMap(withMachines)]),
    ...sets.flatMap(withMachines),
    ...unowned.machines,
    ...budgets,
    ...others,
  ];
}

/** Those that are named, which includes every one that is not well. */
export function machinesOf(group: DeploymentItem | SetItem): readonly MachineItem[] {
  return 'sets' in group ? group.sets.flatMap(({ machines }) => machines) : group.machines;
}

export function groupBy<T, K>(items: readonly T[], keyOf: (item: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}
