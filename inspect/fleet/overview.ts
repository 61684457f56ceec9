/** The fleet as a tree of clusters, deployments, sets and machines, in which only what needs a look is named. */
import { keyFor, periodicKey } from '../../kube/rules/key.ts';
import {
  type Concern,
  concernOfPass,
  concernsOf,
  type Health,
  healthOf,
  holdsWholeCluster,
  type LastPass,
  type LastPasses,
  phaseStart,
  phases,
  shownPhase,
  worstFirst,
  worstOf,
} from './concern.ts';
import { type DeploymentRow, keyOfRow, type MachineRow, type Row, rowsOfKind, type SetRow } from './rows.ts';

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
}

export interface Members {
  readonly phases: PhaseCounts;
  /** Those that are named, worst first. */
  readonly machines: readonly MachineItem[];
  /** Those that are only counted. */
  readonly folded: PhaseCounts;
}

export type Mark = 'deleting' | 'paused';

interface GroupItem extends Item {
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

export interface Cluster {
  readonly namespace: string;
  readonly health: Health;
  readonly phases: PhaseCounts;
  /** What keeps every object here waiting, said once. */
  readonly holds: readonly Concern[];
  readonly deployments: readonly DeploymentItem[];
  /** Sets without a deployment. */
  readonly sets: readonly SetItem[];
  /** Machines without a set. */
  readonly unowned: Members;
  /** Classes and periodic jobs that are in trouble. */
  readonly others: readonly Item[];
}

export interface Overview {
  readonly phases: PhaseCounts;
  readonly clusters: readonly Cluster[];
}

interface OverviewOptions {
  /** Name healthy machines too. */
  readonly unfold?: boolean | undefined;
}

const periodicKinds = ['ApiHealth', 'OrphanVms', 'Secrets'] as const;

/** The keys whose last passes an overview of these rows can use. */
export function keysFor(rows: readonly Row[]): string[] {
  const namespaces = new Set(rows.map(({ namespace }) => namespace));
  return [
    ...rows.map(keyOfRow),
    ...[...namespaces].flatMap((each) => periodicKinds.map((kind) => periodicKey(kind, each))),
  ];
}

export function totalOf(tally: PhaseCounts): number {
  return Object.values(tally).reduce((sum, count) => sum + count, 0);
}

export function overviewOf(rows: readonly Row[], passes: LastPasses, options: OverviewOptions = {}): Overview {
  const clusters = [...groupBy(rows.toSorted(byName), ({ namespace }) => namespace)]
    .map(([namespace, own]) => new ClusterBuilder(own, passes, options).cluster(namespace))
    .sort((a, b) => (a.namespace < b.namespace ? -1 : 1));
  return { phases: sum(clusters.map((each) => each.phases)), clusters };
}

/** Every named item of a cluster, owners before what they own. */
export function itemsOf({ deployments, sets, unowned, others }: Cluster): (Item | MachineItem)[] {
  const withMachines = (set: SetItem): Item[] => [set, ...set.machines];
  return [
    ...deployments.flatMap((each) => [each, ...each.sets.flatMap(withMachines)]),
    ...sets.flatMap(withMachines),
    ...unowned.machines,
    ...others,
  ];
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

function byName(a: Row, b: Row): number {
  return a.name < b.name ? -1 : Number(a.name > b.name);
}

function sum(tallies: readonly PhaseCounts[]): PhaseCounts {
  const totals = new Map(phases.map((phase) => [phase, 0]));
  for (const [phase, count] of tallies.flatMap(Object.entries)) totals.set(phase, (totals.get(phase) ?? 0) + count);
  return Object.fromEntries([...totals].filter(([, count]) => count > 0));
}

function tally(machines: readonly MachineItem[]): PhaseCounts {
  return sum([...groupBy(machines, ({ phase }) => phase)].map(([phase, like]) => ({ [phase]: like.length })));
}

class ClusterBuilder {
  readonly #rows: readonly Row[];
  readonly #passes: LastPasses;
  readonly #options: OverviewOptions;
  readonly #holds = new Map<string, Concern>();
  /** By the owner's key. What has no owner, or one that is gone, is under undefined. */
  readonly #owned: Map<string | undefined, Row[]>;

  constructor(rows: readonly Row[], passes: LastPasses, options: OverviewOptions) {
    this.#rows = rows;
    this.#passes = passes;
    this.#options = options;
    const present = new Set(rows.map(keyOfRow));
    this.#owned = groupBy(rows, ({ kind, namespace, owner = '' }) => {
      const key = keyFor(kind === 'Machine' ? 'MachineSet' : 'MachineDeployment', namespace, owner);
      return present.has(key) ? key : undefined;
    });
  }

  cluster(namespace: string): Cluster {
    const deployments = rowsOfKind(this.#rows, 'MachineDeployment').map((row) => this.#deployment(row));
    const sets = this.#sets(undefined);
    const unowned = this.#members(undefined);
    const classes = rowsOfKind(this.#rows, 'MachineClass').map((row) => this.#item(row));
    const others = [...classes, ...periodicKinds.map((kind) => this.#periodicJob(kind, namespace))].filter(
      ({ health }) => health !== 'good',
    );
    const holds = [...this.#holds.values()];
    const parts = [...deployments, ...sets, ...unowned.machines, ...others];
    return {
      namespace,
      health: holds.length > 0 ? 'bad' : worstOf(parts),
      phases: sum([...deployments, ...sets, unowned].map((each) => each.phases)),
      holds,
      deployments,
      sets,
      unowned,
      others,
    };
  }

  /** A pass that only met what holds the whole cluster says nothing about its own key. */
  #ownPass(key: string): LastPass | undefined {
    const pass = this.#passes.get(key);
    const concern = concernOfPass(pass);
    if (!concern || !holdsWholeCluster(concern)) return pass;
    this.#holds.set(concern.reason, concern);
    return undefined;
  }

  #item(row: Row): Item {
    const key = keyOfRow(row);
    const concerns = concernsOf(row, this.#ownPass(key));
    return { key, name: row.name, health: healthOf(row, concerns), concerns };
  }

  /** A periodic job always waits for its next turn, so only a failure is news. */
  #periodicJob(kind: (typeof periodicKinds)[number], namespace: string): Item {
    const key = periodicKey(kind, namespace);
    const concern = concernOfPass(this.#ownPass(key));
    const concerns = concern?.failing ? [concern] : [];
    return { key, name: kind, health: concerns.length > 0 ? 'bad' : 'good', concerns };
  }

  #machine(row: MachineRow): MachineItem {
    return { ...this.#item(row), phase: shownPhase(row), since: phaseStart(row), preservedUntil: row.preservedUntil };
  }

  #members(owner: string | undefined): Members {
    const all = rowsOfKind(this.#owned.get(owner) ?? [], 'Machine').map((row) => this.#machine(row));
    const isNamed = ({ health, concerns, preservedUntil }: MachineItem): boolean =>
      this.#options.unfold || health !== 'good' || concerns.length > 0 || preservedUntil !== undefined;
    return {
      phases: tally(all),
      machines: all.filter(isNamed).sort(worstFirst),
      folded: tally(all.filter((each) => !isNamed(each))),
    };
  }

  #group(row: SetRow | DeploymentRow, parts: readonly Item[]): Omit<GroupItem, 'phases'> {
    const item = this.#item(row);
    const { desired, ready, revision, className } = row;
    const marks: Mark[] = [];
    if (row.deletingSince !== undefined) marks.push('deleting');
    if (row.kind === 'MachineDeployment' && row.paused) marks.push('paused');
    return { ...item, health: worstOf([item, ...parts]), desired, ready, revision, className, marks };
  }

  #sets(owner: string | undefined): SetItem[] {
    return rowsOfKind(this.#owned.get(owner) ?? [], 'MachineSet').map((row) => {
      const members = this.#members(keyOfRow(row));
      return { ...this.#group(row, members.machines), ...members };
    });
  }

  #deployment(row: DeploymentRow): DeploymentItem {
    const all = this.#sets(keyOfRow(row)).sort((a, b) => Number(b.revision ?? 0) - Number(a.revision ?? 0));
    const sets = all.filter((set) => set.desired > 0 || totalOf(set.phases) > 0 || set.health !== 'good');
    const isRolling = row.current > row.updated || sets.some((set) => set !== all[0] && totalOf(set.phases) > 0);
    // A new machine counts once it is ready, or a surge would look like progress.
    const updated = Math.min(row.updated, all[0]?.ready ?? 0, row.desired);
    return {
      ...this.#group(row, sets),
      phases: sum(sets.map((set) => set.phases)),
      rollout: isRolling && row.desired > 0 ? { updated, total: row.desired } : undefined,
      sets,
    };
  }
}
