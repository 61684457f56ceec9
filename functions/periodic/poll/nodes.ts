/** The target's half of the poll: lists its Nodes, and wakes each machine whose Node is not as its last pass saw it. */

import type { Node } from '../../../kube/kinds/core.ts';
import { Nodes } from '../../../kube/kinds/resources.ts';
import { nodeFingerprint, sawNode } from '../../../kube/rules/digest.ts';
import { keyFor, parseKey, periodicKey } from '../../../kube/rules/key.ts';
import { followerNote } from '../../../kube/rules/routing.ts';
import type { Report } from '../../../queue/ports.ts';
import { holdsFinalizerInVain } from '../../node/unclaimed.ts';
import type { Clusters } from '../../runtime/clusters.ts';
import { withoutNeighboursNodes } from '../../runtime/node-followers.ts';
import { failed, gone } from '../../runtime/outcome.ts';
import type { Services } from '../../runtime/services.ts';
import { polledNote } from '../api-health.ts';
import { claimsOn, takeSecretVersion } from './targets.ts';

export async function pollNodes(services: Services, clusters: Clusters, targetId: string): Promise<Report> {
  const { notes, entries, waker, clock, settings } = services;
  const target = await clusters.targetById(targetId, await takeSecretVersion(services, targetId));
  if (!target) return { outcome: gone };
  const claims = await claimsOn(services, target.id);
  if (!claims) return { outcome: gone };
  const namespaces = [...new Set(claims.flatMap(([key]) => parseKey(key)?.scope ?? []))];
  const claimed = new Set(claims.map(([, nodeName]) => nodeName));

  const listedAt = clock.now();
  const fingerprints = new Map<string, string>();
  const held: string[] = [];
  const see = (node: Node): void => {
    const { name } = node.metadata;
    fingerprints.set(name, nodeFingerprint(node));
    if (!claimed.has(name) && holdsFinalizerInVain(node, listedAt, settings)) held.push(name);
  };
  try {
    for await (const node of target.api.scan(Nodes)) see(node);
  } catch (error) {
    // Only probes measure how long an outage lasts.
    await Promise.all(namespaces.map((namespace) => notes.remove(polledNote(namespace))));
    await waker.wake(namespaces.map((namespace) => ({ key: periodicKey('ApiHealth', namespace) })));
    const message = `The target's Nodes cannot be listed: ${(error as Error).message}`;
    return { outcome: failed('nodes-unreadable', message, settings.pollPeriod) };
  }

  const keptFor = settings.machineSafetyApiserverStatuscheckPeriod;
  await Promise.all(namespaces.map((namespace) => notes.set(polledNote(namespace), String(listedAt), keptFor)));

  // A machine that is newer than the pool's lists is known by the note that routes its Node's events.
  const unclaimed = [...fingerprints.keys()].filter((name) => !claimed.has(name));
  const followers = await notes.getMany(unclaimed.map((name) => followerNote(target.id, name)));
  for (const [index, key] of followers.entries()) if (key) claims.push([key, unclaimed[index] ?? '']);

  const abandoned = await withoutNeighboursNodes(services, target, (each) => namespaces.includes(each), held);
  const due = abandoned.map((name) => keyFor('Node', target.id, name));
  const known = await entries.getMany(claims.map(([key]) => key));
  for (const [index, [key, nodeName]] of claims.entries()) {
    const { digest, passedAt = 0 } = known[index] ?? {};
    if (digest !== undefined && passedAt <= listedAt && !sawNode(digest, fingerprints.get(nodeName))) due.push(key);
  }
  if (due.length > 0) await waker.wake(due.map((key) => ({ key })));
  return { outcome: gone };
}
