/** What an API server does to an object on its way into storage. */
import type { Node } from '../../../kube/kinds/core.ts';
import type { KubeObject } from '../../../kube/kinds/meta.ts';
import type { Resource } from '../../../kube/kinds/resources.ts';
import { isLabelKey, isLabelValue } from '../../../kube/rules/selector.ts';
import { refusal } from './refusal.ts';

export type Stored = KubeObject & { spec?: unknown; status?: unknown };

const kindsWithoutStatus = ['MachineClass', 'Secret', 'Event', 'Lease'];
const largestAnnotations = 256 * 1024;

export const hasStatus = ({ kind }: Resource): boolean => !kindsWithoutStatus.includes(kind);
export const isCustom = ({ apiVersion }: Resource): boolean =>
  /(machine\.sapcloud\.io|gardener\.cloud)\//.test(apiVersion);
export const hasGeneration = (resource: Resource): boolean =>
  isCustom(resource) || resource.kind === 'PodDisruptionBudget' || resource.kind === 'Deployment';

/** Go leaves out empty values wherever it knows the type, which for a custom resource is only the metadata. */
export function dropEmpties(object: Stored): void {
  if (object.kind === 'Namespace') delete object.metadata.namespace;
  dropEmptyFields(object.metadata);
  if (object.kind !== 'Node') return;
  object.spec ??= {};
  object.status ??= {};
  dropEmptyFields(object.spec as object);
  dropEmptyFields(object.status as object);
}

function dropEmptyFields(fields: object): void {
  for (const [name, value] of Object.entries(fields)) {
    const isEmpty = typeof value === 'object' ? Object.keys(value ?? {}).length === 0 : value === false || value === '';
    if (isEmpty) Reflect.deleteProperty(fields, name);
  }
}

export function validate(object: Stored, before: Stored | undefined): void {
  const problem = problemOf(object, before);
  if (problem) throw refusal('Invalid', `${object.kind} "${object.metadata.name}" is invalid: ${problem}`);
}

function problemOf(object: Stored, before: Stored | undefined): string | undefined {
  const { name, labels = {}, annotations = {}, finalizers = [], ownerReferences = [] } = object.metadata;
  if (!/^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$/.test(name ?? '')) return 'metadata.name: not a DNS subdomain';
  if (!Object.entries(labels).every(([key, value]) => isLabelKey(key) && isLabelValue(value))) {
    return 'metadata.labels: Invalid value';
  }
  const size = Object.entries(annotations).reduce((sum, [key, value]) => sum + key.length + value.length, 0);
  if (size > largestAnnotations) return 'metadata.annotations: Too long';
  if (ownerReferences.filter((owner) => owner.controller).length > 1) {
    return 'metadata.ownerReferences: only one reference can be the controller';
  }
  if (before?.metadata.deletionTimestamp && finalizers.some((each) => !before.metadata.finalizers?.includes(each))) {
    return 'metadata.finalizers: no new finalizers can be added if the object is being deleted';
  }
  const taints = object.kind === 'Node' ? ((object as Node).spec?.taints ?? []) : [];
  if (new Set(taints.map(({ key, effect }) => `${key}:${effect}`)).size < taints.length) {
    return 'metadata.taints: taints must be unique by key and effect pair';
  }
  return undefined;
}
