/** Keeps the cluster autoscaler from removing a Node, for preservation and for rollouts. For use in `modify`. */
import type { Node } from '../kinds/core.ts';
import { Annotation } from '../kinds/wire-keys.ts';
import { annotationOf, setAnnotation } from './metadata.ts';

/** A ban that is already there stays its author's, and so outlasts ours. */
export function disableScaleDown(node: Node): void {
  if (annotationOf(node, Annotation.scaleDownDisabled) === 'true') return;
  setAnnotation(node, Annotation.scaleDownDisabled, 'true');
  setAnnotation(node, Annotation.scaleDownDisabledByUs, 'true');
}

/** Lifts only our own ban. */
export function enableScaleDown(node: Node): void {
  if (annotationOf(node, Annotation.scaleDownDisabledByUs) !== 'true') return;
  setAnnotation(node, Annotation.scaleDownDisabled, undefined);
  setAnnotation(node, Annotation.scaleDownDisabledByUs, undefined);
}
