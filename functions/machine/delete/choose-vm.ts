/**
 * Create calls that arrive late can leave several VMs for a machine that has recorded none. Its deletion goes on with
 * one of them, and the sweep deals with the others.
 */
import type { Node } from '../../../kube/kinds/core.ts';
import { Nodes } from '../../../kube/kinds/resources.ts';
import { instanceOf } from '../../../kube/rules/machine-state.ts';
import type { ListedVm, VmStatus } from '../../../providers/driver.ts';
import { hasCode } from '../../../providers/errors.ts';
import type { Cloud } from '../../runtime/cloud/cloud.ts';
import { isReady } from '../../runtime/evidence.ts';
import { hasUsableNodeName } from '../node/own-node.ts';
import { type Deletion, unlessTargetIsLost } from './state.ts';

interface Candidate {
  readonly vm: VmStatus;
  /** The Node of the name that the VM registers under. */
  readonly node: Node | undefined;
}

/** Gives none unless all the VMs carry this namespace's tag, since one without it may be a namesake's elsewhere. */
export async function chooseVm(deletion: Deletion, cloud: Cloud): Promise<VmStatus | undefined> {
  const { scope } = deletion;
  const { machine } = scope;
  const { name, namespace } = machine.metadata;
  const listed = await cloud.list().catch((error): ListedVm[] => {
    if (hasCode(error, 'Unimplemented')) return [];
    throw error;
  });
  const named = listed.filter((vm) => vm.machineName === name);
  if (named.some((vm) => vm.namespace !== namespace)) return undefined;

  const candidates: Candidate[] = [];
  for (const { providerID } of named) {
    const vm = await cloud.status({ ...machine, spec: { ...machine.spec, providerID } });
    const node = await unlessTargetIsLost(deletion, async () =>
      hasUsableNodeName(vm) ? scope.target?.get(Nodes, { name: vm.nodeName }) : undefined,
    );
    candidates.push({ vm, node });
  }
  return likeliestToRunPods(candidates);
}

/** Only the deletion drains a Node, and the sweep spares a VM whose Node is Ready. */
function likeliestToRunPods(candidates: readonly Candidate[]): VmStatus | undefined {
  const rank = ({ vm, node }: Candidate): number => {
    const instance = instanceOf(node?.spec?.providerID);
    const isAnothers = candidates.some((other) => other.vm !== vm && instanceOf(other.vm.providerID) === instance);
    if (!node || isAnothers) return 0;
    return isReady(node) ? 2 : 1;
  };
  return candidates.toSorted((a, b) => rank(b) - rank(a))[0]?.vm;
}
