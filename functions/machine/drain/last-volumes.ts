import { formatTime } from '../../../kube/kinds/time.ts';
import { type Blocker, recheckAt } from './blockers.ts';
import type { Memory } from './memory.ts';
import { claimsOf } from './pods.ts';
import type { Drain } from './request.ts';
import { idsOf, volumeBehind } from './volumes.ts';

/**
 * Keeps the VM of an emptied Node until its volumes have detached, since a cloud can take long to free a volume whose VM
 * went in mid-detach. No pod has waited for one that several shared, or whose pod left just before the drain.
 */
export async function awaitLastVolumes(drain: Drain, { state }: Memory): Promise<Blocker[]> {
  const { clock, settings } = drain.pass;
  const attached = drain.node?.status?.volumesAttached?.map(({ name }) => name) ?? [];
  if (attached.length === 0) return [];
  const now = clock.now();
  state.emptied ??= { at: now, stayingIds: await volumeIdsOfStayingPods(drain) };
  const { at, stayingIds } = state.emptied;
  const leaving = attached.filter((name) => !stayingIds.some((id) => name.includes(id)));
  const limit = at + settings.machinePvDetachTimeout;
  if (leaving.length === 0 || now >= limit) return [];
  const text = `Waiting until ${formatTime(limit)} for ${leaving.sort().slice(0, 3).join(', ')}${leaving.length > 3 ? ' and more' : ''} to detach`;
  return [{ kind: 'waiting', text, wakeAt: Math.min(recheckAt(at, now), limit) }];
}

/** A CSI volume is attached under its handle, whether or not the machine's driver knows it. */
async function volumeIdsOfStayingPods(drain: Drain): Promise<string[]> {
  const ids: string[] = [];
  for (const pod of drain.staying) {
    for (const claim of claimsOf(pod)) {
      const volume = await volumeBehind(drain, pod, claim);
      const handle = volume?.spec?.csi?.volumeHandle;
      ids.push(...(handle ? [handle] : volume ? await idsOf(drain, volume) : []));
    }
  }
  return ids;
}
