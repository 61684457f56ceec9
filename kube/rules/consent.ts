/** Whether a namespace is ours to work in. The switches that stop upstream stop us, and their absence is no consent. */
import type { Deployment, Lease } from '../kinds/core.ts';
import { second } from '../kinds/duration.ts';
import { type Extension, GardenerLabel } from '../kinds/gardener.ts';
import type { KubeObject } from '../kinds/meta.ts';
import { parseTime } from '../kinds/time.ts';
import { OwnAnnotation, placeholderLabel, upstreamDeploymentName } from '../kinds/wire-keys.ts';
import { annotationOf, isDeleting, labelOf } from './metadata.ts';

export const consentStates = ['active', 'paused', 'upstream', 'stopped', 'unknown'] as const;
export type ConsentState = (typeof consentStates)[number];

/** What a namespace's state is read from. Undefined is an object that the API server says does not exist. */
export interface ConsentInputs {
  readonly name: string;
  readonly namespace?: KubeObject | undefined;
  readonly deployment?: Deployment | undefined;
  readonly leases: readonly Lease[];
  /** Only our own, and only under `--gardener`. */
  readonly extension?: Extension | undefined;
  /** Whether Redis holds a pause, which is where format 1 kept it. */
  readonly isPausedInRedis?: boolean | undefined;
}

export interface ConsentSettings {
  readonly takeOverDelay: number;
  /** Set under `--gardener`. Besides shoots that opt in, the pool serves `alsoServed`; undefined is all but shoots. */
  readonly gardener?: { readonly alsoServed: readonly string[] | undefined } | undefined;
}

export interface Consent {
  readonly state: ConsentState;
  readonly cause: Cause;
  /** One sentence that gives the cause. */
  readonly message: string;
  /** The command that changes the state. */
  readonly command: string;
  /** When the state ends by itself. */
  readonly until?: number | undefined;
  /** While `active`, the earliest time from which a timeout counts. */
  readonly since?: number | undefined;
  readonly hasExtension: boolean;
}

const deployment = `Deployment ${upstreamDeploymentName}`;
const pause = (name: string): string => `millwright queue pause -n ${name}`;
const takeOver = (name: string): string => `millwright take-over -n ${name}`;
const optIn = (): string => "kubectl edit shoot # add {type: millwright} to the shoot's spec.extensions";
const inspect = (name: string): string => `kubectl -n ${name} get deployment ${upstreamDeploymentName}`;

const causes = {
  unreadable: {
    state: 'unknown',
    words: `The Namespace, the ${deployment} or upstream's Leases cannot be read`,
    command: (name) => `kubectl -n ${name} auth can-i --list # as Millwright's account`,
  },
  paused: {
    state: 'paused',
    words: 'The namespace is paused',
    command: (name) => `millwright queue resume -n ${name}`,
  },
  'not-opted-in': { state: 'upstream', words: 'The namespace has not opted in to the extension', command: optIn },
  'upstream-deployment': { state: 'upstream', words: `The ${deployment} is upstream's`, command: takeOver },
  'upstream-pods': { state: 'upstream', words: `The ${deployment} still has pods of upstream's`, command: inspect },
  'upstream-lease': { state: 'upstream', words: 'Upstream has recently renewed its Lease', command: takeOver },
  'deleted-while-stopped': {
    state: 'stopped',
    words: 'The namespace is being deleted, and was not active when that began',
    command: (name) => `kubectl annotate namespace ${name} ${OwnAnnotation.active}=now`,
  },
  'scaled-to-zero': {
    state: 'stopped',
    words: `The ${deployment} is scaled to zero`,
    command: (name) => `kubectl -n ${name} scale deployment ${upstreamDeploymentName} --replicas=1`,
  },
  'placeholder-deleted': { state: 'stopped', words: `The ${deployment} is being deleted`, command: takeOver },
  'shoot-without-deployment': { state: 'stopped', words: `The shoot has no ${deployment}`, command: takeOver },
  'lease-without-deployment': {
    state: 'stopped',
    words: `Upstream has left a Lease here, and there is no ${deployment}`,
    command: takeOver,
  },
  'opted-out': { state: 'stopped', words: 'The shoot has opted out of the extension', command: optIn },
  'deleted-while-active': {
    state: 'active',
    words: 'The namespace was active when its deletion began',
    command: pause,
  },
  placeholder: { state: 'active', words: `The ${deployment} is our placeholder, and has replicas`, command: pause },
  'no-upstream': { state: 'active', words: 'The namespace has no sign of upstream or Gardener', command: pause },
} satisfies Record<string, { state: ConsentState; words: string; command(namespace: string): string }>;

export type Cause = keyof typeof causes;

export function isPlaceholder({ spec }: Deployment): boolean {
  return spec?.template?.metadata?.labels?.[placeholderLabel.key] === placeholderLabel.value;
}

export function consentOf(inputs: ConsentInputs, settings: ConsentSettings, now: number): Consent {
  const leasedUntil = Math.max(0, ...inputs.leases.map((lease) => heldUntil(lease, settings)));
  const cause = causeOf(inputs, settings, leasedUntil > now);
  const reason = cause === 'paused' ? inputs.namespace && annotationOf(inputs.namespace, OwnAnnotation.paused) : '';
  return {
    ...describe(cause, inputs.name, reason),
    hasExtension: inputs.extension !== undefined,
    until: cause === 'upstream-lease' ? leasedUntil : undefined,
    since: causes[cause].state === 'active' ? Math.min(activeSince(inputs.namespace) ?? now, now) : undefined,
  };
}

export function unknownConsent(namespace: string, error: unknown): Consent {
  return { ...describe('unreadable', namespace, (error as Error).message), hasExtension: false };
}

/** Undefined if the Namespace has no record of the present spell of work. */
export function activeSince(namespace: KubeObject | undefined): number | undefined {
  if (!namespace) return 0;
  const wasPaused = annotationOf(namespace, OwnAnnotation.interrupted) !== undefined;
  return wasPaused ? undefined : parseTime(annotationOf(namespace, OwnAnnotation.active));
}

/** The first that fits. */
function causeOf(inputs: ConsentInputs, settings: ConsentSettings, isLeased: boolean): Cause {
  const { namespace, deployment, leases, extension } = inputs;
  const has = (annotation: string): boolean => namespace?.metadata.annotations?.[annotation] !== undefined;
  const isShoot = namespace && labelOf(namespace, GardenerLabel.role) === 'shoot';
  const hasOptedIn = namespace && labelOf(namespace, GardenerLabel.optedIn) === 'true';
  const isAlsoServed = settings.gardener?.alsoServed?.includes(inputs.name) ?? !isShoot;

  if (settings.gardener && !hasOptedIn && !extension && !isAlsoServed) return 'not-opted-in';
  if (has(OwnAnnotation.paused) || inputs.isPausedInRedis) return 'paused';
  if (deployment && !isPlaceholder(deployment)) return 'upstream-deployment';
  if ((deployment?.status?.replicas ?? 0) > (deployment?.status?.updatedReplicas ?? 0)) return 'upstream-pods';
  if (isLeased) return 'upstream-lease';
  // Deleting a Namespace deletes the Deployment and the Leases too, so they no longer say anything.
  if (namespace && isDeleting(namespace)) {
    return has(OwnAnnotation.active) ? 'deleted-while-active' : 'deleted-while-stopped';
  }
  if (deployment && isDeleting(deployment)) return 'placeholder-deleted';
  if (deployment?.spec?.replicas === 0) return 'scaled-to-zero';
  if (!deployment && isShoot) return 'shoot-without-deployment';
  if (!deployment && leases.length > 0) return 'lease-without-deployment';
  if (extension && (!hasOptedIn || isDeleting(extension))) return 'opted-out';
  return deployment ? 'placeholder' : 'no-upstream';
}

/** Upstream works for as long as its Lease lasts, so no setting makes the wait shorter than that. */
function heldUntil({ spec }: Lease, { takeOverDelay }: ConsentSettings): number {
  const renewedAt = parseTime(spec?.renewTime ?? spec?.acquireTime);
  return renewedAt === undefined ? 0 : renewedAt + Math.max(takeOverDelay, (spec?.leaseDurationSeconds ?? 0) * second);
}

function describe(cause: Cause, namespace: string, detail: string | undefined): Omit<Consent, 'hasExtension'> {
  const { state, words, command } = causes[cause];
  return {
    state,
    cause,
    message: `${words}${detail ? `: ${detail.slice(0, 300)}` : ''}.`,
    command: command(namespace),
  };
}
