/** Which of a deployment's machines are too old. */
import { minute, parseDuration } from '../kinds/duration.ts';
import type { Machine } from '../kinds/machine.ts';
import type { MachineDeployment } from '../kinds/machine-deployment.ts';
import { OwnAnnotation } from '../kinds/wire-keys.ts';
import { annotationOf, createdAt } from './metadata.ts';
import { expiryOf } from './preservation.ts';

export const shortestMaxAge = minute;

/** Undefined if the annotation is absent or invalid. */
export function maxAgeOf(deployment: MachineDeployment): number | undefined {
  const age = parseDuration(annotationOf(deployment, OwnAnnotation.maxAge));
  return age !== undefined && age >= shortestMaxAge ? age : undefined;
}

/** When the machine is to be replaced. One that is preserved is left until that ends. */
export function agesOutAt(machine: Machine, maxAge: number): number {
  return Math.max(createdAt(machine) + maxAge, expiryOf(machine) ?? 0);
}
