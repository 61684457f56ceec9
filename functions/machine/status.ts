/** Edits of a Machine's status. Those of a living machine do nothing once its deletion has begun. */
import { distance } from 'fastest-levenshtein';
import type { Edit } from '../../kube/client/modify.ts';
import { minute } from '../../kube/kinds/duration.ts';
import type {
  Address,
  LastOperation,
  Machine,
  OperationState,
  OperationType,
  Phase,
} from '../../kube/kinds/machine.ts';
import { formatTime, parseTime } from '../../kube/kinds/time.ts';
import { phaseOf } from '../../kube/rules/machine-state.ts';
import { isDeleting } from '../../kube/rules/metadata.ts';
import type { Vm } from '../../providers/driver.ts';
import { markedStep } from './delete/markers.ts';

export interface Operation {
  readonly type: OperationType;
  readonly state: OperationState;
  readonly description: string;
  readonly errorCode?: string | undefined;
}

const repeatAfter = 30 * minute;
const sameFailureFrom = 0.75;

/** Clouds put request ids and times in their errors, so one failure rarely has the same text twice. */
function repeats(stored: LastOperation, { type, state, errorCode = '', description }: Operation, now: number): boolean {
  const old = stored.description ?? '';
  if (stored.type !== type || stored.state !== state || (stored.errorCode ?? '') !== errorCode) return false;
  if (state !== 'Failed') return old === description;
  if (markedStep(old) !== markedStep(description)) return false;
  if (now - (parseTime(stored.lastUpdateTime) ?? 0) >= repeatAfter) return false;
  return 1 - distance(old, description) / ((old.length + description.length) / 2) > sameFailureFrom;
}

/** Records an operation, in a new phase if one is given. What only repeats the stored status changes nothing. */
export function report(phase: Phase | undefined, operation: Operation, now: number): Edit<Machine> {
  return (machine) => {
    if (isDeleting(machine) && phase !== 'Terminating') return;
    const { currentStatus, lastOperation = {} } = machine.status ?? {};
    const moves = phase !== undefined && phase !== phaseOf(machine);
    if (!moves && repeats(lastOperation, operation, now)) return;

    const lastUpdateTime = formatTime(now);
    machine.status = { ...machine.status, lastOperation: { ...operation, lastUpdateTime } };
    if (!moves) return;
    machine.status.currentStatus = {
      phase,
      lastUpdateTime,
      timeoutActive: phase === 'Pending' || undefined,
      preserveExpiryTime: phase === 'Terminating' ? undefined : currentStatus?.preserveExpiryTime,
    };
  };
}

export function keepLastKnownState(lastKnownState: string | undefined): Edit<Machine> {
  return (machine) => {
    if (lastKnownState) machine.status = { ...machine.status, lastKnownState };
  };
}

export function addAddresses({ addresses = [], nodeName }: Vm): Edit<Machine> {
  const named = nodeName ? [{ type: 'Hostname', address: nodeName }] : [];
  return (machine) => {
    const all: Address[] = [...(machine.status?.addresses ?? []), ...addresses, ...named];
    const unique = new Map(all.map(({ type, address }) => [type + address, { type, address }]));
    const sorted = [...unique].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, each]) => each);
    if (sorted.length > 0) machine.status = { ...machine.status, addresses: sorted };
  };
}
