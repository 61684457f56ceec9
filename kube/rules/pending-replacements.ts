/**
 * A pending replacement is the slot of a failed machine that has been deleted. A late request of the autoscaler can
 * remove that slot instead of a healthy machine. It is kept on the set, so it outlasts workers and Redis.
 */
import type { MachineSet } from '../kinds/machine-set.ts';
import { formatTime, parseTime } from '../kinds/time.ts';
import { OwnAnnotation } from '../kinds/wire-keys.ts';
import { annotationOf, setAnnotation } from './metadata.ts';

export interface PendingReplacement {
  readonly machine: string;
  readonly holdUntil: number;
  readonly priority: number;
}

export function pendingReplacementsOf(set: MachineSet): PendingReplacement[] {
  const found = new Map<string, PendingReplacement>();
  for (const entry of annotationOf(set, OwnAnnotation.pendingReplacements)?.split(',') ?? []) {
    const [machine, time, priority = ''] = entry.split('~');
    const holdUntil = parseTime(time);
    if (!machine || holdUntil === undefined || !/^-?\d{1,15}$/.test(priority)) continue;
    found.set(machine, { machine, holdUntil, priority: Number(priority) });
  }
  return [...found.values()];
}

export function setPendingReplacements(draft: MachineSet, pending: readonly PendingReplacement[]): void {
  const entries = pending.map((each) => `${each.machine}~${formatTime(each.holdUntil)}~${each.priority}`);
  setAnnotation(draft, OwnAnnotation.pendingReplacements, entries.join(',') || undefined);
}
