/** What is due to a Node, by whether a machine claims it. */
import type { Node } from '../../kube/kinds/core.ts';
import { Annotation, Finalizer } from '../../kube/kinds/wire-keys.ts';
import { annotationOf, createdAt, hasFinalizer } from '../../kube/rules/metadata.ts';
import type { Settings } from '../runtime/settings.ts';

export function isMarkedUnmanaged(node: Node): boolean {
  return annotationOf(node, Annotation.notManaged) !== undefined;
}

/** A younger Node may be that of a machine which has not recorded it yet. */
export function isOld(node: Node, now: number, settings: Settings): boolean {
  return now - createdAt(node) > settings.machineCreationTimeout;
}

export function needsPass(node: Node, claimed: boolean, now: number, settings: Settings): boolean {
  if (claimed) return isMarkedUnmanaged(node);
  return hasFinalizer(node, Finalizer.node) || (!isMarkedUnmanaged(node) && isOld(node, now, settings));
}
