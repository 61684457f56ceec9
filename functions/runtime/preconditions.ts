/** Reasons not to start a pass at all. */
import { minute, second } from '../../kube/kinds/duration.ts';
import { Leases, Machines } from '../../kube/kinds/resources.ts';
import { upstreamLeaseNames } from '../../kube/kinds/wire-keys.ts';
import { parseKey } from '../../kube/rules/key.ts';
import { followerNote } from '../../kube/rules/routing.ts';
import type { Outcome } from '../../queue/ports.ts';
import type { Clusters, Targeting } from './clusters.ts';
import { failed, gone, waiting } from './outcome.ts';
import type { Pass } from './pass.ts';
import { retryDelay } from './settings.ts';

export async function holdForUpstream(
  clusters: Clusters,
  namespace: string,
  now: number,
): Promise<Outcome | undefined> {
  try {
    const claim = await clusters.upstreamClaim(namespace);
    if (!claim) return undefined;
    const message = `machine-controller-manager holds the Lease ${namespace}/${claim.lease}. Scale it to zero, and work starts once the take-over delay has passed.`;
    return waiting('upstream-lease', message, Math.min(claim.until, now + 2 * minute));
  } catch (error) {
    const message = `Cannot tell whether machine-controller-manager is at work in ${namespace}: ${(error as Error).message}`;
    return failed('upstream-lease', message, retryDelay.short);
  }
}

/** A Node belongs to no namespace, so it is left alone while any namespace that shares its target is. */
export async function holdForSharers(
  pass: Pass,
  clusters: Clusters,
  isPaused: (namespace: string) => Promise<boolean>,
): Promise<Outcome | undefined> {
  const now = pass.clock.now();
  const owners = (await pass.ownersOf(pass.key.name)).map(({ metadata }) => metadata.namespace);
  // A namespace is paused so that its Machines can be moved away, and then only the note says whose Node this is.
  const follower = parseKey(
    (await pass.notes.get(followerNote(pass.cluster.target?.id ?? 'none', pass.key.name))) ?? '',
  );
  for (const namespace of follower ? [...owners, follower.scope] : owners) {
    if (!(await isPaused(namespace))) continue;
    return waiting('paused', `Namespace ${namespace}, which owns this Node, is paused.`, now + minute);
  }
  for (const name of upstreamLeaseNames) {
    for (const { metadata } of await pass.listServed(Leases, { fieldSelector: `metadata.name=${name}` })) {
      const hold = await holdForUpstream(clusters, metadata.namespace, now);
      if (!hold) continue;
      const targeting = await clusters.targetOf(metadata.namespace);
      if (targeting.kind !== 'target' || targeting.target.id === (pass.cluster.target?.id ?? 'none')) return hold;
    }
  }
  return undefined;
}

/** Nothing can be said about a machine's Node without its cluster, least of all that it is missing. */
export async function holdForTarget(
  pass: Pass,
  { reason, message }: Targeting & { kind: 'unusable' },
): Promise<Outcome> {
  const machine = await pass.cluster.control.get(Machines, { namespace: pass.key.scope, name: pass.key.name });
  if (!machine) return gone;
  await pass.events.warn(machine, reason, message);
  return failed('no-target', message, 2 * second);
}
