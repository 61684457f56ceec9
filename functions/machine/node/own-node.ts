/** Node names come back, on AWS with the address. So a Node of the right name can still be another VM's. */

import type { Node } from '../../../kube/kinds/core.ts';
import type { Machine } from '../../../kube/kinds/machine.ts';
import { Nodes } from '../../../kube/kinds/resources.ts';
import { Label } from '../../../kube/kinds/wire-keys.ts';
import { keyOf } from '../../../kube/rules/key.ts';
import { instanceOf, nodeNameOf } from '../../../kube/rules/machine-state.ts';
import { createdAt, labelOf } from '../../../kube/rules/metadata.ts';
import { isLabelValue } from '../../../kube/rules/selector.ts';
import type { Vm } from '../../../providers/driver.ts';
import type { Pass } from '../../runtime/pass.ts';
import type { MachineScope } from '../scope.ts';

/** The name goes into a label. */
export function hasUsableNodeName({ nodeName }: Vm): boolean {
  return Boolean(nodeName) && isLabelValue(nodeName);
}

/** Whether the Node that a new VM is to register as was left behind by an earlier one. */
export function isStale(node: Node, machine: Machine, vm: Vm): boolean {
  if (node.metadata.name === machine.metadata.name) return false;
  const instance = instanceOf(node.spec?.providerID);
  return instance ? instance !== instanceOf(vm.providerID) : createdAt(node) < createdAt(machine);
}

/** The Node that the machine names, whoever's it is. */
export async function readNamedNode({ pass, machine }: MachineScope): Promise<Node | undefined> {
  const name = nodeNameOf(machine);
  if (!name || !pass.cluster.target) return undefined;
  await pass.followNode(name);
  return pass.cluster.target.get(Nodes, { name });
}

export async function belongsToAnotherVm(pass: Pass, node: Node, machine: Machine): Promise<boolean> {
  const instance = instanceOf(node.spec?.providerID);
  const own = instanceOf(machine.spec?.providerID);
  if (!instance || !own || instance === own) return false;

  const owners = await pass.ownersOf(node.metadata.name);
  const owner = owners.find((owner) => instanceOf(owner.spec?.providerID) === instance);
  if (owner) {
    // Reading the Node took its events away from the owner, whose pass takes them back.
    await pass.wake(keyOf(owner));
    return true;
  }
  // A provider may spell the two ids differently throughout, which must not cost a fleet its Nodes.
  const { name } = machine.metadata;
  return node.metadata.name !== name && labelOf(node, Label.machineName) !== name;
}

export async function readOwnNode(scope: MachineScope): Promise<undefined> {
  const node = await readNamedNode(scope);
  scope.node = node && (await belongsToAnotherVm(scope.pass, node, scope.machine)) ? undefined : node;
}
