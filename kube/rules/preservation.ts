/**
 * What preservation asks of one machine. Its own pass, its set and the command line all judge by these rules.
 * The choices that a set makes among its machines are in `auto-preservation.ts`.
 */
import type { Node } from '../kinds/core.ts';
import { second } from '../kinds/duration.ts';
import type { Machine } from '../kinds/machine.ts';
import type { KubeObject } from '../kinds/meta.ts';
import { formatTime, parseTime } from '../kinds/time.ts';
import { Annotation } from '../kinds/wire-keys.ts';
import { annotationOf, controllerOf, setAnnotation } from './metadata.ts';

const preserveValues = ['now', 'when-failed', 'auto-preserved', 'false'] as const;
export type PreserveValue = (typeof preserveValues)[number];

/** What an object's preserve annotation says. An empty one says `none`. */
export type Wish = PreserveValue | 'none' | 'unknown';

export function wishOf(object: KubeObject | undefined): Wish {
  const text = object && annotationOf(object, Annotation.preserve);
  if (!text) return 'none';
  return preserveValues.find((value) => value === text) ?? 'unknown';
}

/** For use in `modify`, on a machine whose Node has no annotation. */
export function setOwnWish(draft: Machine, value: PreserveValue): void {
  setAnnotation(draft, Annotation.preserve, value);
  // A value remembered from the Node would overrule the new annotation.
  setAnnotation(draft, Annotation.lastNodePreserveValue, undefined);
}

export function isFailed(machine: Machine): boolean {
  return machine.status?.currentStatus?.phase === 'Failed';
}

export function expiryOf(machine: Machine): number | undefined {
  return parseTime(machine.status?.currentStatus?.preserveExpiryTime);
}

/** Times are stored in whole seconds. Rounding up means that a term is never shorter than was asked for. */
export function expiryAfter(now: number, term: number): number {
  return Math.ceil((now + term) / second) * second;
}

/** For use in `modifyStatus`. It leaves `lastUpdateTime` alone, which is the clock of the health timeout. */
export function setExpiry(draft: Machine, expiry: number | undefined): void {
  if (expiry === undefined) {
    delete draft.status?.currentStatus?.preserveExpiryTime;
    return;
  }
  const currentStatus = { ...draft.status?.currentStatus, preserveExpiryTime: formatTime(expiry) };
  draft.status = { ...draft.status, currentStatus };
}

export function isPreserved(machine: Machine, now: number): boolean {
  return (expiryOf(machine) ?? now) > now;
}

export function isExpired(machine: Machine, now: number): boolean {
  const expiry = expiryOf(machine);
  return expiry !== undefined && expiry <= now;
}

/** What `status.preservedFailedReplicas` counts, expired or not. */
export function isPreservedFailed(machine: Machine): boolean {
  return isFailed(machine) && expiryOf(machine) !== undefined;
}

/** The Node has the say while it is annotated, and until the removal of its annotation has been acted on. */
export function nodeGoverns(machine: Machine, node: Node | undefined): boolean {
  if (!node) return false;
  return wishOf(node) !== 'none' || Boolean(annotationOf(machine, Annotation.lastNodePreserveValue));
}

/**
 * The annotation that counts. `node` is undefined when the machine has none.
 *
 * An unknown value is probably a typing error, so it never costs a failed machine the protection that it would
 * otherwise have: `unknown` keeps a preservation going, and the Machine's own value may still start one.
 */
export function effectiveWish(machine: Machine, node: Node | undefined): Wish {
  const own = wishOf(machine);
  const knownOwn = own === 'unknown' && !isPreservedFailed(machine) ? 'none' : own;
  if (!nodeGoverns(machine, node)) return knownOwn;
  const onNode = wishOf(node);
  return onNode === 'unknown' && isFailed(machine) && expiryOf(machine) === undefined ? knownOwn : onNode;
}

export function asksForPreservation(wish: Wish): boolean {
  return wish === 'now' || wish === 'when-failed' || wish === 'auto-preserved';
}

export type PreservationStep =
  | { readonly action: 'preserve'; readonly automatic: boolean }
  | {
      /** Does nothing but remove annotations when the machine has no expiry. */
      readonly action: 'stop';
      readonly cause: 'expired' | 'recovered' | 'released';
      readonly removeAnnotations: boolean;
      /** The elapsed expiry is what tells the set to delete the machine instead of preserving it again. */
      readonly keepExpiry: boolean;
    };

/** For a machine that is not being deleted. */
export function decidePreservation(machine: Machine, node: Node | undefined, now: number): PreservationStep {
  const wish = effectiveWish(machine, node);
  if (isExpired(machine, now)) {
    return {
      action: 'stop',
      cause: 'expired',
      removeAnnotations: wish !== 'none' && wish !== 'false',
      keepExpiry: isFailed(machine) && controllerOf(machine)?.kind === 'MachineSet',
    };
  }
  if (wish === 'unknown' && isPreserved(machine, now)) {
    return { action: 'preserve', automatic: wishOf(machine) === 'auto-preserved' };
  }
  if (wish === 'now' || (asksForPreservation(wish) && isFailed(machine))) {
    return { action: 'preserve', automatic: wish === 'auto-preserved' };
  }
  const cause = asksForPreservation(wish) ? 'recovered' : 'released';
  return { action: 'stop', cause, removeAnnotations: wish === 'auto-preserved', keepExpiry: false };
}
