/** Which changes of a template need new machines, and which reach the existing ones. */

import fnv1a from '@sindresorhus/fnv1a';
import { hour } from '../kinds/duration.ts';
import type { MachineSpec, MachineTemplate } from '../kinds/machine.ts';
import type { MachineDeployment } from '../kinds/machine-deployment.ts';
import type { MachineSet } from '../kinds/machine-set.ts';
import { Label } from '../kinds/wire-keys.ts';
import { canonicalText, durationFields, sameMeaning } from './equality.ts';
import { withoutHooks } from './hook-annotations.ts';
import { createdAt, labelOf } from './metadata.ts';

type Field = keyof MachineSpec;

/** With `class.kind`, the fields that are changed on a live machine. */
export const liveFields: readonly Field[] = [
  'nodeTemplate',
  ...durationFields,
  'maxEvictRetries',
  'nodeConditions',
  'disableHealthTimeout',
];

export function staleFields(spec: MachineSpec | undefined, wanted: MachineSpec, fields = liveFields): Field[] {
  // Wrapped, since what counts as equal depends on the field's name.
  const differs = (field: Field): boolean => !sameMeaning({ [field]: spec?.[field] }, { [field]: wanted[field] });
  return fields.filter((field) => spec?.[field] !== wanted[field] && differs(field));
}

/** Each field is overwritten whole, so removals carry over. One that is only spelt differently is left alone. */
export function updateLiveFields(spec: MachineSpec | undefined, wanted: MachineSpec, fields = liveFields): MachineSpec {
  const changes = staleFields(spec, wanted, fields).map((field) => [field, wanted[field]]);
  return { ...spec, ...Object.fromEntries(changes), class: { ...spec?.class, kind: wanted.class?.kind } };
}

/** The schema keeps any key in a template's metadata, but Go clients keep only these, labels and annotations. */
const standardMetadata = new Set([
  ...['name', 'generateName', 'namespace', 'selfLink', 'uid', 'resourceVersion', 'generation', 'creationTimestamp'],
  ...['deletionTimestamp', 'deletionGracePeriodSeconds', 'ownerReferences', 'finalizers'],
  'managedFields',
]);

/** All that makes one revision differ from another. */
function identityOf({ metadata, spec }: MachineTemplate = {}): object {
  const labels = Object.entries(metadata?.labels ?? {}).filter(([key, value]) => value && key !== Label.templateHash);
  const others = Object.entries(metadata ?? {}).filter(([key]) => standardMetadata.has(key));
  const annotations = withoutHooks(metadata?.annotations);
  return {
    metadata: { ...Object.fromEntries(others), labels: Object.fromEntries(labels), annotations },
    spec: { class: { name: spec?.class?.name, apiGroup: spec?.class?.apiGroup }, providerID: spec?.providerID },
  };
}

/** Sets are matched by this and never by their hash, which upstream works out in a way of its own. */
export function sameRevision(a: MachineTemplate | undefined, b: MachineTemplate | undefined): boolean {
  // Most revisions differ in their class, and a pass compares them many times.
  const sameClass = (a?.spec?.class?.name || '') === (b?.spec?.class?.name || '');
  return sameClass && sameMeaning(identityOf(a), identityOf(b));
}

/** How long after a deployment its sets may arrive from the same backup. */
const restoreSpan = hour;

/**
 * The set that has the deployment's template; of several, the oldest. But a deployment that is restored before its sets
 * makes one of its own, and that one must give way to the set whose machines run the workload.
 */
export function newSetAmong(deployment: MachineDeployment, oldestFirst: readonly MachineSet[]): MachineSet | undefined {
  const template = deployment.spec?.template;
  const matching = oldestFirst.filter((set) => sameRevision(set.spec?.template, template));
  const [oldest, another] = matching;
  if (!oldest || !another || createdAt(oldest) < createdAt(deployment)) return oldest;
  const isOurs = (set: MachineSet): boolean => labelOf(set, Label.templateHash) === templateHash(template);
  return matching.find((set) => !isOurs(set) && createdAt(set) < createdAt(deployment) + restoreSpan) ?? oldest;
}

export function templateHash(template: MachineTemplate | undefined, collisionCount?: number): string {
  return String(fnv1a(canonicalText(identityOf(template)) + (collisionCount ?? ''), { size: 32 }));
}

export function setNameFor(deploymentName: string, hash: string): string {
  const suffix = [...hash.slice(0, 5)].map((digit) => '456789bcdf'[Number(digit)]).join('');
  return `${deploymentName}-${suffix}`;
}
