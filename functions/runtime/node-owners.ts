import type { Machine } from '../../kube/kinds/machine.ts';
import { Machines, Nodes } from '../../kube/kinds/resources.ts';
import { Label } from '../../kube/kinds/wire-keys.ts';
import { isLabelValue } from '../../kube/rules/selector.ts';
import type { Clusters, Targeting } from './clusters.ts';
import type { Target } from './services.ts';

/** The machines, in any served namespace, whose Node this is. Doubt throws, since a Node without one may be deleted. */
export async function ownersOf(clusters: Clusters, here: Targeting, nodeName: string): Promise<Machine[]> {
  if (here.kind === 'unusable') throw new Error(here.message);
  if (here.kind === 'none' || !isLabelValue(nodeName)) return [];
  const owners: Machine[] = [];
  for (const machine of await clusters.listServed(Machines, { labelSelector: `${Label.node}=${nodeName}` })) {
    const there = await clusters.targetOf(machine.metadata.namespace);
    if (there.kind === 'unusable') throw new Error('A machine whose target is unusable names a Node of this name.');
    if (there.kind === 'target' && (await isSameNode(here.target, there.target, nodeName))) owners.push(machine);
  }
  return owners;
}

/** One cluster may be reached by several URLs, and then only the Node's UID tells. */
async function isSameNode(a: Target, b: Target, name: string): Promise<boolean> {
  if (a.server === b.server) return true;
  const [one, other] = await Promise.all([a.api.get(Nodes, { name }), b.api.get(Nodes, { name })]);
  return one !== undefined && one.metadata.uid === other?.metadata.uid;
}
