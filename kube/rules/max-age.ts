/** Which of a deployment's machines are too old. */

import { minute, parseDuration } from '../kinds/duration.ts';
import type { Machine } from '../kinds/machine.ts';
import type { MachineDeployment } from '../kinds/machine-deployment.ts';
import type { MachineSet } from '../kinds/machine-set.ts';
import { Annotation, OwnAnnotation } from '../kinds/wire-keys.ts';
import { annotationOf, createdAt } from './metadata.ts';
import { expiryOf } from './preservation.ts';
import { budgetOf, integerAnnotation, sizeOf } from './replication.ts';

export const shortestMaxAge = minute;

/** Undefined if the annotation is absent or invalid. */
export function maxAgeOf(deployment: MachineDeployment): number | undefined {
  const age = parseDuration(annotationOf(deployment, OwnAnnotation.maxAge));
  return age !== undefined && age >= shortestMaxAge ? age : undefined;
}

/** By how much a set has grown to replace old machines. A change of replicas keeps that, or it would take an extra one. */
export function ageSurgeOf(deployment: MachineDeployment, set: MachineSet): number {
  const { replicas, surge } = budgetOf(deployment);
  if (maxAgeOf(deployment) === undefined || replicas === 0 || deployment.spec?.paused) return 0;
  const sizedFor = integerAnnotation(set, Annotation.desiredReplicas) ?? sizeOf(set);
  return Math.max(0, Math.min(surge, sizeOf(set) - sizedFor));
}

/** When the machine is to be replaced. One that is preserved is left until that ends. */
export function agesOutAt(machine: Machine, maxAge: number): number {
  return Math.max(createdAt(machine) + maxAge, expiryOf(machine) ?? 0);
}
