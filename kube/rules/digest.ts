/**
 * A digest sums up what a key's pass depends on. A pass makes one from what it read and the poll makes one from its
 * lists, both with this code; where they differ, something has changed that no pass has seen.
 */
import { hash } from 'node:crypto';
import type { Node } from '../kinds/core.ts';
import type { LabelSelector } from '../kinds/fields.ts';
import type { Machine } from '../kinds/machine.ts';
import type { MachineSet } from '../kinds/machine-set.ts';
import type { KubeObject, Labels } from '../kinds/meta.ts';
import { Label } from '../kinds/wire-keys.ts';
import { controllerOf, createdAt, labelOf } from './metadata.ts';
import { selects } from './selector.ts';

/** The little that is kept of an object, so that a poll of many thousands stays small. */
export interface Summary {
  readonly kind: string;
  readonly name: string;
  readonly uid: string;
  readonly resourceVersion: string;
  /** Changes whenever something that a dependent pass cares about does. */
  readonly fingerprint: string;
  readonly ownerUid?: string | undefined;
  /** Only of an object that could be adopted. */
  readonly labels?: Labels | undefined;
  readonly selector?: LabelSelector | undefined;
  readonly className?: string | undefined;
  readonly nodeName?: string | undefined;
  /** Only of a Node. */
  readonly machineName?: string | undefined;
  readonly createdAt?: number | undefined;
  readonly finalizers?: readonly string[] | undefined;
}

/** An input that was read and found missing. Undefined is one that was not read, and so cannot have mattered. */
export const absent = 'absent';
export type Input = Summary | typeof absent | undefined;

export interface Inputs {
  node(name: string): Input;
  machineClass(name: string): Input;
  /** Any superset of the machines of a set, or of the sets of a deployment. */
  candidates(owner: Summary): Iterable<Summary> | undefined;
}

const unread = '?';

export function summarize(object: KubeObject): Summary {
  const { kind, metadata } = object;
  const { name, uid, resourceVersion, finalizers } = metadata;
  // Spelt out, since spreading costs several times as much, and the poll does this for every object.
  if (kind === 'Node') {
    const fingerprint = nodeFingerprint(object);
    const machineName = labelOf(object, Label.machineName);
    return { kind, name, uid, resourceVersion, fingerprint, finalizers, machineName, createdAt: createdAt(object) };
  }
  if (kind === 'MachineClass') {
    return { kind, name, uid, resourceVersion, fingerprint: `${uid}:${metadata.generation}`, finalizers };
  }
  const fingerprint = resourceVersion;
  const ownerUid = controllerOf(object)?.uid;
  const labels = ownerUid ? undefined : metadata.labels;
  if (kind !== 'Machine') {
    const selector = (object as MachineSet).spec?.selector;
    return { kind, name, uid, resourceVersion, fingerprint, ownerUid, labels, selector };
  }
  const className = (object as Machine).spec?.class?.name;
  const nodeName = labelOf(object, Label.node);
  return { kind, name, uid, resourceVersion, fingerprint, ownerUid, labels, className, nodeName };
}

/** Leaves out heartbeats, images and the like, which change all the time. */
export function nodeFingerprint({ metadata, spec, status }: Node): string {
  const { uid, deletionTimestamp, labels, annotations, finalizers } = metadata;
  const conditions = status?.conditions?.map(({ type, status, reason }) => [type, status, reason]);
  const attached = status?.volumesAttached?.map(({ name }) => name);
  const parts = [uid, deletionTimestamp, labels, annotations, finalizers, spec, conditions, status?.capacity, attached];
  return shortHash(JSON.stringify(parts));
}

export function digestOf(subject: Summary, inputs: Inputs): string {
  return [subject.resourceVersion, ...dependencies(subject, inputs)].join('|');
}

export function sameDigest(a: string, b: string): boolean {
  const others = b.split('|');
  return a.split('|').every((part, index) => part === others[index] || part === unread || others[index] === unread);
}

function dependencies(subject: Summary, inputs: Inputs): string[] {
  if (subject.kind === 'MachineClass') return [];
  if (subject.kind === 'Machine') {
    const { nodeName, className } = subject;
    return [nodeName ? inputs.node(nodeName) : absent, className ? inputs.machineClass(className) : absent].map(
      fingerprintOf,
    );
  }
  const candidates = inputs.candidates(subject);
  if (!candidates) return [unread];
  const children = [...candidates].filter(({ ownerUid, labels }) =>
    ownerUid ? ownerUid === subject.uid : selects(subject.selector, labels),
  );
  const versions = children.map(({ name, resourceVersion }) => `${name}:${resourceVersion}`);
  return [shortHash(versions.sort().join())];
}

function fingerprintOf(input: Input): string {
  if (input === undefined) return unread;
  return input === absent ? absent : input.fingerprint;
}

export function shortHash(text: string): string {
  return hash('sha256', text).slice(0, 16);
}
