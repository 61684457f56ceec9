/** The cluster-autoscaler's requests to remove particular machines, and the record that a set has received them. */
import type { MachineDeployment } from '../kinds/machine-deployment.ts';
import type { MachineSet } from '../kinds/machine-set.ts';
import { parseTime } from '../kinds/time.ts';
import { Annotation, OwnAnnotation } from '../kinds/wire-keys.ts';
import { parseKey } from './key.ts';
import { annotationOf, setAnnotation } from './metadata.ts';

export interface RemovalRequest {
  /** As the autoscaler wrote it. It recognises its own entries only in that spelling. */
  readonly text: string;
  readonly machine: string;
  readonly time: number | undefined;
}

/** Leaves out malformed entries, so writing the result back removes them. */
export function removalRequestsOf(deployment: MachineDeployment): RemovalRequest[] {
  return (annotationOf(deployment, Annotation.triggerDeletion) ?? '').split(',').flatMap((text) => {
    const [machine = '', stamp, ...rest] = text.trim().split('~');
    const time = parseTime(stamp);
    const isName = parseKey(`Machine/-/${machine}`) !== undefined;
    return isName && rest.length === 0 && (stamp === undefined || time !== undefined) ? [{ text, machine, time }] : [];
  });
}

export function setRemovalRequests(draft: MachineDeployment, requests: readonly RemovalRequest[]): void {
  setAnnotation(draft, Annotation.triggerDeletion, requests.map(({ text }) => text).join(',') || undefined);
}

export function appliedRemovalsOf(set: MachineSet): string[] {
  return annotationOf(set, OwnAnnotation.appliedRemovals)?.split(',').filter(Boolean) ?? [];
}

export function setAppliedRemovals(draft: MachineSet, names: readonly string[]): void {
  setAnnotation(draft, OwnAnnotation.appliedRemovals, [...new Set(names)].join(',') || undefined);
}

/** The machines that the autoscaler has named and that none of the deployment's sets has been told of. */
export function newlyNamed(deployment: MachineDeployment, sets: readonly MachineSet[]): string[] {
  const applied = new Set(sets.flatMap(appliedRemovalsOf));
  const named = new Set(removalRequestsOf(deployment).map(({ machine }) => machine));
  return [...named].filter((name) => !applied.has(name));
}
