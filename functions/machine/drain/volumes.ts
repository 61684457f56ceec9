/** Finds a pod's volumes, and follows them off this Node and onto another. */

import { isUnserved } from '../../../kube/client/errors.ts';
import type { PersistentVolume, Pod } from '../../../kube/kinds/core.ts';
import { PersistentVolumeClaims, PersistentVolumes, VolumeAttachments } from '../../../kube/kinds/resources.ts';
import { formatTime } from '../../../kube/kinds/time.ts';
import { DriverError } from '../../../providers/errors.ts';
import { retryDelay } from '../../runtime/settings.ts';
import { requireCloud, UnmetPrecondition } from '../preconditions.ts';
import { type Blocker, kindOf, kubeFailure, recheckAt } from './blockers.ts';
import type { Move, TrackedVolume } from './memory.ts';
import { claimKey, claimsOf } from './pods.ts';
import type { Drain } from './request.ts';

/** The volumes that are this pod's alone and that the driver knows. */
export async function trackVolumes(drain: Drain, pod: Pod, shared: readonly string[]): Promise<TrackedVolume[]> {
  const tracked: TrackedVolume[] = [];
  for (const claimName of claimsOf(pod).filter((claim) => !shared.includes(claimKey(pod, claim)))) {
    const volume = await volumeBehind(drain, pod, claimName);
    const ids = volume ? await idsOf(drain, volume) : [];
    if (volume && ids.length > 0) tracked.push({ name: volume.metadata.name, ids });
  }
  return tracked;
}

/** One volume at a time, since an answer does not say which id is whose. */
export async function idsOf({ scope, pass }: Drain, { metadata, spec }: PersistentVolume): Promise<string[]> {
  try {
    // An empty id would match every attachment.
    return spec ? (await (await requireCloud(scope)).volumeIds([spec])).filter(Boolean) : [];
  } catch (error) {
    if (!(error instanceof DriverError || error instanceof UnmetPrecondition)) throw error;
    pass.log.debug({ volume: metadata.name, cause: error.message }, 'the driver does not know the volume');
    return [];
  }
}

export async function volumeBehind(
  { target }: Drain,
  pod: Pod,
  claimName: string,
): Promise<PersistentVolume | undefined> {
  const claim = await target.get(PersistentVolumeClaims, { namespace: pod.metadata.namespace, name: claimName });
  const name = claim?.spec?.volumeName;
  return name ? target.get(PersistentVolumes, { name }) : undefined;
}

export interface MoveState {
  readonly ended: boolean;
  readonly blocker?: Blocker;
}

/** Notes in `move` when its volumes are first seen detached. */
export async function followMove(drain: Drain, move: Move): Promise<MoveState> {
  const now = drain.pass.clock.now();
  if (move.detachedAt === undefined && isAttached(drain, move)) {
    if (now < move.detachBy) return { ended: false, blocker: awaitDetachment(move, now) };
    const text = `Gave up waiting for ${volumesOf(move)} to detach`;
    return { ended: true, blocker: { kind: 'error', text, wakeAt: now + retryDelay.short } };
  }
  move.detachedAt ??= now;
  const limit = move.detachedAt + drain.pass.settings.machinePvReattachTimeout;
  if (now >= limit) return { ended: true };

  const wakeAt = Math.min(recheckAt(move.detachedAt, now), limit);
  try {
    if (await isAttachedElsewhere(drain, move)) return { ended: true };
  } catch (error) {
    // A cluster without VolumeAttachments cannot say, and gets the whole time.
    if (!isUnserved(error)) {
      const text = `Could not tell where ${volumesOf(move)} went: ${kubeFailure(error).message}`;
      return { ended: false, blocker: { kind: kindOf(error), text, wakeAt } };
    }
  }
  const text = `Waiting until ${formatTime(limit)} for ${volumesOf(move)} to attach to another Node`;
  return { ended: false, blocker: { kind: 'waiting', text, wakeAt } };
}

export function awaitDetachment(move: Move, now: number): Blocker {
  const text = `Waiting until ${formatTime(move.detachBy)} for ${volumesOf(move)} to detach`;
  return { kind: 'waiting', text, wakeAt: Math.min(recheckAt(move.startedAt, now), move.detachBy) };
}

function volumesOf({ volumes, podName }: Move): string {
  return `${volumes.length === 1 ? 'volume' : 'volumes'} ${volumes.map(({ name }) => name).join(', ')} of pod ${podName}`;
}

function isAttached({ node }: Drain, { volumes }: Move): boolean {
  const ids = volumes.flatMap((volume) => volume.ids);
  return node?.status?.volumesAttached?.some(({ name }) => ids.some((id) => name.includes(id))) ?? false;
}

async function isAttachedElsewhere({ target, nodeName }: Drain, { volumes }: Move): Promise<boolean> {
  const awaited = new Set<string | undefined>(volumes.map(({ name }) => name));
  for await (const { spec, status } of target.scan(VolumeAttachments)) {
    if (status?.attached && spec.nodeName !== nodeName) awaited.delete(spec.source.persistentVolumeName);
    if (awaited.size === 0) return true;
  }
  return false;
}
