/**
 * What admission refuses besides invalid objects. An object that is stored with one of these mistakes is still served,
 * and the value counts as unset: leaving a whole pool unrepaired would be the greater harm.
 */
import { parseDuration } from '../kinds/duration.ts';
import type { Machine, MachineSpec } from '../kinds/machine.ts';
import type { MachineDeployment } from '../kinds/machine-deployment.ts';
import type { KubeObject, Labels } from '../kinds/meta.ts';
import { Annotation, OwnAnnotation } from '../kinds/wire-keys.ts';
import { durationFields } from './equality.ts';
import { hookPrefixes, isHook } from './hook-annotations.ts';
import { maxAgeOf } from './max-age.ts';
import { annotationOf } from './metadata.ts';
import { type Problem, quote } from './validation.ts';

type Problems = Generator<Problem>;

const counts = [
  'progressDeadlineSeconds',
  'revisionHistoryLimit',
  'minReadySeconds',
  'autoPreserveFailedMachineMax',
] as const;
const timeoutAnnotations: readonly string[] = [Annotation.effectiveCreationTimeout, OwnAnnotation.preserveFor];

/** A misspelt hook would hold nothing, and nobody would notice until a machine is gone. */
const hookLike = /(^|\.)hook\.machine\.sapcloud\.io(\/|$)/i;

const negative = (field: string): Problem => ({ field, message: 'must not be negative' });
const isNegative = (text: string | undefined): boolean => (parseDuration(text) ?? 0) < 0;

/** For a Machine, MachineSet or MachineDeployment. */
export function* ignoredValuesOf(object: KubeObject): Problems {
  yield* annotationProblems(object.metadata.annotations, 'metadata.annotations');
  if (object.kind === 'Machine') return yield* negativeLimits((object as Machine).spec, 'spec');
  const { spec } = object as MachineDeployment;
  yield* counts.filter((name) => (spec?.[name] ?? 0) < 0).map((name) => negative(`spec.${name}`));
  yield* negativeLimits(spec?.template?.spec, 'spec.template.spec');
  yield* annotationProblems(spec?.template?.metadata?.annotations, 'spec.template.metadata.annotations');
  if (object.kind === 'MachineDeployment') yield* policyProblems(object as MachineDeployment);
}

function* negativeLimits(spec: MachineSpec | undefined, path: string): Problems {
  yield* durationFields.filter((name) => isNegative(spec?.[name])).map((name) => negative(`${path}.${name}`));
  if ((spec?.maxEvictRetries ?? 0) < 0) yield negative(`${path}.maxEvictRetries`);
}

function* annotationProblems(annotations: Labels | undefined, path: string): Problems {
  for (const [key, value] of Object.entries(annotations ?? {})) {
    const field = `${path}[${quote(key)}]`;
    if (timeoutAnnotations.includes(key) && isNegative(value)) yield negative(field);
    if (hookLike.test(key) && !isHook(key)) {
      yield { field, message: `is no hook; write ${hookPrefixes.preDrain}NAME or ${hookPrefixes.preTerminate}NAME` };
    }
  }
}

export function* policyProblems(deployment: MachineDeployment): Problems {
  const fieldOf = (key: string): string => `metadata.annotations[${quote(key)}]`;
  const age = annotationOf(deployment, OwnAnnotation.maxAge);
  if (age !== undefined && maxAgeOf(deployment) === undefined) {
    yield {
      field: fieldOf(OwnAnnotation.maxAge),
      message: `${quote(age)} is not a duration of at least 1m, such as 720h`,
    };
  }
  const policy = annotationOf(deployment, OwnAnnotation.onFailedRollout);
  if (policy !== undefined && policy !== 'rollback' && policy !== 'halt') {
    yield { field: fieldOf(OwnAnnotation.onFailedRollout), message: `${quote(policy)} is neither rollback nor halt` };
  }
}

/** Shrinking always works, even to a number that is still too high. */
export function excessReplicas(replicas: number, before: number, maxMachines: number): Problem[] {
  if (maxMachines === 0 || replicas <= Math.max(maxMachines, before)) return [];
  const message = `${replicas} is more than the ${maxMachines} Machines that a namespace may have (--max-machines)`;
  return [{ field: 'spec.replicas', message }];
}
