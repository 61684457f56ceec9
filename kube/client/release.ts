/** Takes our finalizers off what upstream would never take them off. A hand-back and an opt-out both end with this. */
import pMap from 'p-map';
import type { Node } from '../kinds/core.ts';
import type { Machine } from '../kinds/machine.ts';
import { Nodes, Secrets } from '../kinds/resources.ts';
import { Finalizer, Label, targetSecret } from '../kinds/wire-keys.ts';
import { nodeNameOf } from '../rules/machine-state.ts';
import { hasFinalizer, labelOf, removeFinalizer } from '../rules/metadata.ts';
import type { KubeApi } from './api.ts';
import { modify } from './modify.ts';

const writesAtOnce = 10;

export interface NodeOwners {
  /** Those of the namespace that is handed back. */
  readonly machines: readonly Machine[];
  /** Asked about any other Node, since namespaces may share a target. */
  isClaimedElsewhere(node: Node): Promise<boolean>;
}

export function claimsNode(machine: Machine, node: Node): boolean {
  return nodeNameOf(machine) === node.metadata.name || labelOf(node, Label.machineName) === machine.metadata.name;
}

/** Upstream before v0.61 does not know the Node finalizer, and later versions add it again. Gives the number removed. */
export async function releaseNodes(target: KubeApi, { machines, isClaimedElsewhere }: NodeOwners): Promise<number> {
  async function release(node: Node): Promise<boolean> {
    if (!hasFinalizer(node, Finalizer.node)) return false;
    if (!machines.some((machine) => claimsNode(machine, node)) && (await isClaimedElsewhere(node))) return false;
    await modify(target, Nodes, node, (draft) => removeFinalizer(draft, Finalizer.node));
    return true;
  }
  return (await pMap(target.scan(Nodes), release, { concurrency: writesAtOnce })).filter(Boolean).length;
}

export async function releaseTargetSecret(control: KubeApi, namespace: string): Promise<void> {
  const secret = await control.get(Secrets, { namespace, name: targetSecret.name });
  if (secret) await modify(control, Secrets, secret, (draft) => removeFinalizer(draft, Finalizer.secret));
}
