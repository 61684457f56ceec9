/** Builds the fleet's tree from its rows and their last passes. */
import { describeReason, type Reason } from '../../kube/reasons/table.ts';
import { keyFor, periodicKey, secretTargetId } from '../../kube/rules/key.ts';
import {
  type Concern,
  concernOfPass,
  concernsOf,
  healthOf,
  type LastPass,
  type LastPasses,
  phaseStart,
  phases,
  shownPhase,
  worstFirst,
  worstOf,
} from './concern.ts';
import type { ClusterFacts, FleetFacts } from './facts.ts';
import { olderClassTest } from './older-class.ts';
import { type DeploymentRow, keyOfRow, type MachineRow, type Row, rowsOfKind, type SetRow } from './rows.ts';
import {
  type Cluster,
  type DeploymentItem,
  type GroupItem,
  groupBy,
  type Item,
  type MachineItem,
  type Mark,
  type Members,
  machinesOf,
  type Overview,
  type PhaseCounts,
  type SetItem,
  totalOf,
} from './tree.ts';

interface OverviewOptions {
  /** Name healthy machines too. */
  readonly unfold?: boolean | undefined;
  readonly facts?: FleetFacts | undefined;
}

const periodicKinds = ['Poll', 'Consent', 'ApiHealth', 'OrphanVms', 'Secrets'] as const;

/** Passes that wait for consent say no more than the cluster's state does, and say it later. */
const consentReasons: readonly Reason[] = [
  'namespace-paused',
  'upstream',
  'upstream-lease',
  'stopped',
  'consent-unknown',
];

export function periodicKeysOf(namespace: string): string[] {
  return [
    ...periodicKinds.map((kind) => periodicKey(kind, namespace)),
    periodicKey('Nodes', secretTargetId(namespace)),
  ];
}

export function overviewOf(rows: readonly Row[], passes: LastPasses, options: OverviewOptions = {}): Overview {
  const byNamespace = groupBy(rows.toSorted(byName), ({ namespace }) => namespace);
  // A namespace with no objects is a cluster only if something is to be said about it.
  for (const [namespace, { consent, unlisted, sparedVms }] of options.facts ?? []) {
    const isNews = unlisted || sparedVms?.length || (consent && consent.state !== 'active');
    if (isNews && !byNamespace.has(namespace)) byNamespace.set(namespace, []);
  }
  const clusters = [...byNamespace]
    .map(([namespace, own]) => new ClusterBuilder(namespace, own, passes, options).cluster())
    .sort((a, b) => (a.namespace < b.namespace ? -1 : 1));
  return { phases: sum(clusters.map((each) => each.phases)), clusters };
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
  readonly #namespace: string;
  readonly #facts: ClusterFacts;
  readonly #isHibernated: boolean;
  readonly #hasOlderClass: (machine: MachineRow) => boolean;
  readonly #rows: readonly Row[];
  readonly #passes: LastPasses;
  readonly #options: OverviewOptions;
  readonly #holds = new Map<string, Concern>();
  /** By the owner's key. What has no owner, or one that is gone, is under undefined. */
  readonly #owned: Map<string | undefined, Row[]>;

  constructor(namespace: string, rows: readonly Row[], passes: LastPasses, options: OverviewOptions) {
    this.#namespace = namespace;
    this.#facts = options.facts?.get(namespace) ?? {};
    const { consent, unlisted } = this.#facts;
    this.#isHibernated = consent?.state === 'stopped' && !unlisted && rowsOfKind(rows, 'Machine').length === 0;
    this.#hasOlderClass = olderClassTest(rows, this.#facts.baselines);
    this.#rows = rows;
    this.#passes = passes;
    this.#options = options;
    const present = new Set(rows.map(keyOfRow));
    this.#owned = groupBy(rows, ({ kind, namespace, owner = '' }) => {
      const key = keyFor(kind === 'Machine' ? 'MachineSet' : 'MachineDeployment', namespace, owner);
      return present.has(key) ? key : undefined;
    });
  }

  cluster(): Cluster {
    const namespace = this.#namespace;
    const { consent, stateSince, unlisted, sparedVms = [] } = this.#facts;
    const deployments = rowsOfKind(this.#rows, 'MachineDeployment').map((row) => this.#deployment(row));
    const sets = this.#sets(undefined);
    const unowned = this.#members(undefined);
    const classes = rowsOfKind(this.#rows, 'MachineClass').map((row) => this.#item(row));
    const others = [...classes, ...periodicKeysOf(namespace).map((key) => this.#periodicJob(key))].filter(
      ({ health }) => health !== 'good',
    );
    const budgets = rowsOfKind(this.#rows, 'MachineDisruptionBudget').map((row) => {
      const { allowed, disrupted, turn, waiting, nextWindowAt } = row;
      return { ...this.#item(row), allowed, disrupted, turn, waiting, nextWindowAt };
    });
    const holds = [...this.#holds.values()];
    const parts = [...deployments, ...sets, ...unowned.machines, ...budgets, ...others];
    const silent = [...[...deployments, ...sets].flatMap(machinesOf), ...unowned.machines].flatMap(({ concerns }) =>
      concerns.filter(({ reason }) => describeReason(reason)?.alert === 'MillwrightSharedFailure'),
    );
    const hibernated = this.#isHibernated;
    const isHeld =
      holds.length + silent.length + sparedVms.length > 0 || unlisted || (consent?.state ?? 'active') !== 'active';
    return {
      ...{ namespace, consent, stateSince, unlisted, hibernated },
      sparedVms: hibernated ? [] : sparedVms,
      sharedFailure: silent[0] && { machines: silent.length, message: silent[0].message },
      health: isHeld && !hibernated ? 'bad' : worstOf(parts),
      phases: sum([...deployments, ...sets, unowned].map((each) => each.phases)),
      holds,
      deployments,
      sets,
      unowned,
      budgets,
      others,
    };
  }

  /** A pass that only met what holds the whole cluster says nothing about its own key. */
  #ownPass(key: string): LastPass | undefined {
    const pass = this.#passes.get(key);
    const concern = concernOfPass(pass);
    const isAboutConsent = this.#facts.consent && consentReasons.some((reason) => reason === pass?.reason);
    if (this.#isHibernated || isAboutConsent) return undefined;
    if (!concern || !describeReason(concern.reason)?.clusterWide) return pass;
    this.#holds.set(concern.reason, concern);
    return undefined;
  }

  #item(row: Row): Item {
    const key = keyOfRow(row);
    if (this.#isHibernated) return { key, name: row.name, health: 'good', concerns: [] };
    const concerns = concernsOf(row, this.#ownPass(key));
    return { key, name: row.name, health: healthOf(row, concerns), concerns };
  }

  /** A periodic job always waits for its next turn, so only a failure is news. */
  #periodicJob(key: string): Item {
    const concern = concernOfPass(this.#ownPass(key));
    const concerns = concern?.failing ? [concern] : [];
    return { key, name: key.slice(0, key.indexOf('/')), health: concerns.length > 0 ? 'bad' : 'good', concerns };
  }

  #machine(row: MachineRow): MachineItem {
    return {
      ...this.#item(row),
      phase: shownPhase(row),
      since: phaseStart(row),
      preservedUntil: row.preservedUntil,
      hasOlderClass: this.#hasOlderClass(row),
    };
  }

  #members(owner: string | undefined): Members {
    const all = rowsOfKind(this.#owned.get(owner) ?? [], 'Machine').map((row) => this.#machine(row));
    const isNamed = ({ health, concerns, preservedUntil, hasOlderClass }: MachineItem): boolean =>
      this.#options.unfold || health !== 'good' || concerns.length > 0 || preservedUntil !== undefined || hasOlderClass;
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
