/** Node names come back, on AWS with the address. So a Node of the right name can still be another VM's. */

import type { Node } from '../../../kube/kinds/core.ts';
import type { Machine } from '../../../kube/kinds/machine.ts';
import { Nodes } from '../../../kube/kinds/resources.ts';
import { keyOf } from '../../../kube/rules/key.ts';
import { instanceOf, nodeNameOf } from '../../../kube/rules/machine-state.ts';
import { createdAt } from '../../../kube/rules/metadata.ts';
import { isNodeOf } from '../../../kube/rules/node-claims.ts';
import { isLabelValue } from '../../../kube/rules/selector.ts';
import type { Vm } from '../../../providers/driver.ts';
import type { Pass } from '../../runtime/pass.ts';
import type { MachineScope } from '../scope.ts';
import { findRival } from './rivals.ts';

export function hasUsableNodeName({ nodeName }: Vm): boolean {
  return Boolean(nodeName) && (isLabelValue(nodeName) || /^[a-z0-9][-a-z0-9.]{0,251}[a-z0-9]$/.test(nodeName));
}

/** Whether the Node that a new VM is to register as was left behind by an earlier one. */
export function isStale(node: Node, machine: Machine, vm: Vm): boolean {
  if (node.metadata.name === machine.metadata.name) return false;
  const instance = instanceOf(node.spec?.providerID);
  return instance ? instance !== instanceOf(vm.providerID) : createdAt(node) < createdAt(machine);
}

/** The Node that the machine names, whoever's it is. */
export async function readNamedNode({ pass, target, machine }: MachineScope): Promise<Node | undefined> {
  const name = nodeNameOf(machine);
  if (!name || !target) return undefined;
  await pass.followNode(name);
  return target.get(Nodes, { name });
}

export async function belongsToAnotherVm(pass: Pass, node: Node, machine: Machine): Promise<boolean> {
  const instance = instanceOf(node.spec?.providerID);
  if (!instance || instance === instanceOf(machine.spec?.providerID)) return false;
  const owners = await pass.ownersOf(node.metadata.name);
  const owner = owners.find((owner) => instanceOf(owner.spec?.providerID) === instance);
  // Reading the Node took its events away from the owner, whose pass takes them back.
  if (owner) await pass.wake(keyOf(owner));
  return owner !== undefined || !isNodeOf(machine, node);
}

export async function readOwnNode(scope: MachineScope): Promise<undefined> {
  const { pass, machine } = scope;
  const node = await readNamedNode(scope);
  if (!node || (await belongsToAnotherVm(pass, node, machine))) return;
  const rival = await findRival(scope, node);
  if (rival) await pass.wake(keyOf(rival.machine));
  else scope.node = node;
}
