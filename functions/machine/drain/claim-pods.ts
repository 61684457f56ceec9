/** Pods with claims go one at a time, because a cloud asked to move many volumes at once moves them all slowly. */
import type { Pod } from '../../../kube/kinds/core.ts';
import { isDeleting } from '../../../kube/rules/metadata.ts';
import { Deferred } from '../../../providers/errors.ts';
import { retryDelay } from '../../runtime/settings.ts';
import { type Blocker, kindOf, kubeFailure, recheckAt } from './blockers.ts';
import type { Evictor } from './eviction.ts';
import type { Memory } from './memory.ts';
import { graceOf, inEvictionOrder, nameOf, sharedClaims } from './pods.ts';
import type { Drain } from './request.ts';
import { awaitDetachment, followMove, trackVolumes } from './volumes.ts';

export async function advanceClaimPods(
  drain: Drain,
  memory: Memory,
  evictor: Evictor,
  pods: readonly Pod[],
): Promise<Blocker[]> {
  const { state } = memory;
  const ordered = inEvictionOrder(pods);
  if (!drain.node) {
    // Nothing detaches from a Node that is gone, so its pods are asked to leave but not waited for.
    for (const pod of ordered) await evictor.remove(pod);
    return [];
  }
  // Remembered, or the last user of a shared claim would look like its only one.
  state.sharedClaims = [...new Set([...state.sharedClaims, ...sharedClaims(pods)])];

  const blockers = await resumeMove(drain, memory, pods);
  for (const pod of ordered) {
    if (state.move?.podUid === pod.metadata.uid) continue;
    if (memory.recordOf(pod).moved) blockers.push(evictor.stopping(pod));
    else if (state.move)
      blockers.push({ kind: 'waiting', text: `Pod ${nameOf(pod)} awaits its turn`, wakeAt: Infinity });
    else blockers.push(evictor.cooldown(pod) ?? (await takeTurn(drain, memory, evictor, pod)));
  }
  return blockers;
}

async function resumeMove(drain: Drain, memory: Memory, pods: readonly Pod[]): Promise<Blocker[]> {
  const { state } = memory;
  const { move } = state;
  if (!move) return [];
  const pod = pods.find(({ metadata }) => metadata.uid === move.podUid);
  if (pod && !isDeleting(pod)) {
    // The move was noted, but the eviction did not take effect.
    state.move = undefined;
    return [];
  }
  const { ended, blocker } = await followMove(drain, move);
  if (ended) state.move = undefined;
  if (ended && pod) memory.recordOf(pod).moved = true;
  return blocker ? [blocker] : [];
}

async function takeTurn(drain: Drain, memory: Memory, evictor: Evictor, pod: Pod): Promise<Blocker> {
  const { clock, settings } = drain.pass;
  const record = memory.recordOf(pod);
  try {
    record.volumes ??= await trackVolumes(drain, pod, memory.state.sharedClaims);
  } catch (error) {
    const unknown = `The volumes of pod ${nameOf(pod)} could not be looked up`;
    if (error instanceof Deferred) {
      return { kind: 'waiting', text: `${unknown} yet: ${error.message}`, wakeAt: clock.now() + error.waitMs };
    }
    const text = `${unknown}: ${kubeFailure(error).message}`;
    return { kind: kindOf(error), text, wakeAt: clock.now() + retryDelay.short };
  }
  if (record.volumes.length === 0) {
    const setback = await evictor.remove(pod);
    record.moved = !setback;
    return setback ?? evictor.stopping(pod);
  }

  const startedAt = clock.now();
  const detachBy = startedAt + graceOf(pod) + settings.machinePvDetachTimeout;
  const move = { podUid: pod.metadata.uid, podName: nameOf(pod), volumes: record.volumes, startedAt, detachBy };
  // Noted first: if this worker dies, the pod may be gone before another can see which volumes it had.
  memory.state.move = move;
  await memory.save();

  const setback = await evictor.remove(pod);
  if (!setback) return awaitDetachment(move, clock.now());
  if (setback.inDoubt) return { ...setback, wakeAt: recheckAt(startedAt, clock.now()) };
  memory.state.move = undefined;
  return setback;
}
