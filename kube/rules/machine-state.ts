/** What a Machine says about itself. */
import type { Machine, Phase } from '../kinds/machine.ts';
import { parseTime } from '../kinds/time.ts';
import { Label } from '../kinds/wire-keys.ts';
import { createdAt, labelOf } from './metadata.ts';

/** In a scale-down, machines of lower priority go first. */
export const defaultPriority = 3;

/** Undefined until the first attempt at creation has ended. */
export function phaseOf(machine: Machine): Phase | undefined {
  return machine.status?.currentStatus?.phase || undefined;
}

export function phaseSince(machine: Machine): number {
  return parseTime(machine.status?.currentStatus?.lastUpdateTime) ?? createdAt(machine);
}

export function nodeNameOf(machine: Machine): string | undefined {
  return labelOf(machine, Label.node) || undefined;
}

/** A Node's id is spelled by another program than its Machine's, and only the last segments agree. */
export function instanceOf(providerID: string | undefined): string | undefined {
  return providerID?.split('/').at(-1)?.toLowerCase() || undefined;
}

/** Whether the VM has still to be made or initialized. */
export function isBeingCreated(machine: Machine): boolean {
  const phase = phaseOf(machine);
  return phase === undefined || phase === 'CrashLoopBackOff';
}

export function hasYetToJoin(machine: Machine): boolean {
  const { type, state } = machine.status?.lastOperation ?? {};
  const phase = phaseOf(machine);
  if (phase === 'Failed' || phase === 'Unknown') return type === 'Create' && state !== 'Successful';
  return phase === 'Pending' || isBeingCreated(machine);
}
