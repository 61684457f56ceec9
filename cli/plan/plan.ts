/** What a plan says, and how recorded writes become its steps. */
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import type { Consent } from '../../kube/rules/consent.ts';
import { isDeleting } from '../../kube/rules/metadata.ts';
import { sizeOf } from '../../kube/rules/replication.ts';
import type { Written } from './dry-run-api.ts';

export interface ObjectReference {
  readonly kind: string;
  readonly namespace?: string | undefined;
  readonly name: string;
}

export interface Step extends ObjectReference {
  readonly action: 'create' | 'delete' | 'change';
  /** The reason for a deletion, or each field that a change touches. */
  readonly details: readonly string[];
}

export interface Remark extends ObjectReference {
  readonly message: string;
}

export interface Plan {
  /** How many objects of each of the four kinds were looked at. */
  readonly examined: Readonly<Record<string, number>>;
  readonly steps: readonly Step[];
  /** What objects would be waiting for after the steps. */
  readonly waits: readonly Remark[];
  /** What would go wrong later. */
  readonly warnings: readonly Remark[];
  /** Each namespace's real state. The steps are what follows once it is active. */
  readonly states: readonly (Consent & { readonly namespace: string })[];
  /** Upstream's fresh Leases, which a plan ignores and the workers do not. */
  readonly leases: readonly ObjectReference[];
  /** What could not be worked out. With any, the steps may be incomplete. */
  readonly errors: readonly Remark[];
}

/** Undefined if the writes cancel out. `reason` is the last thing that the passes had to say of the object. */
export function stepFor({ before, after, isGone }: Written, reason: string | undefined): Step | undefined {
  const { kind, metadata } = after;
  const object = { kind, namespace: metadata.namespace, name: metadata.name };
  if (!before) {
    const details = kind === 'MachineSet' ? [`with ${sizeOf(after as MachineSet)} replicas`] : [];
    return isGone ? undefined : { action: 'create', ...object, details };
  }
  if (isGone || (isDeleting(after) && !isDeleting(before))) {
    const cause = isDeleting(before) ? 'Its deletion had already begun.' : reason;
    return { action: 'delete', ...object, details: cause ? [cause] : [] };
  }
  // Nothing but the metadata of a Secret may be shown.
  const details =
    kind === 'Secret' ? differences(before.metadata, metadata, 'metadata') : differences(before, after, '');
  return details.length > 0 ? { action: 'change', ...object, details } : undefined;
}

const bookkeeping = /(^|\.)(resourceVersion|generation|observedGeneration|last(Update|Transition|Heartbeat)Time)$/;
const longestValue = 120;

/** One line for each field that differs. */
export function differences(before: unknown, after: unknown, path: string): string[] {
  if (bookkeeping.test(path) || JSON.stringify(before) === JSON.stringify(after)) return [];
  const [old, fresh] = [fieldsOf(before), fieldsOf(after)];
  if (!old || !fresh) return [`${path}: ${show(before)} → ${show(after)}`];
  return [...new Set([...old.keys(), ...fresh.keys()])].flatMap((field) => {
    const step = /^\w+$/.test(field) ? `.${field}` : `[${field}]`;
    return differences(old.get(field), fresh.get(field), path ? path + step : field);
  });
}

/** Conditions are told apart by their type. Other lists are shown whole. */
function fieldsOf(value: unknown): Map<string, unknown> | undefined {
  if (value === undefined) return new Map();
  if (typeof value !== 'object' || value === null) return undefined;
  if (!Array.isArray(value)) return new Map(Object.entries(value));
  const areConditions = value.every((item) => item?.type && item.status);
  return areConditions
    ? new Map(value.map(({ type, status, reason }) => [type, [status, reason].filter(Boolean).join(', ')]))
    : undefined;
}

function show(value: unknown): string {
  const text = JSON.stringify(value) ?? 'none';
  return text.length > longestValue ? `${text.slice(0, longestValue)}…` : text;
}
