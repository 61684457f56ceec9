/** Whose a Node or a VM is. Names come back and Machines get copied, so that a Machine names one is not enough. */
import type { Node } from '../kinds/core.ts';
import type { Machine } from '../kinds/machine.ts';
import { Finalizer, Label } from '../kinds/wire-keys.ts';
import { keyOf } from './key.ts';
import { hadJoined, instanceOf } from './machine-state.ts';
import { createdAt, hasFinalizer, labelOf } from './metadata.ts';

/** Whether a Node that the machine names runs on the machine's VM, as far as the two objects tell. */
export function isNodeOf(machine: Machine, node: Node): boolean {
  const instance = instanceOf(node.spec?.providerID);
  const own = instanceOf(machine.spec?.providerID);
  if (!instance || instance === own) return true;
  if (!own) return createdAt(node) >= createdAt(machine);
  // A provider may spell the two ids differently throughout. Such a Node got our finalizer when its machine joined.
  const isNamesake = [node.metadata.name, labelOf(node, Label.machineName)].includes(machine.metadata.name);
  return isNamesake && (hasFinalizer(node, Finalizer.node) || !hadJoined(machine));
}

export function shareVm(a: Machine, b: Machine): boolean {
  const identity = ({ spec }: Machine): string | undefined =>
    spec?.providerID && `${/^[^/]*(?=:\/\/)/.exec(spec.providerID)?.[0].toLowerCase()}/${instanceOf(spec.providerID)}`;
  return Boolean(identity(a)) && identity(a) === identity(b);
}

/** Of Machines that claim one VM or Node: the one that the VM's tags name, else the Node's label, else the oldest. */
export function bestClaim(machines: readonly Machine[], taggedName?: string, node?: Node): Machine | undefined {
  const prefer = (name: string | undefined, a: Machine, b: Machine): number =>
    Number(b.metadata.name === name) - Number(a.metadata.name === name);
  return machines.toSorted(
    (a, b) =>
      prefer(taggedName, a, b) ||
      prefer(node && labelOf(node, Label.machineName), a, b) ||
      createdAt(a) - createdAt(b) ||
      (keyOf(a) < keyOf(b) ? -1 : 1),
  )[0];
}
