/**
 * Why a VM or a Node may be deleted. That something is missing is never enough. The only two calls that delete them,
 * `Cloud.delete` and `TargetApi.deleteNode`, each take a piece of evidence and check it here. (A driver's create
 * may itself clear away a VM of its own that failed to start, or a duplicate that has never run.)
 */
import type { Node } from '../../kube/kinds/core.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import { instanceOf, nodeNameOf } from '../../kube/rules/machine-state.ts';
import { isDeleting } from '../../kube/rules/metadata.ts';
import { conditionOf } from '../../kube/rules/node-conditions.ts';
import type { MachineIdentity } from '../../providers/driver.ts';

/** Somebody, or the machine's set, has deleted the Machine. */
interface MachineDeleted {
  readonly kind: 'machine-deleted';
  readonly machine: Machine;
}

export type VmEvidence =
  | MachineDeleted
  /** This very pass has made the VM, and gives it up before the Machine names it. */
  | { readonly kind: 'just-created'; readonly machine: Machine }
  /** The Machine of its name has another VM, which the same listing shows. `nodes` are this VM's. */
  | { readonly kind: 'duplicate'; readonly nodes: readonly Node[] }
  /** Two sweeps, some time apart, found that no Machine accounts for it. */
  | { readonly kind: 'seen-twice'; readonly nodes: readonly Node[] }
  /** An operator was shown the VM, and has confirmed. */
  | { readonly kind: 'confirmed' };

export type NodeEvidence =
  | MachineDeleted
  /** No Machine claims the Node, and the sweep has deleted its VM. */
  | { readonly kind: 'vm-deleted' };

/** Only a fault in a reconciler gets this far. */
export class NoEvidence extends Error {
  override readonly name = 'NoEvidence';
}

export function isReady(node: Node): boolean {
  return conditionOf(node, 'Ready')?.status === 'True';
}

export function checkVmEvidence(vm: MachineIdentity, evidence: VmEvidence): void {
  const flaw = flawForVm(vm, evidence);
  if (flaw) throw new NoEvidence(`The VM of ${vm.metadata.name} is not deleted, since ${flaw}.`);
}

export function checkNodeEvidence(node: Node, evidence: NodeEvidence): void {
  const flaw = flawForNode(node, evidence);
  if (flaw) throw new NoEvidence(`Node ${node.metadata.name} is not deleted, since ${flaw}.`);
}

function flawForVm({ metadata, spec }: MachineIdentity, evidence: VmEvidence): string | false {
  if (evidence.kind === 'confirmed') return false;
  if ('nodes' in evidence) return evidence.nodes.some(isReady) && 'its Node is Ready';
  if (evidence.machine.metadata.uid !== metadata.uid) return 'the evidence is about another Machine';
  const [own, given] = [instanceOf(evidence.machine.spec?.providerID), instanceOf(spec?.providerID)];
  if (evidence.kind === 'just-created') return own === given && 'its Machine names it';
  if (!isDeleting(evidence.machine)) return 'its Machine is not being deleted';
  return own !== undefined && own !== given && 'its Machine has another VM';
}

function flawForNode(node: Node, evidence: NodeEvidence): string | false {
  if (evidence.kind === 'vm-deleted') return isReady(node) && 'it is Ready';
  if (!isDeleting(evidence.machine)) return 'its Machine is not being deleted';
  return nodeNameOf(evidence.machine) !== node.metadata.name && 'the Machine has another Node';
}
