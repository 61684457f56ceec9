/** What a drain needs to know about pods and their disruption budgets. */
import type { Pod, PodDisruptionBudget } from '../../../kube/kinds/core.ts';
import { minute, second } from '../../../kube/kinds/duration.ts';
import type { NamespacedObject } from '../../../kube/kinds/meta.ts';
import { parseTime } from '../../../kube/kinds/time.ts';
import { Annotation } from '../../../kube/kinds/wire-keys.ts';
import { annotationOf, controllerOf, createdAt, isDeleting } from '../../../kube/rules/metadata.ts';
import { selects } from '../../../kube/rules/selector.ts';

/** Requests for pods of one Node that may be under way together. */
export const parallelPods = 32;

export function nameOf({ metadata }: NamespacedObject): string {
  return `${metadata.namespace}/${metadata.name}`;
}

/** Mirror and DaemonSet pods would only come back. */
export function isDrainable(pod: Pod): boolean {
  return annotationOf(pod, Annotation.mirrorPod) === undefined && controllerOf(pod)?.kind !== 'DaemonSet';
}

export const cordonTaint = 'node.kubernetes.io/unschedulable';

/** Whether the pod arrived in spite of the taint that keeps pods off a drained Node, and so would do that for ever. */
export function hasComeBack(pod: Pod, taintKey: string, drainStartedAt: number): boolean {
  const tolerates = pod.spec?.tolerations?.some(
    ({ key, operator, value, effect }) =>
      (!effect || effect === 'NoSchedule') &&
      (operator === 'Exists' ? !key || key === taintKey : key === taintKey && !value),
  );
  return tolerates === true && createdAt(pod) > drainStartedAt;
}

export function graceOf(pod: Pod): number {
  return (pod.spec?.terminationGracePeriodSeconds ?? 0) * second;
}

/** A pod's `deletionTimestamp` is the end of its grace period, not the start. */
export function stoppingSince({ metadata }: Pod): number | undefined {
  if (metadata.deletionTimestamp === undefined) return undefined;
  return Date.parse(metadata.deletionTimestamp) - (metadata.deletionGracePeriodSeconds ?? 0) * second;
}

export function claimsOf(pod: Pod): string[] {
  return [...new Set(pod.spec?.volumes?.flatMap((volume) => volume.persistentVolumeClaim?.claimName ?? []))];
}

export function claimKey(pod: Pod, claim: string): string {
  return `${pod.metadata.namespace}/${claim}`;
}

/** The keys of claims that several of the pods use. Their volumes do not detach when just one pod goes. */
export function sharedClaims(pods: readonly Pod[]): string[] {
  const keys = pods.flatMap((pod) => claimsOf(pod).map((claim) => claimKey(pod, claim)));
  return keys.filter((key, index) => keys.indexOf(key) !== index);
}

/** A pod that is already stopping has taken its turn. */
export function inEvictionOrder(pods: readonly Pod[]): Pod[] {
  const compare = (a: string, b: string): number => Number(a > b) - Number(a < b);
  return pods.toSorted(
    (a, b) =>
      Number(isDeleting(b)) - Number(isDeleting(a)) ||
      (b.spec?.priority ?? 0) - (a.spec?.priority ?? 0) ||
      compare(a.metadata.namespace, b.metadata.namespace) ||
      compare(a.metadata.name, b.metadata.name),
  );
}

/** `budgets` are those of the pod's namespace. */
export function budgetOf(pod: Pod, budgets: readonly PodDisruptionBudget[]): PodDisruptionBudget | undefined {
  return budgets.find((budget) => selects(budget.spec?.selector, pod.metadata.labels));
}

/** It has opened or closed within the last minute, as it does whenever evicted pods start elsewhere. */
export function isInUse({ status }: PodDisruptionBudget, now: number): boolean {
  const changedAt = parseTime(status?.conditions?.find(({ type }) => type === 'DisruptionAllowed')?.lastTransitionTime);
  return changedAt !== undefined && now < changedAt + minute;
}

/** Every pod is healthy and still none may go, so waiting cannot help. */
export function isUnsatisfiable({ metadata, status = {} }: PodDisruptionBudget): boolean {
  const { expectedPods = 0, currentHealthy = 0, disruptionsAllowed = 0, disruptedPods = {} } = status;
  return (
    status.observedGeneration === metadata.generation &&
    expectedPods > 0 &&
    currentHealthy >= expectedPods &&
    Object.keys(disruptedPods).length === 0 &&
    disruptionsAllowed === 0
  );
}
