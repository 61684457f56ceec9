/** Which Machine follows a Node, as its passes leave it in Redis. A note may be missing or out of date. */
import { hour } from '../../kube/kinds/duration.ts';
import { shortHash } from '../../kube/rules/digest.ts';
import { type Key, namespaceOfTarget, parseKey } from '../../kube/rules/key.ts';
import { followerNote } from '../../kube/rules/routing.ts';
import type { Services, Target } from './services.ts';

/** Namespaces may reach one server with credentials of their own, and then each hears of all its Nodes. */
const noteOnServer = (server: string, nodeName: string): string => followerNote(shortHash(server), nodeName);

/** One cluster may also be reached by several URLs. Other clusters may have Nodes of this name, so it is only a hint. */
const noteOnAnyTarget = (nodeName: string): string => followerNote('*', nodeName);

export async function followNode(
  { notes, settings }: Pick<Services, 'notes' | 'settings'>,
  { id, server }: Omit<Target, 'api'>,
  nodeName: string,
  machineKey: string,
): Promise<void> {
  const names = [followerNote(id, nodeName), noteOnServer(server, nodeName)];
  if (namespaceOfTarget(id)) names.push(noteOnAnyTarget(nodeName));
  await Promise.all(names.map((name) => notes.set(name, machineKey, 2 * settings.minResyncPeriod + hour)));
}

/** The Machine that last followed a Node of this name through a target Secret, in whichever cluster. */
export async function likelyFollower({ notes }: Pick<Services, 'notes'>, nodeName: string): Promise<Key | undefined> {
  return parseKey((await notes.get(noteOnAnyTarget(nodeName))) ?? '');
}

/** Leaves out the Nodes that a living machine of another namespace follows, which spares each a list of Machines. */
export async function withoutNeighboursNodes(
  { notes, entries }: Pick<Services, 'notes' | 'entries'>,
  { server }: Pick<Target, 'server'>,
  isOurs: (namespace: string) => boolean,
  nodeNames: readonly string[],
): Promise<string[]> {
  if (nodeNames.length === 0) return [];
  const followers = await notes.getMany(nodeNames.map((name) => noteOnServer(server, name)));
  const neighbours = followers.flatMap((key) => (key && !isOurs(parseKey(key)?.scope ?? '') ? [key] : []));
  const known = neighbours.length > 0 ? await entries.getMany(neighbours) : [];
  const living = new Set<unknown>(neighbours.filter((_, index) => known[index]));
  return nodeNames.filter((_, index) => !living.has(followers[index]));
}
