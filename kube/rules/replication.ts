/** The numbers that sets and deployments are judged by. */
import { resolveIntOrString } from '../kinds/int-or-string.ts';
import type { MachineDeployment } from '../kinds/machine-deployment.ts';
import type { MachineSet } from '../kinds/machine-set.ts';
import type { KubeObject } from '../kinds/meta.ts';
import { annotationOf, createdAt } from './metadata.ts';

export function sizeOf(owner: MachineSet | MachineDeployment): number {
  return owner.spec?.replicas ?? 0;
}

export function isActive(set: MachineSet): boolean {
  return sizeOf(set) > 0;
}

/** Whether the status was worked out from the present spec. */
export function isObserved({ metadata, status }: MachineSet | MachineDeployment): boolean {
  return (status?.observedGeneration ?? 0) >= (metadata.generation ?? 0);
}

export function integerAnnotation(object: KubeObject, key: string): number | undefined {
  const text = annotationOf(object, key) ?? '';
  return /^[+-]?\d{1,15}$/.test(text) ? Number(text) : undefined;
}

/** Creation times are whole seconds and often equal, so the name breaks ties. */
export function oldestFirst(a: KubeObject, b: KubeObject): number {
  return createdAt(a) - createdAt(b) || (a.metadata.name < b.metadata.name ? -1 : 1);
}

export function sum<T>(items: readonly T[], amountOf: (item: T) => number | undefined): number {
  return items.reduce((total, item) => total + (amountOf(item) ?? 0), 0);
}

export interface Budget {
  readonly replicas: number;
  readonly surge: number;
  readonly minAvailable: number;
}

function limitsOf({ spec }: MachineDeployment): { maxSurge?: number | string; maxUnavailable?: number | string } {
  if (spec?.strategy?.type === 'RollingUpdate') return spec.strategy.rollingUpdate ?? {};
  return (spec?.strategy?.type === 'InPlaceUpdate' && spec.strategy.inPlaceUpdate) || {};
}

/** `maxSurge` as a count, whether or not the strategy will use it. */
export function statedSurge(deployment: MachineDeployment): number {
  return Math.max(0, resolveIntOrString(limitsOf(deployment).maxSurge, sizeOf(deployment), 'up') ?? 0);
}

export function isManualInPlace({ spec }: MachineDeployment): boolean {
  return spec?.strategy?.type === 'InPlaceUpdate' && spec.strategy.inPlaceUpdate?.orchestrationType === 'Manual';
}

export function budgetOf(deployment: MachineDeployment): Budget {
  const replicas = sizeOf(deployment);
  if (deployment.spec?.strategy?.type === 'Recreate') return { replicas, surge: 0, minAvailable: replicas };
  const surge = isManualInPlace(deployment) ? 0 : statedSurge(deployment);
  const stated = resolveIntOrString(limitsOf(deployment).maxUnavailable, replicas, 'down') ?? 0;
  // With neither budget a rollout could not take its first step.
  const unavailable = surge === 0 && stated === 0 ? 1 : stated;
  return { replicas, surge, minAvailable: Math.max(0, replicas - unavailable) };
}
