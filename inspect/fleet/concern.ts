/** What, if anything, is the matter with one object. */
import { describeReason, type Reason } from '../../kube/reasons/table.ts';
import type { DeploymentRow, MachineRow, Row, SetRow } from './rows.ts';

/** What the queue remembers of an object's last pass. */
export interface LastPass {
  readonly state: 'settled' | 'waiting' | 'failed';
  readonly reason?: string | undefined;
  readonly message?: string | undefined;
  readonly deadline?: number | undefined;
  readonly passedAt?: number | undefined;
  readonly dueAt: number;
  readonly failures: number;
}

/** By key. Empty when Redis cannot be asked. */
export type LastPasses = ReadonlyMap<string, LastPass>;

export interface Concern {
  readonly reason: string;
  readonly message: string;
  /** Something went wrong, as opposed to taking its time. */
  readonly failing: boolean;
  readonly deadline?: number | undefined;
  readonly nextPassAt?: number | undefined;
}

export type Health = 'good' | 'busy' | 'bad';

/** Every phase that is shown, in the order in which it is listed. `Creating` stands for a machine that has none yet. */
const phaseHealth = new Map<string, Health>([
  ['Running', 'good'],
  ['Available', 'good'],
  ['Creating', 'busy'],
  ['Pending', 'busy'],
  ['InPlaceUpdating', 'busy'],
  ['InPlaceUpdateSuccessful', 'busy'],
  ['Terminating', 'busy'],
  ['Unknown', 'bad'],
  ['CrashLoopBackOff', 'bad'],
  ['InPlaceUpdateFailed', 'bad'],
  ['Failed', 'bad'],
]);

export const phases: readonly string[] = [...phaseHealth.keys()];

export function healthOfPhase(phase: string): Health {
  return phaseHealth.get(phase) ?? 'bad';
}

export function shownPhase({ phase, deletingSince }: MachineRow): string {
  return deletingSince === undefined ? (phase ?? 'Creating') : 'Terminating';
}

export function phaseStart({ deletingSince, phaseSince, createdAt }: MachineRow): number {
  return deletingSince ?? phaseSince ?? createdAt;
}

const severity: readonly Health[] = ['good', 'busy', 'bad'];

export function worstOf(items: readonly { health: Health }[]): Health {
  return severity.findLast((health) => items.some((item) => item.health === health)) ?? 'good';
}

export function worstFirst(a: { health: Health }, b: { health: Health }): number {
  return severity.indexOf(b.health) - severity.indexOf(a.health);
}

export function healthOf(row: Row, concerns: readonly Concern[]): Health {
  if (concerns.some(({ failing }) => failing)) return 'bad';
  if (row.kind === 'Machine') return healthOfPhase(shownPhase(row));
  if (row.deletingSince !== undefined) return 'busy';
  if (!('desired' in row)) return 'good';
  const isUpdated = row.kind === 'MachineSet' || row.updated === row.desired;
  return isUpdated && row.ready === row.desired && row.current === row.desired ? 'good' : 'busy';
}

export function concernOfPass(pass: LastPass | undefined): Concern | undefined {
  const severity = describeReason(pass?.reason)?.severity;
  // What is routine is over within a moment, or never ends, and would only make a display flicker.
  if (!pass || pass.state === 'settled' || severity === 'routine') return undefined;
  const { reason = pass.state, message = '', deadline, dueAt } = pass;
  return { reason, message, failing: pass.state === 'failed' || severity === 'stuck', deadline, nextPassAt: dueAt };
}

/** The last pass knows best. The object's own status stands in for it, and adds what no pass is waiting on. */
export function concernsOf(row: Row, pass: LastPass | undefined): Concern[] {
  const current = concernOfPass(pass);
  if (row.kind === 'Machine') return current ? [current] : operationConcerns(row);
  if (row.kind === 'MachineDisruptionBudget' && row.fault) {
    return [{ reason: 'disruption-blocked' satisfies Reason, message: row.fault, failing: true }];
  }
  const conditions = 'desired' in row ? conditionConcerns(row) : [];
  return current ? [...conditions.filter(({ reason }) => reason !== current.reason), current] : conditions;
}

function operationConcerns(machine: MachineRow): Concern[] {
  const { operation } = machine;
  if (!operation || healthOfPhase(shownPhase(machine)) === 'good') return [];
  return [{ reason: operation.failed ? 'failed' : 'in-progress', message: operation.text, failing: operation.failed }];
}

function conditionConcerns({ conditions }: SetRow | DeploymentRow): Concern[] {
  return conditions.flatMap(({ type, status, reason, message = reason ?? type }) => {
    const failing = (name: Reason): Concern[] => [{ reason: name, message, failing: true }];
    if (type === 'Frozen' && status === 'True') return failing('frozen');
    if (type === 'ReplicaFailure' && status === 'True') return failing('replica-failure');
    if (type !== 'Progressing' || status !== 'False') return [];
    return failing(reason === 'RolloutHalted' ? 'rollout-halted' : 'not-progressing');
  });
}
