/** What gardenlet asks of an Extension, and whether we can serve its shoot. */
import {
  type Extension,
  extensionType,
  GardenerAnnotation,
  GardenerLabel,
  type OperationType,
} from '../kinds/gardener.ts';
import type { MachineClass } from '../kinds/machine-class.ts';
import type { KubeObject } from '../kinds/meta.ts';
import { annotationOf, isDeleting, labelOf } from './metadata.ts';

export function hasOptedIn(namespace: KubeObject | undefined): boolean {
  return namespace !== undefined && labelOf(namespace, GardenerLabel.optedIn) === 'true';
}

/** Whether gardenlet is waiting for an answer. */
export function isRequested(extension: Extension): boolean {
  return (
    isDeleting(extension) ||
    annotationOf(extension, GardenerAnnotation.operation) !== undefined ||
    extension.status?.observedGeneration !== extension.metadata.generation
  );
}

/** Undefined when there is nothing to do: it is another extension's, not yet restored, or has moved to another seed. */
export function operationOf(extension: Extension): OperationType | undefined {
  const asked = annotationOf(extension, GardenerAnnotation.operation);
  const last = extension.status?.lastOperation;
  if (extension.spec?.type !== extensionType) return undefined;
  if (asked === 'migrate') return 'Migrate';
  if (isDeleting(extension)) return last?.type === 'Migrate' ? 'Migrate' : 'Delete';
  if (asked === 'wait-for-state') return undefined;
  if (asked === 'restore') return 'Restore';
  if (!last) return 'Create';
  if (last.type === 'Migrate') return last.state === 'Succeeded' ? undefined : 'Migrate';
  // gardenlet may not have seen the answer yet, so its type stays until the next request.
  return asked === undefined || last.state !== 'Succeeded' ? last.type : 'Reconcile';
}

/** Says which drivers a shoot needs and we lack, or gives undefined if there is none. */
export function missingDrivers(
  namespace: KubeObject | undefined,
  classes: readonly MachineClass[],
  providers: readonly string[],
): string | undefined {
  const cloud = namespace && labelOf(namespace, GardenerLabel.provider);
  const hasCloud = !cloud || providers.some((name) => name.toLowerCase() === cloud.toLowerCase());
  const missing = [
    ...(hasCloud ? [] : [`the shoot's provider "${cloud}"`]),
    ...classes
      .filter(({ provider }) => !providers.includes(provider ?? ''))
      .map(({ provider, metadata }) => `the provider "${provider ?? ''}" of MachineClass ${metadata.name}`),
  ];
  if (missing.length === 0) return undefined;
  return `Millwright has no driver for ${missing.slice(0, 5).join(', or for ')}. It has drivers for ${providers.join(', ')}.`;
}
