/** Reading and editing labels, annotations, finalizers and owners. Editors change their argument, for use in `modify`. */
import type { Draft, KubeObject, OwnerReference } from '../kinds/meta.ts';

export function isDeleting({ metadata }: KubeObject): boolean {
  return metadata.deletionTimestamp !== undefined;
}

export function createdAt({ metadata }: KubeObject): number {
  return Date.parse(metadata.creationTimestamp);
}

export function labelOf({ metadata }: Draft<KubeObject>, key: string): string | undefined {
  return metadata.labels?.[key];
}

export function annotationOf({ metadata }: Draft<KubeObject>, key: string): string | undefined {
  return metadata.annotations?.[key];
}

/** An undefined value removes the label. */
export function setLabel(object: KubeObject, key: string, value: string | undefined): void {
  setEntry(object, 'labels', key, value);
}

/** An undefined value removes the annotation. */
export function setAnnotation(object: KubeObject, key: string, value: string | undefined): void {
  setEntry(object, 'annotations', key, value);
}

function setEntry({ metadata }: KubeObject, map: 'labels' | 'annotations', key: string, value?: string): void {
  if (value === undefined) delete metadata[map]?.[key];
  else metadata[map] = { ...metadata[map], [key]: value };
}

export function hasFinalizer({ metadata }: KubeObject, finalizer: string): boolean {
  return metadata.finalizers?.includes(finalizer) ?? false;
}

/** Does nothing to an object that is being deleted, where the API server would refuse it. */
export function addFinalizer(object: KubeObject, finalizer: string): void {
  if (hasFinalizer(object, finalizer) || isDeleting(object)) return;
  object.metadata.finalizers = [...(object.metadata.finalizers ?? []), finalizer];
}

export function removeFinalizer({ metadata }: KubeObject, finalizer: string): void {
  metadata.finalizers &&= metadata.finalizers.filter((each) => each !== finalizer);
}

export function controllerOf({ metadata }: KubeObject): OwnerReference | undefined {
  return metadata.ownerReferences?.find((owner) => owner.controller);
}

export function isControlledBy(object: KubeObject, owner: KubeObject): boolean {
  return controllerOf(object)?.uid === owner.metadata.uid;
}

export function controllerReference({ apiVersion, kind, metadata }: KubeObject): OwnerReference {
  return { apiVersion, kind, name: metadata.name, uid: metadata.uid, controller: true, blockOwnerDeletion: true };
}
