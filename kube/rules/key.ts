/** Keys name what a pass is about: `kind/scope/name`. The scope is a namespace, or a target's id for its Nodes. */
import type { NamespacedObject } from '../kinds/meta.ts';

const objectKinds = [
  'Machine',
  'MachineSet',
  'MachineDeployment',
  'MachineClass',
  'MachineDisruptionBudget',
  'Node',
  'Extension',
] as const;

/** Work that belongs to a cluster rather than to one object. Its keys have the name `-`. */
const periodicKinds = ['Poll', 'Nodes', 'Consent', 'OrphanVms', 'ApiHealth', 'Secrets'] as const;

export type ObjectKind = (typeof objectKinds)[number];
export type PeriodicKind = (typeof periodicKinds)[number];
export type KeyKind = ObjectKind | PeriodicKind;

export interface Key {
  readonly kind: KeyKind;
  readonly scope: string;
  readonly name: string;
}

export function keyFor(kind: ObjectKind, scope: string, name: string): string {
  return `${kind}/${scope}/${name}`;
}

export function keyOf({ kind, metadata }: NamespacedObject): string {
  return `${kind}/${metadata.namespace}/${metadata.name}`;
}

export function periodicKey(kind: PeriodicKind, scope: string): string {
  return `${kind}/${scope}/-`;
}

/** The scope of the poll that covers every served namespace. No namespace can have this name. */
export const everywhere = '-';
export const pollKey = periodicKey('Poll', everywhere);

/** The id of the target that the flags name. */
export const defaultTargetId = 'default';

/** A target that a Secret names is known by its namespace, so that no other namespace's credentials can serve it. */
export function secretTargetId(namespace: string): string {
  return `${namespace}.target`;
}

/** Undefined for the id of a target that no Secret names. */
export function namespaceOfTarget(id: string): string | undefined {
  return /^([^.]+)\.target$/.exec(id)?.[1];
}

const kinds: readonly string[] = [...objectKinds, ...periodicKinds];
const dnsName = /^(-|[a-z0-9][-a-z0-9.]{0,252})$/;

export function parseKey(text: string): Key | undefined {
  const [kind = '', scope = '', name = '', ...rest] = text.split('/');
  if (rest.length > 0 || !kinds.includes(kind) || !dnsName.test(scope) || !dnsName.test(name)) return undefined;
  return { kind: kind as KeyKind, scope, name };
}
