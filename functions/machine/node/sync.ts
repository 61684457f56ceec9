/** Keeps a machine's marks on its Node, and answers the Node's deletion. */

import { isConflict, KubeError } from '../../../kube/client/errors.ts';
import type { Node } from '../../../kube/kinds/core.ts';
import type { Machine } from '../../../kube/kinds/machine.ts';
import { Machines } from '../../../kube/kinds/resources.ts';
import { Finalizer, Label } from '../../../kube/kinds/wire-keys.ts';
import { isBeingCreated } from '../../../kube/rules/machine-state.ts';
import { addFinalizer, createdAt, hasFinalizer, isDeleting, labelOf, setLabel } from '../../../kube/rules/metadata.ts';
import { isLabelValue } from '../../../kube/rules/selector.ts';
import { isMarkedUnmanaged } from '../../node/unclaimed.ts';
import { failed, settled } from '../../runtime/outcome.ts';
import type { Pass } from '../../runtime/pass.ts';
import { retryDelay } from '../../runtime/settings.ts';
import { requireClass } from '../preconditions.ts';
import type { MachineScope, Progress } from '../scope.ts';
import { applyCapacity, applyTemplate, recordCapacity } from './template.ts';

async function isContested(pass: Pass, node: Node): Promise<boolean> {
  return (await pass.ownersOf(node.metadata.name)).length > 1;
}

/** The label is evidence of whose the Node is, so it is not overwritten while that Machine exists. */
async function namesAnotherMachine({ pass, machine }: MachineScope, node: Node): Promise<boolean> {
  const name = labelOf(node, Label.machineName);
  if (!name || name === machine.metadata.name) return false;
  if (await pass.cluster.control.get(Machines, { namespace: machine.metadata.namespace, name })) return true;
  return (await pass.ownersOf(node.metadata.name)).some(({ metadata }) => metadata.name === name);
}

/** The Node of an earlier machine of the same name, which somebody else's finalizer still holds. */
function isLeftOver(node: Node, machine: Machine): boolean {
  return !hasFinalizer(node, Finalizer.node) && createdAt(node) < createdAt(machine);
}

/** Deletes the machine if its Node is being deleted, so that the Node is drained and the VM goes. */
export async function followNodeDeletion(scope: MachineScope): Promise<undefined> {
  const { pass, stored, node } = scope;
  if (!node || !isDeleting(node) || isMarkedUnmanaged(node) || isLeftOver(node, stored)) return;
  if (await isContested(pass, node)) return;
  const machine = await pass.cluster.control.delete(Machines, stored);
  const cause = `Deleted because its Node ${node.metadata.name} was deleted.`;
  await pass.remember(stored, cause, 'deletion');
  await pass.events.inform(stored, 'NodeDeleted', cause);
  scope.adopt(machine);
}

/** A failure is only reported, so that a template which the API server refuses cannot suspend the health checks. */
export async function syncNode(scope: MachineScope): Promise<Progress | undefined> {
  const { pass, machine, node } = scope;
  if (!node || isBeingCreated(machine)) return;
  const mayLabel = isLabelValue(machine.metadata.name) && !(await namesAnotherMachine(scope, node));

  const { nodeTemplate } = await requireClass(scope);
  const capacity = nodeTemplate && (nodeTemplate.virtualCapacity ?? {});
  try {
    // The record is written last, since it is what says which resources to remove.
    if (capacity) await scope.editNodeStatus((draft) => applyCapacity(draft, capacity));
    await scope.editNode((draft) => {
      applyTemplate(draft, machine.spec?.nodeTemplate);
      if (capacity) recordCapacity(draft, capacity);
      if (mayLabel) setLabel(draft, Label.machineName, machine.metadata.name);
      if (!isMarkedUnmanaged(draft)) addFinalizer(draft, Finalizer.node);
    });
    return settled;
  } catch (error) {
    if (!(error instanceof KubeError) || isConflict(error)) throw error;
    const message = `The node template could not be applied to Node ${node.metadata.name}: ${error.message}`;
    if (pass.previous?.message !== message) await pass.events.warn(machine, 'NodeSyncFailed', message);
    return failed('retry', message, retryDelay.short);
  }
}
