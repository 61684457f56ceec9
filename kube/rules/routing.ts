/** Which keys a changed object concerns. The object is only ever a sign of where to look. */
import { second } from '../kinds/duration.ts';
import type { Machine } from '../kinds/machine.ts';
import type { KubeObject } from '../kinds/meta.ts';
import { Finalizer, targetSecret, upstreamDeploymentName, upstreamLeaseNames } from '../kinds/wire-keys.ts';
import { keyFor, type ObjectKind, periodicKey, secretTargetId } from './key.ts';
import { controllerOf } from './metadata.ts';

/** An object as an event shows it. Admission, and events that carry only a reference, leave parts out. */
export interface Glimpse {
  readonly kind: string;
  readonly metadata: Partial<KubeObject['metadata']> & { readonly name: string };
}

export interface Change {
  readonly object: Glimpse;
  readonly gone?: boolean | undefined;
}

export interface Route {
  readonly key: string;
  readonly version?: string | undefined;
  readonly afterMs?: number | undefined;
}

/** How long a worker may reuse a class, a Secret or a namespace's consent that it has read. */
export const reuseMs = 2 * second;

/** Lets the machines of one scale-down share a sweep. */
const sweepDelayMs = 10 * second;

/** Stands for a version later than any other. */
export const goneVersion = String(Number.MAX_SAFE_INTEGER);

/** `uid:version`. A pass that has seen this version of the object, or a later one, makes the wake-up needless. */
export function observedVersion(uid: string | undefined, version: string | number | undefined): string | undefined {
  return uid && /^\d+$/.test(String(version)) ? `${uid}:${version}` : undefined;
}

function versionOf({ object: { metadata }, gone }: Change): string | undefined {
  return observedVersion(metadata.uid, gone ? goneVersion : metadata.resourceVersion);
}

/** The note in which a Machine's pass leaves its key, so that routing its Node's events needs no list. */
export function followerNote(targetId: string, nodeName: string): string {
  return `follower/${targetId}/${nodeName}`;
}

/**
 * A Node that nobody follows is either read by its Machine later, or matters only if it has our finalizer. But after an
 * `early` report, sent before the commit, the Machine may have read too soon; the Node's pass then wakes it.
 */
export function routeNode(change: Change, targetId: string, follower: string | undefined, early = false): Route[] {
  const { name, finalizers, deletionTimestamp } = change.object.metadata;
  const version = versionOf(change);
  const isHeld = !change.gone && finalizers?.includes(Finalizer.node);
  // The follower may be gone, and a Node that is being deleted must not wait for it.
  const matters = follower ? isHeld && deletionTimestamp : isHeld || (early && !change.gone);
  return [follower, matters && keyFor('Node', targetId, name)].flatMap((key) => (key ? [{ key, version }] : []));
}

/** For the four kinds, the target Secret and what consent is read from; anything else concerns nobody. */
export function route(change: Change): Route[] {
  const { kind, metadata } = change.object;
  const { namespace, name } = metadata;
  if (kind === 'Namespace') return [{ key: periodicKey('Consent', name) }];
  if (namespace === undefined) return [];
  if (kind === 'Extension') return [{ key: keyFor(kind, namespace, name) }, { key: periodicKey('Consent', namespace) }];
  if (bearsOnConsent(kind, name)) return [{ key: periodicKey('Consent', namespace) }];
  const version = versionOf(change);
  const itself = { key: keyFor(kind as ObjectKind, namespace, name), version };

  if (kind === 'MachineDeployment' || kind === 'MachineDisruptionBudget') return [itself];
  if (kind === 'MachineSet') return [itself, ...toOwner(change, namespace, 'MachineDeployment')];
  if (kind === 'Machine')
    return [itself, ...toOwner(change, namespace, 'MachineSet'), ...afterMachine(change, namespace)];
  if (kind === 'MachineClass')
    return [itself, { key: periodicKey('Secrets', namespace), version }, toUsers(change, namespace)];
  const isTarget = kind === 'Secret' && name === targetSecret.name;
  return isTarget
    ? [
        periodicKey('Poll', namespace),
        periodicKey('Secrets', namespace),
        periodicKey('Nodes', secretTargetId(namespace)),
      ].map((key) => ({ key, afterMs: reuseMs }))
    : [];
}

function bearsOnConsent(kind: string, name: string): boolean {
  if (kind === 'Deployment') return name === upstreamDeploymentName;
  return kind === 'Lease' && upstreamLeaseNames.includes(name);
}

function toOwner(change: Change, namespace: string, kind: ObjectKind): Route[] {
  const owner = controllerOf(change.object as KubeObject);
  if (owner)
    return owner.kind === kind ? [{ key: keyFor(kind, namespace, owner.name), version: versionOf(change) }] : [];
  // Only a look at the whole namespace finds who might adopt it. An ownerless object may change often, so they share one.
  return [{ key: periodicKey('Poll', namespace), afterMs: second / 2 }];
}

function afterMachine({ object, gone }: Change, namespace: string): Route[] {
  if (!gone) return [];
  const sweep = { key: periodicKey('OrphanVms', namespace), afterMs: sweepDelayMs };
  const className = (object as Machine).spec?.class?.name;
  return className ? [sweep, { key: keyFor('MachineClass', namespace, className), afterMs: second }] : [sweep];
}

/** The namespace's poll finds a class's machines. After an edit it waits until no worker can reuse the old class. */
function toUsers({ object: { metadata }, gone }: Change, namespace: string): Route {
  const key = periodicKey('Poll', namespace);
  return metadata.generation === 1 && !gone
    ? { key, version: observedVersion(metadata.uid, 1) }
    : { key, afterMs: reuseMs };
}
