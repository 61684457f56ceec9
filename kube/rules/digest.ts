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
import { nodeNameOf } from './machine-state.ts';
import { controllerOf } from './metadata.ts';
import { withoutRolloutMarks } from './rollout-marks.ts';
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
  if (kind === 'Node') return { kind, name, uid, resourceVersion, fingerprint: nodeFingerprint(object) };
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
  const nodeName = nodeNameOf(object as Machine);
  return { kind, name, uid, resourceVersion, fingerprint, ownerUid, labels, className, nodeName };
}

/** Leaves out heartbeats, images and the like, which change all the time, and the marks of a rollout. */
export function nodeFingerprint(node: Node): string {
  const { metadata, spec, status } = withoutRolloutMarks(node);
  const { uid, deletionTimestamp, labels, annotations, finalizers } = metadata;
  const conditions = status?.conditions?.map(({ type, status, reason }) => [type, status, reason]);
  const attached = status?.volumesAttached?.map(({ name }) => name);
  const parts = [uid, deletionTimestamp, labels, annotations, finalizers, spec, conditions, status?.capacity, attached];
  return shortHash(JSON.stringify(parts));
}

export function digestOf(object: Summary, inputs: Inputs): string {
  return [object.resourceVersion, ...dependencies(object, inputs)].join('|');
}

export function sameDigest(a: string, b: string): boolean {
  const others = b.split('|');
  return a.split('|').every((part, index) => part === others[index] || part === unread || others[index] === unread);
}

/** Whether the pass that left a Machine's digest saw its Node with this fingerprint, or had no need to read it. */
export function sawNode(digest: string, fingerprint: string = absent): boolean {
  return sameDigest(digest, [unread, fingerprint, unread].join('|'));
}

function dependencies(object: Summary, inputs: Inputs): string[] {
  if (object.kind === 'MachineClass' || object.kind === 'MachineDisruptionBudget') return [];
  if (object.kind === 'Machine') {
    const { nodeName, className } = object;
    return [nodeName ? inputs.node(nodeName) : absent, className ? inputs.machineClass(className) : absent].map(
      fingerprintOf,
    );
  }
  const candidates = inputs.candidates(object);
  if (!candidates) return [unread];
  const children = [...candidates].filter(({ ownerUid, labels }) =>
    ownerUid ? ownerUid === object.uid : selects(object.selector, labels),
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
