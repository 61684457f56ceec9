import pMap from 'p-map';
import type { Query } from '../../kube/client/api.ts';
import { KubeError } from '../../kube/client/errors.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import { Machines, Nodes } from '../../kube/kinds/resources.ts';
import { nodeNameOf, nodeSelector } from '../../kube/rules/machine-state.ts';
import type { Clusters, Targeting } from './clusters.ts';
import { likelyFollower } from './node-followers.ts';
import type { Services, Target } from './services.ts';

/** The machines that name this Node, in the served namespaces with the same target. */
export async function ownersOf(clusters: Clusters, here: Targeting, nodeName: string): Promise<Machine[]> {
  const isOwner = (machine: Machine): boolean => nodeNameOf(machine) === nodeName;
  return machinesOfTarget(clusters, here, { labelSelector: nodeSelector(nodeName) }, isOwner);
}

/** One of those machines, found without a list of every namespace's. Finding none does not show that there is none. */
export async function knownOwnerOf(
  services: Services,
  clusters: Clusters,
  here: Targeting,
  nodeName: string,
): Promise<Machine | undefined> {
  const key = await likelyFollower(services, nodeName);
  if (!key || here.kind !== 'target') return undefined;
  const ref = { namespace: key.scope, name: key.name };
  // Trouble in a namespace that only has a Node of the same name must not fail this pass.
  const machine = await services.connections.control.get(Machines, ref).catch(() => undefined);
  if (!machine || nodeNameOf(machine) !== nodeName) return undefined;
  return (await sharesTarget(clusters, here.target, machine)) ? machine : undefined;
}

/** Doubt about a namespace with this target throws. What goes wrong in one with another target does not matter. */
export async function machinesOfTarget(
  clusters: Clusters,
  here: Targeting,
  query: Query,
  test: (machine: Machine) => boolean = () => true,
): Promise<Machine[]> {
  if (here.kind === 'unusable') throw new KubeError({ status: 0, reason: here.reason, message: here.message });
  if (here.kind === 'none') return [];
  const { target } = here;
  const unlessShared = async (namespace: string, error: unknown): Promise<void> => {
    if (await clusters.mayShare(namespace, target)) throw error;
  };
  const machines = (await clusters.listServed(Machines, query, unlessShared)).filter(test);
  const shares = await pMap(machines, (machine) => sharesTarget(clusters, target, machine), { concurrency: 8 });
  return machines.filter((_, index) => shares[index]);
}

/** One cluster may be reached by several URLs, and then only the UID of the machine's Node tells. */
async function sharesTarget(clusters: Clusters, target: Target, machine: Machine): Promise<boolean> {
  const { namespace } = machine.metadata;
  if (await clusters.mayShare(namespace, target)) return true;
  const name = nodeNameOf(machine);
  const there = await clusters.targetOf(namespace).catch(() => undefined);
  if (!name || there?.kind !== 'target') return false;
  const [ours, theirs] = await Promise.all([
    target.api.get(Nodes, { name }),
    there.target.api.get(Nodes, { name }).catch(() => undefined),
  ]);
  return ours !== undefined && ours.metadata.uid === theirs?.metadata.uid;
}
