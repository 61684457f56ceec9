/**
 * What a drain remembers between passes, in a note that all workers share. If it is lost, counts and waits start again
 * or lapse; no pod is deleted sooner for that.
 */
import type { Pod } from '../../../kube/kinds/core.ts';
import { hour } from '../../../kube/kinds/duration.ts';
import type { Blocker } from './blockers.ts';
import type { Drain } from './request.ts';

export interface TrackedVolume {
  /** The PersistentVolume's. */
  readonly name: string;
  readonly ids: readonly string[];
}

export interface PodRecord {
  /** Evictions that were refused and count against the pod's allowance. */
  attempts: number;
  firstAttemptAt?: number;
  /** Why the last try did not remove the pod. Its `wakeAt` is the earliest time for the next. */
  setback?: Blocker;
  volumes?: readonly TrackedVolume[];
  /** For a pod with claims: its turn is over, and only its own end is awaited. */
  moved?: boolean;
}

/** The volumes of one pod on their way to another Node. It outlasts the pod. */
export interface Move {
  readonly podUid: string;
  readonly podName: string;
  readonly volumes: readonly TrackedVolume[];
  readonly startedAt: number;
  readonly detachBy: number;
  detachedAt?: number;
}

interface State {
  /** By UID. */
  pods: Record<string, PodRecord>;
  sharedClaims: string[];
  move?: Move | undefined;
  /** When the last pod was gone, and the volumes of those that stay. */
  emptied?: { readonly at: number; readonly stayingIds: readonly string[] } | undefined;
}

export interface Memory {
  readonly state: State;
  recordOf(pod: Pod): PodRecord;
  save(): Promise<void>;
}

export async function loadMemory({ pass, machine, occasion, policy }: Drain, pods: readonly Pod[]): Promise<Memory> {
  // With the start in its name, a machine's second failure or update begins afresh.
  const name = `drain/${machine.metadata.uid}/${occasion}/${policy.startedAt}`;
  let stored = (await pass.notes.get(name)) ?? JSON.stringify({ pods: {}, sharedClaims: [] } satisfies State);
  const state: State = JSON.parse(stored);
  const present = new Set(pods.map((pod) => pod.metadata.uid));
  state.pods = Object.fromEntries(Object.entries(state.pods).filter(([uid]) => present.has(uid)));

  return {
    state,
    recordOf({ metadata: { uid } }: Pod): PodRecord {
      state.pods[uid] ??= { attempts: 0 };
      return state.pods[uid];
    },
    async save(): Promise<void> {
      const text = JSON.stringify(state);
      if (text === stored) return;
      stored = text;
      await pass.notes.set(name, text, Math.ceil(policy.timeout) + hour);
    },
  };
}
