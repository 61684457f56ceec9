/**
 * What a Namespace records of its consent. The record gives the time from which timeouts count, and it decides once the
 * Namespace is being deleted, which takes away everything else that the state is read from.
 */
import { copyOf, sameJson } from '../kinds/json.ts';
import type { KubeObject } from '../kinds/meta.ts';
import { formatTime } from '../kinds/time.ts';
import { OwnAnnotation } from '../kinds/wire-keys.ts';
import { activeSince, type ConsentState } from './consent.ts';
import { annotationOf, isDeleting, setAnnotation } from './metadata.ts';

/** For use in `modify`. With `restart`, timeouts count anew although the namespace was active before. */
export function recordConsent(namespace: KubeObject, state: ConsentState, now: number, restart = false): void {
  const has = (annotation: string): boolean => annotationOf(namespace, annotation) !== undefined;
  if (state === 'paused' && has(OwnAnnotation.active)) setAnnotation(namespace, OwnAnnotation.interrupted, 'true');
  if (state === 'paused' || state === 'unknown') return;

  if (state === 'active') {
    const hasEnded = has(OwnAnnotation.paused) || (isDeleting(namespace) && !has(OwnAnnotation.active));
    if (hasEnded || (activeSince(namespace) !== undefined && !restart)) return;
  }
  setAnnotation(namespace, OwnAnnotation.active, state === 'active' ? formatTime(now) : undefined);
  setAnnotation(namespace, OwnAnnotation.interrupted, undefined);
}

export function isRecorded(namespace: KubeObject, state: ConsentState): boolean {
  const draft = copyOf(namespace);
  recordConsent(draft, state, 0);
  return sameJson(draft, namespace);
}
