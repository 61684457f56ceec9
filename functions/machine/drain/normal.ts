import pMap from 'p-map';
import type { Pod } from '../../../kube/kinds/core.ts';
import { type Blocker, describeWait } from './blockers.ts';
import { advanceClaimPods } from './claim-pods.ts';
import { Evictor } from './eviction.ts';
import { awaitLastVolumes } from './last-volumes.ts';
import { loadMemory } from './memory.ts';
import { claimsOf, parallelPods } from './pods.ts';
import type { Drain } from './request.ts';

/** One step of a normal drain. Pods without claims all go at once, while those with claims take turns. */
export async function evictPods(drain: Drain, pods: readonly Pod[]): Promise<Blocker[]> {
  const memory = await loadMemory(drain, pods);
  const evictor = new Evictor(drain, memory);
  const plain = pods.filter((pod) => claimsOf(pod).length === 0);
  const withClaims = pods.filter((pod) => claimsOf(pod).length > 0);

  const groups = await Promise.all([
    advanceClaimPods(drain, memory, evictor, withClaims),
    pMap(plain, async (pod) => (await evictor.removePromptly(pod)) ?? evictor.stopping(pod), {
      concurrency: parallelPods,
    }),
  ]);
  const blockers = groups.flat();
  if (blockers.length > 0) memory.state.emptied = undefined;
  else if (drain.occasion === 'deletion') blockers.push(...(await awaitLastVolumes(drain, memory)));
  await memory.save();
  await announceTrouble(drain, blockers);
  return blockers;
}

async function announceTrouble({ pass, machine, policy }: Drain, blockers: readonly Blocker[]): Promise<void> {
  const troubles = blockers.filter(({ kind }) => kind !== 'waiting');
  if (troubles.length === 0) return;
  const reason = troubles.some(({ kind }) => kind === 'error') ? 'DrainFailed' : 'DrainBlocked';
  await pass.events.warn(machine, reason, describeWait(troubles, policy.forcedAt));
}
