/** What makes an object of the four kinds invalid. Admission and the reconcilers judge by the same rules. */
import { parseDuration } from '../kinds/duration.ts';
import { type IntOrString, resolveIntOrString } from '../kinds/int-or-string.ts';
import type { Machine, MachineSpec } from '../kinds/machine.ts';
import type { MachineDeployment, MachineDeploymentSpec } from '../kinds/machine-deployment.ts';
import type { MachineSet, MachineSetSpec } from '../kinds/machine-set.ts';
import type { KubeObject } from '../kinds/meta.ts';
import { durationFields } from './equality.ts';
import { isEmptySelector, isLabelKey, isLabelValue, selectorProblem, selects } from './selector.ts';

export interface Problem {
  readonly field: string;
  readonly message: string;
}

type Problems = Generator<Problem>;

export function problemsOf(object: KubeObject): Problem[] {
  if (object.kind === 'Machine') return [...machineSpecProblems((object as Machine).spec, 'spec')];
  if (object.kind === 'MachineSet') return [...setProblems((object as MachineSet).spec)];
  if (object.kind === 'MachineDeployment') return [...deploymentProblems((object as MachineDeployment).spec)];
  return [];
}

export function describeProblems(problems: readonly Problem[]): string {
  return problems.map(({ field, message }) => `${field}: ${message}`).join('; ');
}

function* machineSpecProblems(spec: MachineSpec | undefined, path: string): Problems {
  for (const part of ['kind', 'name'] as const) {
    if (!spec?.class?.[part]) yield { field: `${path}.class.${part}`, message: 'is required' };
  }
  for (const name of durationFields) {
    const text = spec?.[name];
    if (text !== undefined && parseDuration(text) === undefined) {
      yield { field: `${path}.${name}`, message: `${quote(text)} is not a duration such as 90s or 1h30m` };
    }
  }
  yield* metadataProblems(spec?.nodeTemplate?.metadata, `${path}.nodeTemplate.metadata`);
}

/** The schema stores a template's metadata unchecked, and what is wrong there would fail every write made from it. */
function* metadataProblems(metadata: { labels?: unknown; annotations?: unknown } | undefined, path: string): Problems {
  for (const map of ['labels', 'annotations'] as const) {
    const entries = metadata?.[map] ?? {};
    if (typeof entries !== 'object' || Array.isArray(entries)) {
      yield { field: `${path}.${map}`, message: 'must be a map of strings' };
      continue;
    }
    for (const [key, value] of Object.entries(entries)) {
      const field = `${path}.${map}[${quote(key)}]`;
      if (!isLabelKey(map === 'labels' ? key : key.toLowerCase())) yield { field, message: 'is not a valid key' };
      else if (typeof (value ?? '') !== 'string') yield { field, message: 'must be a string; put it in quotes' };
      else if (map === 'labels' && !isLabelValue(value ?? '')) yield { field, message: 'is not a valid label value' };
    }
  }
}

function* replicationProblems(spec: MachineSetSpec | undefined): Problems {
  if ((spec?.replicas ?? 0) < 0) yield { field: 'spec.replicas', message: 'must not be negative' };
  yield* machineSpecProblems(spec?.template?.spec, 'spec.template.spec');
  yield* metadataProblems(spec?.template?.metadata, 'spec.template.metadata');
  const finalizers: unknown = spec?.template?.metadata?.finalizers ?? [];
  if (!Array.isArray(finalizers) || !finalizers.every((each) => typeof each === 'string' && isLabelKey(each))) {
    yield { field: 'spec.template.metadata.finalizers', message: 'must be a list of names such as example.com/mine' };
  }
  const fault = selectorFault(spec);
  if (fault) yield { field: 'spec.selector', message: fault };
}

/** Why a selector cannot be trusted to tell whose children are whose. */
export function selectorFault({ selector, template }: MachineSetSpec = {}): string | undefined {
  if (!selector) return 'is required';
  const fits = selects(selector, template?.metadata?.labels);
  return selectorProblem(selector) ?? (fits ? undefined : 'does not match spec.template.metadata.labels');
}

function* setProblems(spec: MachineSetSpec | undefined): Problems {
  yield* replicationProblems(spec);
  if (spec?.selector && isEmptySelector(spec.selector)) {
    yield { field: 'spec.selector', message: 'must not be empty, or it would claim every machine' };
  }
}

function* deploymentProblems(spec: MachineDeploymentSpec | undefined): Problems {
  yield* replicationProblems(spec);
  const { type, rollingUpdate, inPlaceUpdate } = spec?.strategy ?? {};
  const replicas = Math.max(0, spec?.replicas ?? 0);
  if (type === 'RollingUpdate') yield* budgetProblems(rollingUpdate, replicas, 'spec.strategy.rollingUpdate');
  else if (type === 'InPlaceUpdate') {
    yield* budgetProblems(inPlaceUpdate, replicas, 'spec.strategy.inPlaceUpdate');
    if (inPlaceUpdate && !['Auto', 'Manual'].includes(inPlaceUpdate.orchestrationType ?? '')) {
      yield { field: 'spec.strategy.inPlaceUpdate.orchestrationType', message: 'must be Auto or Manual' };
    }
  } else if (type !== 'Recreate') {
    yield { field: 'spec.strategy.type', message: 'must be RollingUpdate, Recreate or InPlaceUpdate' };
  }
}

interface Budget {
  readonly maxSurge?: IntOrString | undefined;
  readonly maxUnavailable?: IntOrString | undefined;
}

function* budgetProblems(budget: Budget | undefined, replicas: number, path: string): Problems {
  if (!budget) return yield { field: path, message: 'is required for this strategy' };
  for (const name of ['maxSurge', 'maxUnavailable'] as const) {
    const value = budget[name];
    const field = `${path}.${name}`;
    if (value === undefined) yield { field, message: 'is required' };
    else if (resolveIntOrString(value, replicas, 'up') === undefined) {
      yield { field, message: `${quote(value)} is not a whole number or a percentage such as "25%", within int32` };
    } else if (Number.parseInt(String(value), 10) < 0) yield { field, message: 'must not be negative' };
  }
}

export function quote(value: IntOrString): string {
  return JSON.stringify(typeof value === 'string' ? value.slice(0, 100) : value);
}
