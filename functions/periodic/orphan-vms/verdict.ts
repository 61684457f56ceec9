/** Which of a class's listed VMs no Machine accounts for, and what the evidence allows for each. */
import type { Node } from '../../../kube/kinds/core.ts';
import type { Machine } from '../../../kube/kinds/machine.ts';
import { Label } from '../../../kube/kinds/wire-keys.ts';
import type { SpareReason } from '../../../kube/rules/cluster-status.ts';
import { attemptOf, claimsUnrecordedVm, doubtUntil } from '../../../kube/rules/create-attempt.ts';
import { instanceOf, isBeingCreated, phaseOf } from '../../../kube/rules/machine-state.ts';
import { labelOf } from '../../../kube/rules/metadata.ts';
import type { ListedVm, Traits } from '../../../providers/driver.ts';
import { isReady } from '../../runtime/evidence.ts';

/** A duplicate may go at once, and a stray once a second sweep has found it too. */
export type Verdict = 'keep' | 'duplicate' | 'stray' | SpareReason;

/** What holds for a whole listing. */
export interface Circumstances {
  /** Those with a Ready Node come last. */
  readonly listed: readonly ListedVm[];
  readonly traits: Traits;
  readonly now: number;
  /** How many of the listed VMs have no Machine at all. */
  readonly machineless: number;
  /** Whether the VMs without a namespace tag are shown to be ours, as a group or this one by its name. */
  isOurs(vm: ListedVm): boolean;
  /** Gardener is deleting the shoot, and wants no VM left. */
  readonly isShootDeleted: boolean;
  /** Why the target's Nodes prove nothing, if they do not. */
  readonly doubtAboutNodes: 'nodes-unreadable' | 'target-suspect' | undefined;
}

const brake = { vms: 3, share: 0.1 };

/** `machine` is the one of the VM's name, and `nodes` are the VM's own. */
export function judge(
  vm: ListedVm,
  machine: Machine | undefined,
  nodes: readonly Node[],
  circumstances: Circumstances,
): Verdict {
  const { listed, machineless, doubtAboutNodes } = circumstances;
  if (machine && accountsFor(machine, vm, circumstances)) return 'keep';
  if (doubtAboutNodes) return doubtAboutNodes;
  if (nodes.some(isReady)) return 'node-ready';

  const own = instanceOf(machine?.spec?.providerID);
  if (own) return listed.some(({ providerID }) => instanceOf(providerID) === own) ? 'duplicate' : 'only-vm';
  if (machine || circumstances.isShootDeleted) return 'stray';
  if (machineless > brake.vms && machineless > brake.share * listed.length) return 'too-many';
  return vm.namespace || circumstances.isOurs(vm) ? 'stray' : 'not-ours';
}

export function accountsFor(
  machine: Machine,
  vm: ListedVm,
  { listed, traits, now }: Pick<Circumstances, 'listed' | 'traits' | 'now'>,
): boolean {
  const own = instanceOf(machine.spec?.providerID);
  if (own === instanceOf(vm.providerID) || isBeingCreated(machine)) return true;
  if (own) return false;
  if (now < doubtUntil(attemptOf(machine), traits)) return true;
  // Only through a VM can the machine's deletion learn of its Node, and drain and delete that.
  const isLast = listed.findLast(({ machineName }) => machineName === vm.machineName) === vm;
  if (isLast && claimsUnrecordedVm(machine)) return true;
  // A living machine that has lost its id is about to adopt this VM again.
  return phaseOf(machine) !== 'Failed' && phaseOf(machine) !== 'Terminating';
}

/** A provider may spell a Node's id unlike its VM's, so a Node whose id is no listed VM's goes by its name. */
export function runsOn(node: Node, { providerID, machineName }: ListedVm, listed: ReadonlySet<unknown>): boolean {
  const instance = instanceOf(node.spec?.providerID);
  if (listed.has(instance)) return instance === instanceOf(providerID);
  return node.metadata.name === machineName || labelOf(node, Label.machineName) === machineName;
}
