/** Which Machine follows a Node, as its passes leave it in Redis. A note may be missing or out of date. */
import { hour } from '../../kube/kinds/duration.ts';
import { shortHash } from '../../kube/rules/digest.ts';
import { parseKey } from '../../kube/rules/key.ts';
import { followerNote } from '../../kube/rules/routing.ts';
import type { Services, Target } from './services.ts';

/** Namespaces may reach one server with credentials of their own, and then each hears of all its Nodes. */
const noteOnServer = (server: string, nodeName: string): string => followerNote(shortHash(server), nodeName);

export async function followNode(
  { notes, settings }: Pick<Services, 'notes' | 'settings'>,
  { id, server }: Omit<Target, 'api'>,
  nodeName: string,
  machineKey: string,
): Promise<void> {
  const names = [followerNote(id, nodeName), noteOnServer(server, nodeName)];
  await Promise.all(names.map((name) => notes.set(name, machineKey, 2 * settings.minResyncPeriod + hour)));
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
