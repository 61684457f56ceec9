/** The autoscaler's requests to remove particular machines, and a set's record of the machines named to it. */
import type { MachineDeployment } from '../kinds/machine-deployment.ts';
import type { MachineSet } from '../kinds/machine-set.ts';
import { formatTime, parseTime } from '../kinds/time.ts';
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

const causes = ['autoscaler', 'rollout', 'max-age', 'surge'] as const;

/** Why a machine was named to its set, and when. */
export interface RemovalDetail {
  readonly cause: (typeof causes)[number];
  readonly at: number;
}

/** For each applied removal. One without a valid entry is the autoscaler's, from long ago. */
export function removalDetailsOf(set: MachineSet): Map<string, RemovalDetail> {
  const entries = annotationOf(set, OwnAnnotation.removalDetails)?.split(',') ?? [];
  const parts = new Map(entries.map((entry) => entry.split('~')).map(([name, ...rest]) => [name, rest]));
  return new Map(
    appliedRemovalsOf(set).map((name) => {
      const [time, cause] = parts.get(name) ?? [];
      return [name, { cause: causes.find((each) => each === cause) ?? 'autoscaler', at: parseTime(time) ?? 0 }];
    }),
  );
}

export function setRemovals(draft: MachineSet, removals: readonly (readonly [string, RemovalDetail])[]): void {
  const unique = new Map(removals);
  setAppliedRemovals(draft, [...unique.keys()]);
  const entries = [...unique]
    .filter(([, { at }]) => at > 0)
    .map(([name, { at, cause }]) => `${name}~${formatTime(at)}~${cause}`);
  setAnnotation(draft, OwnAnnotation.removalDetails, entries.join(',') || undefined);
}

export function addRemovals(draft: MachineSet, names: readonly string[], detail: RemovalDetail): void {
  setRemovals(draft, [...removalDetailsOf(draft), ...names.map((name) => [name, detail] as const)]);
}

/** The machines that the autoscaler has named, where none of the deployment's sets has been told so. */
export function newlyNamed(deployment: MachineDeployment, sets: readonly MachineSet[]): string[] {
  const details = sets.flatMap((set) => [...removalDetailsOf(set)]);
  const applied = new Set(details.filter(([, { cause }]) => cause === 'autoscaler').map(([name]) => name));
  const named = new Set(removalRequestsOf(deployment).map(({ machine }) => machine));
  return [...named].filter((name) => !applied.has(name));
}
