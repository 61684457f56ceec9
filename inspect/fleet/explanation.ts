/** Why one object is as it is, and what happens to it next. */
import type { Consent } from '../../kube/rules/consent.ts';
import { keyFor } from '../../kube/rules/key.ts';
import type { HistoryItem } from '../../queue/ports.ts';
import { budgetText } from './budgets.ts';
import {
  type Concern,
  concernsOf,
  type Health,
  healthOf,
  type LastPasses,
  phaseStart,
  shownPhase,
  worstFirst,
  worstOf,
} from './concern.ts';
import type { FleetFacts, PoolState } from './facts.ts';
import { causeOfDeletion, condensed } from './history.ts';
import { classNameOf, disruptionFacts, factsOf, type Line, lines, moment } from './lines.ts';
import { adviceFor, nextStep } from './next-step.ts';
import { olderClassText } from './older-class.ts';
import { overviewOf } from './overview.ts';
import { keyOfRow, type Row, type RowKind, rowsOfKind } from './rows.ts';
import { type Cluster, type Item, itemsOf, type MachineItem, machinesOf } from './tree.ts';
import { counted, type Excerpt, excerpt, figure, span, stateText } from './wording.ts';

export interface ObjectReference {
  readonly kind: RowKind;
  readonly namespace: string;
  readonly name: string;
}

export interface Known {
  /** At least the object unless it is gone, its class, and what it owns. */
  readonly rows: readonly Row[];
  readonly passes: LastPasses;
  readonly facts?: FleetFacts | undefined;
  /** Oldest first. */
  readonly history: readonly HistoryItem[];
  /** Undefined when Redis cannot be asked. */
  readonly pool: PoolState | undefined;
  readonly now: number;
}

export interface Explanation extends ObjectReference {
  readonly key: string;
  readonly exists: boolean;
  readonly health: Health;
  readonly state: string;
  readonly concerns: readonly Concern[];
  readonly answers: readonly Line[];
  readonly facts: readonly Line[];
  /** What it owns that is not well yet. */
  readonly members: Excerpt<Item>;
  /** The machines, of itself and all that it owns or describes, whose class has been edited since they were made. */
  readonly olderClass: Excerpt<Item>;
  readonly consent?: Consent | undefined;
  readonly history: Known['history'];
}

/** Lists are cut off after `limit` items. */
export function explain({ kind, namespace, name }: ObjectReference, known: Known, limit = 10): Explanation {
  const { passes, facts, history, pool, now } = known;
  const key = keyFor(kind, namespace, name);
  const rows = known.rows.filter((each) => each.namespace === namespace);
  const row = rows.find((each) => keyOfRow(each) === key);
  const cluster = overviewOf(rows, passes, { facts }).clusters.find((each) => each.namespace === namespace);
  const common = { key, kind, namespace, name, history: condensed(history) };
  if (!row || !cluster) {
    const answers = [...lines('Why', causeOfDeletion(history)), ...lines('Last seen', moment(history.at(-1)?.at, now))];
    const nothing = { concerns: [], facts: [], members: excerpt([], 0), olderClass: excerpt([], 0) };
    return { ...common, exists: false, health: 'good', state: 'Gone', answers, ...nothing };
  }

  const { consent, hibernated } = cluster;
  const isHeld = consent !== undefined && consent.state !== 'active';
  const pass = passes.get(key);
  const own = itemsOf(cluster).find((item) => item.key === key)?.concerns ?? concernsOf(row, undefined);
  const found = [...own, ...missingClass(row, rows), ...cluster.holds];
  const concerns = found.filter(({ reason }, index) => found.findIndex((each) => each.reason === reason) === index);
  const members = membersOf(key, cluster);
  const older = olderMachines(row, rows, cluster);
  const health = isHeld && !hibernated ? 'bad' : worstOf([{ health: healthOf(row, concerns) }, ...members]);
  const causes = [...(isHeld ? [consent.message] : []), ...concerns.map(({ message }) => message)];
  return {
    ...common,
    ...{ exists: true, health, state: stateOf(row, now), consent, concerns },
    answers: [
      ...(causes.length > 0 ? causes : [plainCause(row, health, members)]).flatMap((text) => lines('Why', text)),
      ...lines('Next', nextStep(row, { pass, pool, consent, now })),
      ...lines('Deadline', isHeld ? undefined : moment(pass?.deadline, now)),
      ...lines('Preserved', preservation(row, now)),
      ...concerns.flatMap((concern) => lines('Try', adviceFor(concern, row))),
      ...lines('Outdated', olderClassAdvice(older, cluster)),
    ],
    facts: [
      ...lines('Cluster', consent && stateText(consent, hibernated)),
      ...factsOf(row, now),
      ...disruptionFacts(row, rows, now),
      ...lines('Last pass', moment(pass?.passedAt, now)),
    ],
    members: excerpt(members, limit),
    olderClass: excerpt(row.kind === 'Machine' ? [] : older, limit),
  };
}

function olderMachines(row: Row, rows: readonly Row[], cluster: Cluster): MachineItem[] {
  const key = keyOfRow(row);
  const ofClass = rowsOfKind(rows, 'Machine').filter(
    (each) => row.kind === 'MachineClass' && each.class?.name === row.name,
  );
  const items = itemsOf(cluster);
  const owned = items.flatMap((item) => (item.key === key && 'desired' in item ? machinesOf(item) : []));
  const keys = new Set([key, ...ofClass.map(keyOfRow), ...owned.map((machine) => machine.key)]);
  return items.filter((item): item is MachineItem => 'phase' in item && item.hasOlderClass && keys.has(item.key));
}

function olderClassAdvice(older: readonly MachineItem[], { namespace, deployments }: Cluster): string | undefined {
  const machines = new Set(older);
  const owners = deployments.filter((each) => machinesOf(each).some((machine) => machines.has(machine)));
  return older.length > 0 ? olderClassText(older.length, namespace, owners) : undefined;
}

/** Seen from the objects alone, so that it is said without Redis too, and of a set that has no machine yet. */
function missingClass(row: Row, rows: readonly Row[]): Concern[] {
  const name = classNameOf(row);
  if (!name || rowsOfKind(rows, 'MachineClass').some((each) => each.name === name)) return [];
  const message = `MachineClass "${name}" does not exist. Work goes on once it does.`;
  return [{ reason: 'missing-class', message, failing: true }];
}

function membersOf(key: string, cluster: Cluster): Item[] {
  const deployment = cluster.deployments.find((each) => each.key === key);
  const allSets = [...cluster.sets, ...cluster.deployments.flatMap(({ sets }) => sets)];
  const sets = deployment?.sets ?? allSets.filter((each) => each.key === key);
  return [
    ...(deployment ? sets.filter(({ concerns }) => concerns.length > 0) : []),
    ...sets.flatMap(({ machines }) => machines).filter(({ health }) => health !== 'good'),
  ].sort(worstFirst);
}

function plainCause(row: Row, health: Health, members: readonly Item[]): string {
  if (row.kind === 'MachineDeployment' && row.paused) return 'spec.paused holds its rollouts; scaling still works.';
  if (members.length > 0) return 'It waits for what is listed below.';
  return health === 'good' ? 'It waits for nothing.' : 'No cause is on record yet.';
}

function stateOf(row: Row, now: number): string {
  if (row.kind === 'Machine') return `${shownPhase(row)} for ${span(now - phaseStart(row))}`;
  if (row.deletingSince !== undefined) return `Being deleted for ${span(now - row.deletingSince)}`;
  if (row.kind === 'MachineClass') return 'Present';
  if (row.kind === 'MachineDisruptionBudget') return budgetText(row);
  const ready = `${figure(row.ready)}/${figure(row.desired)} ready`;
  const outdated = row.kind === 'MachineDeployment' ? row.current - row.updated : 0;
  return outdated > 0 ? `${ready}, ${counted(outdated, 'machine')} still to roll` : ready;
}

function preservation(row: Row, now: number): string | undefined {
  if (row.kind !== 'Machine' || row.preservedUntil === undefined) return undefined;
  return `${row.preservedUntil > now ? 'Ends' : 'Ended'} ${moment(row.preservedUntil, now)}`;
}
