/** Why one object is as it is, and what happens to it next. */
import { formatTime } from '../../kube/kinds/time.ts';
import { keyFor } from '../../kube/rules/key.ts';
import type { HistoryItem } from '../../queue/ports.ts';
import {
  type Concern,
  concernsOf,
  type Health,
  healthOf,
  type LastPass,
  type LastPasses,
  phaseStart,
  shownPhase,
  worstFirst,
  worstOf,
} from './concern.ts';
import { causeOfDeletion, condensed } from './history.ts';
import { type PoolState, pausesOver } from './notices.ts';
import { type Cluster, type Item, overviewOf } from './overview.ts';
import { keyOfRow, type Row, type RowKind, rowsOfKind } from './rows.ts';
import { counted, type Excerpt, excerpt, figure, relative, span } from './wording.ts';

export interface ObjectReference {
  readonly kind: RowKind;
  readonly namespace: string;
  readonly name: string;
}

export interface Facts {
  /** At least the object unless it is gone, its class, and what it owns. */
  readonly rows: readonly Row[];
  readonly passes: LastPasses;
  /** Oldest first. */
  readonly history: readonly HistoryItem[];
  /** Undefined when Redis cannot be asked. */
  readonly pool: PoolState | undefined;
  readonly now: number;
}

export interface Line {
  readonly label: string;
  readonly text: string;
  /** The object that the text names. */
  readonly key?: string;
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
  readonly history: Facts['history'];
}

const namedMembers = 10;

export function explain(object: ObjectReference, known: Facts): Explanation {
  const { kind, namespace, name } = object;
  const { passes, history, now } = known;
  const key = keyFor(kind, namespace, name);
  const rows = known.rows.filter((each) => each.namespace === namespace);
  const row = rows.find((each) => keyOfRow(each) === key);
  const [cluster] = overviewOf(rows, passes).clusters;
  const common = { key, kind, namespace, name, history: condensed(history) };
  if (!row || !cluster) {
    const answers = [...lines('Why', causeOfDeletion(history)), ...lines('Last seen', moment(history.at(-1)?.at, now))];
    const nothing = { concerns: [], facts: [], members: excerpt([], 0) };
    return { ...common, exists: false, health: 'good', state: 'Gone', answers, ...nothing };
  }

  const pass = passes.get(key);
  const found = [...concernsOf(row, pass), ...missingClass(row, rows), ...cluster.holds];
  const concerns = found.filter(({ reason }, index) => found.findIndex((each) => each.reason === reason) === index);
  const members = membersOf(key, cluster);
  const health = worstOf([{ health: healthOf(row, concerns) }, ...members]);
  const causes = concerns.length > 0 ? concerns.map(({ message }) => message) : [plainCause(row, health, members)];
  return {
    ...common,
    exists: true,
    health,
    state: stateOf(row, now),
    concerns,
    answers: [
      ...causes.map((text) => ({ label: 'Why', text })),
      ...lines('Next', nextStep(row, pass, known)),
      ...lines('Deadline', moment(pass?.deadline, now)),
      ...lines('Preserved', preservation(row, now)),
      ...concerns.flatMap(({ reason }) => lines('Try', advice.get(reason)?.(row))),
    ],
    facts: factsOf(row, now),
    members: excerpt(members, namedMembers),
  };
}

function lines(label: string, text: string | undefined, key?: string): Line[] {
  return text ? [{ label, text, key }] : [];
}

function moment(at: number | undefined, now: number): string | undefined {
  return at === undefined ? undefined : `${relative(at, now)} (${formatTime(at)})`;
}

function classNameOf(row: Row): string | undefined {
  if (row.kind === 'MachineClass') return undefined;
  return row.kind === 'Machine' ? row.class?.name : row.className;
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
  const ready = `${figure(row.ready)}/${figure(row.desired)} ready`;
  const outdated = row.kind === 'MachineDeployment' ? row.current - row.updated : 0;
  return outdated > 0 ? `${ready}, ${counted(outdated, 'machine')} still to roll` : ready;
}

function nextStep(row: Row, pass: LastPass | undefined, { pool, now }: Facts): string | undefined {
  if (!pool) return undefined;
  if (pausesOver(pool, row.namespace).length > 0) return 'Nothing, until the pause is lifted.';
  const unstaffed = pool.workers.length === 0 ? ' No worker is alive at the moment.' : '';
  if (!pass) return `Its first pass, at the next poll at the latest.${unstaffed}`;
  if (row.kind === 'Machine' && shownPhase(row) === 'Failed' && pass.state === 'settled') {
    const fate = row.owner ? 'Its set replaces it' : 'It stays as it is until somebody deletes it';
    return `${fate}${row.preservedUntil === undefined ? '' : ', unless it recovers while it is preserved'}.${unstaffed}`;
  }
  const when = pass.dueAt > now ? relative(pass.dueAt, now) : 'now';
  if (pass.state === 'failed')
    return `Another attempt ${when}, after ${counted(pass.failures, 'failure')}.${unstaffed}`;
  const sooner = pass.dueAt > now ? ', or as soon as something changes' : '';
  return `${pass.state === 'settled' ? 'A routine pass' : 'Another pass'} ${when}${sooner}.${unstaffed}`;
}

function preservation(row: Row, now: number): string | undefined {
  if (row.kind !== 'Machine' || row.preservedUntil === undefined) return undefined;
  return `${row.preservedUntil > now ? 'Ends' : 'Ended'} ${moment(row.preservedUntil, now)}`;
}

/** By reason, where the message does not already say what to do. Kubernetes' names are safe in a command. */
const advice = new Map<string, (row: Row) => string>([
  ['missing-class', ({ namespace }) => `See which classes exist: kubectl get machineclasses -n ${namespace}`],
  [
    'drain-blocked',
    ({ namespace, name, deletingSince }) =>
      deletingSince === undefined
        ? 'Give the pod room elsewhere, or loosen its budget.'
        : `Give the pod room elsewhere, or loosen its budget. To delete it regardless: kubectl label machine ${name} -n ${namespace} force-deletion=True`,
  ],
  ['meltdown-gate', ({ namespace }) => `See what holds up the machine ahead: millwright status -n ${namespace}`],
  ['retry', (row) => `Once the cause is mended, skip the wait: millwright queue wake ${keyOfRow(row)}`],
]);

function factsOf(row: Row, now: number): Line[] {
  const { namespace, owner } = row;
  const ownerKind = row.kind === 'Machine' ? 'MachineSet' : 'MachineDeployment';
  const className = classNameOf(row);
  return [
    ...(owner ? lines('Owner', `${ownerKind} ${owner}`, keyFor(ownerKind, namespace, owner)) : []),
    ...(className ? lines('Class', className, keyFor('MachineClass', namespace, className)) : []),
    ...(row.kind === 'Machine' ? [...lines('Node', row.node), ...lines('VM', row.providerID)] : []),
    ...('revision' in row ? lines('Revision', row.revision) : []),
    ...('strategy' in row ? lines('Strategy', row.strategy) : []),
    ...('provider' in row ? lines('Provider', row.provider) : []),
    ...lines('Created', moment(row.createdAt, now)),
  ];
}
