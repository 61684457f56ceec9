/** Adoption and release, the same for a set and its machines as for a deployment and its sets. */
import pMap from 'p-map';
import { modify } from '../../kube/client/modify.ts';
import type { MachineDeployment } from '../../kube/kinds/machine-deployment.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import type { KubeObject, NamespacedObject } from '../../kube/kinds/meta.ts';
import { MachineDeployments, type Resource } from '../../kube/kinds/resources.ts';
import {
  controllerOf,
  controllerReference,
  hasFinalizer,
  isControlledBy,
  isDeleting,
} from '../../kube/rules/metadata.ts';
import { selects } from '../../kube/rules/selector.ts';
import { selectorFault } from '../../kube/rules/validation.ts';
import type { Pass } from '../runtime/pass.ts';
import { parallelRequests } from './batch.ts';

export type Owner = MachineSet | MachineDeployment;
export type Claim = 'keep' | 'adopt' | 'release' | 'ignore';

export function judgeClaim(owner: Owner, child: KubeObject): Claim {
  // An owner with a broken selector gets here only to be deleted, and must take its children with it.
  if (isDeleting(owner) && selectorFault(owner.spec)) return isControlledBy(child, owner) ? 'keep' : 'ignore';
  const matches = selects(owner.spec?.selector, child.metadata.labels);
  if (isControlledBy(child, owner)) {
    if (matches) return 'keep';
    return isDeleting(owner) ? 'ignore' : 'release';
  }
  return matches && !controllerOf(child) && !isDeleting(owner) && !isDeleting(child) ? 'adopt' : 'ignore';
}

/** Replaces the controller and keeps other owners. The autoscaler reads only the first reference. */
export function setController(draft: KubeObject, owner: Owner | undefined): void {
  const others = (draft.metadata.ownerReferences ?? []).filter(
    ({ controller, uid }) => !controller && uid !== owner?.metadata.uid,
  );
  draft.metadata.ownerReferences = owner ? [controllerReference(owner), ...others] : others;
}

/** A set is about to be deleted if its deployment is going or gone, and with it whatever the set has adopted. */
async function isGarbage({ cluster }: Pass, owner: Owner): Promise<boolean> {
  const { kind, name = '', uid } = controllerOf(owner) ?? {};
  if (kind !== MachineDeployments.kind) return false;
  const deployment = await cluster.control.get(MachineDeployments, { namespace: owner.metadata.namespace, name });
  if (!deployment || deployment.metadata.uid !== uid) return true;
  return isDeleting(deployment) && !hasFinalizer(deployment, 'orphan');
}

/** Gives the children that the owner now has, or undefined if the owner has changed and the pass must start over. */
export async function claim<O extends Owner, C extends NamespacedObject>(
  pass: Pass,
  [owners, owner]: readonly [Resource<O>, O],
  [children, candidates]: readonly [Resource<C>, readonly C[]],
): Promise<C[] | undefined> {
  const adopts = candidates.some((child) => judgeClaim(owner, child) === 'adopt') && !(await isGarbage(pass, owner));
  const moves: Claim[] = adopts ? ['adopt', 'release'] : ['release'];
  const changesHands = (child: C): boolean => moves.includes(judgeClaim(owner, child));
  const staying = candidates.filter((child) => judgeClaim(owner, child) === 'keep');
  const moving = candidates.filter(changesHands);
  if (moving.length === 0) return staying;

  const fresh = await pass.cluster.control.get(owners, owner.metadata);
  const { uid, generation } = owner.metadata;
  if (fresh?.metadata.uid !== uid || fresh.metadata.generation !== generation || isDeleting(fresh)) return undefined;

  const handOver = async (child: C): Promise<C[]> => {
    const after = await modify(pass.cluster.control, children, child, (draft) => {
      if (changesHands(draft)) setController(draft, judgeClaim(owner, draft) === 'adopt' ? owner : undefined);
    });
    if (!after) return [];
    const kept = judgeClaim(owner, after) === 'keep';
    const ownerName = `${owner.kind} ${owner.metadata.name}`;
    if (kept) await pass.remember(after, `Adopted by ${ownerName}, whose selector matches it.`);
    else if (!controllerOf(after)) await pass.remember(after, `Released by ${ownerName}: its labels no longer match.`);
    return kept ? [after] : [];
  };
  return [...staying, ...(await pMap(moving, handOver, { concurrency: parallelRequests })).flat()];
}
