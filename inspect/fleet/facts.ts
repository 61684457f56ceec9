/** What is known of the pool and its clusters, beyond their objects. */
import type { SparedVm } from '../../kube/rules/cluster-status.ts';
import type { Consent } from '../../kube/rules/consent.ts';
import type { Baseline } from './older-class.ts';

export interface ClusterFacts {
  /** Undefined until the pool has looked. */
  readonly consent?: Consent | undefined;
  readonly stateSince?: number | undefined;
  readonly sparedVms?: readonly SparedVm[] | undefined;
  readonly baselines?: readonly Baseline[] | undefined;
  /** Set while the namespace cannot be listed. Its rows, if it has any, are then those of `listedAt`. */
  readonly unlisted?: { readonly listedAt?: number | undefined } | undefined;
}

/** By namespace. */
export type FleetFacts = ReadonlyMap<string, ClusterFacts>;

/** What the queue says of itself. */
export interface PoolState {
  /** Those that version 0.1.0 left in Redis. The scope is a namespace, or undefined for the whole pool. */
  readonly pauses: readonly { readonly scope: string | undefined; readonly since: number }[];
  readonly workers: readonly { readonly id: string; readonly clockSkewMs?: number | undefined }[];
  readonly oldestWaitingAt?: number | undefined;
  /** Why Redis refuses writes, if it does. */
  readonly writeRefusal?: string | undefined;
}

export function pausesOver({ pauses }: PoolState, namespace: string | undefined): PoolState['pauses'] {
  return pauses.filter(({ scope }) => scope === undefined || namespace === undefined || scope === namespace);
}
