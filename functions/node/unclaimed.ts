/** What is due to a Node that no machine claims. */
import type { Node } from '../../kube/kinds/core.ts';
import { Annotation, Finalizer } from '../../kube/kinds/wire-keys.ts';
import { annotationOf, createdAt, hasFinalizer, isDeleting } from '../../kube/rules/metadata.ts';
import type { Settings } from '../runtime/settings.ts';

/** Says that the sweep has deleted this Node's VM. If the note is lost, the Node stays. */
export function vmDeletedNote({ metadata }: Node): string {
  return `vm-deleted/${metadata.uid}`;
}

export function isMarkedUnmanaged(node: Node): boolean {
  return annotationOf(node, Annotation.notManaged) !== undefined;
}

/** A younger Node may be that of a machine which has not recorded it yet, or is about to be restored. */
export function oldFrom(node: Node, settings: Settings): number {
  return createdAt(node) + settings.machineCreationTimeout;
}

export function holdsFinalizerInVain(node: Node, now: number, settings: Settings): boolean {
  const isOver = isDeleting(node) || isMarkedUnmanaged(node) || now >= oldFrom(node, settings);
  return hasFinalizer(node, Finalizer.node) && isOver;
}

export function needsPass(node: Node, now: number, settings: Settings): boolean {
  return hasFinalizer(node, Finalizer.node) || (!isMarkedUnmanaged(node) && now >= oldFrom(node, settings));
}
