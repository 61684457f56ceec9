/** What a Machine says about itself. */
import { parseDuration } from '../kinds/duration.ts';
import type { Machine, Phase } from '../kinds/machine.ts';
import type { Draft } from '../kinds/meta.ts';
import { parseTime } from '../kinds/time.ts';
import { Label, OwnAnnotation } from '../kinds/wire-keys.ts';
import { hasAdopted, hasOwnAttempt } from './create-attempt.ts';
import { annotationOf, createdAt, labelOf, setAnnotation, setLabel } from './metadata.ts';
import { isLabelValue } from './selector.ts';

/** In a scale-down, machines of lower priority go first. */
export const defaultPriority = 3;

/** Undefined until the first attempt at creation has ended. */
export function phaseOf(machine: Machine): Phase | undefined {
  return machine.status?.currentStatus?.phase || undefined;
}

export function phaseSince(machine: Machine): number {
  return parseTime(machine.status?.currentStatus?.lastUpdateTime) ?? createdAt(machine);
}

export function nodeNameOf(machine: Draft<Machine>): string | undefined {
  return labelOf(machine, Label.node) || annotationOf(machine, OwnAnnotation.nodeName) || undefined;
}

/** A name that is too long for a label goes into an annotation. */
export function setNodeName(machine: Machine, name: string): void {
  setLabel(machine, Label.node, isLabelValue(name) ? name : undefined);
  setAnnotation(machine, OwnAnnotation.nodeName, isLabelValue(name) ? undefined : name);
}

/** Selects the Machines that may name this Node. `nodeNameOf` tells which of them do. */
export function nodeSelector(nodeName: string): string {
  return isLabelValue(nodeName) ? `${Label.node}=${nodeName}` : `!${Label.node}`;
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

/** Whether it came with a VM that it did not create, as after a migration or from a backup. */
export function isRestored(machine: Machine): boolean {
  if (annotationOf(machine, OwnAnnotation.restored) === machine.metadata.uid) return true;
  return !phaseOf(machine) && Boolean(machine.spec?.providerID) && !hasOwnAttempt(machine) && !hasAdopted(machine);
}

/** Whether it has ever been `Running`, here or before it was restored. */
export function hadJoined(machine: Machine): boolean {
  const phase = phaseOf(machine);
  if (isRestored(machine)) return true;
  // `Terminating` has replaced the phase and the operation, but not the conditions that were copied from the Node.
  if (phase === 'Terminating') return Boolean(machine.status?.conditions?.length);
  return phase !== 'Available' && !hasYetToJoin(machine);
}

/** The values are those that Go's `strconv.ParseBool` takes for true. */
export function isForceDeleted(machine: Machine): boolean {
  const isLabelled = ['True', 'true', 'TRUE', 't', 'T', '1'].includes(labelOf(machine, Label.forceDeletion) ?? '');
  return isLabelled && machine.metadata.deletionTimestamp !== undefined;
}

/** A negative timeout would have run out before it began, so it counts as unset. */
export function parseTimeout(text: string | undefined): number | undefined {
  const ms = parseDuration(text);
  return ms !== undefined && ms >= 0 ? ms : undefined;
}
