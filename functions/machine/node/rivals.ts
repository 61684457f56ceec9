/** Finds another Machine that has a better claim to this one's VM or Node, as the original of a copy has. */
import type { Node } from '../../../kube/kinds/core.ts';
import type { Machine } from '../../../kube/kinds/machine.ts';
import { Machines } from '../../../kube/kinds/resources.ts';
import { Finalizer, Label } from '../../../kube/kinds/wire-keys.ts';
import { hasOwnAttempt } from '../../../kube/rules/create-attempt.ts';
import { instanceOf, isRestored, nodeNameOf } from '../../../kube/rules/machine-state.ts';
import { hasFinalizer, isDeleting, labelOf } from '../../../kube/rules/metadata.ts';
import { bestClaim, shareVm } from '../../../kube/rules/node-claims.ts';
import { DriverError } from '../../../providers/errors.ts';
import { requireCloud } from '../preconditions.ts';
import { scanAll } from '../scan-all.ts';
import type { MachineScope } from '../scope.ts';

export interface Rival {
  readonly machine: Machine;
  /** Whose claim is to the VM has the Node too. */
  readonly claims: 'vm' | 'node';
}

/** `node` is the one that the machine names. It makes no request when the VM's tags and the Node's label leave no doubt. */
export async function findRival(scope: MachineScope, node: Node | undefined): Promise<Rival | undefined> {
  const { machine } = scope;
  const others = (await readCandidates(scope, node)).filter(
    (other) =>
      other.metadata.uid !== machine.metadata.uid && (!isDeleting(other) || hasFinalizer(other, Finalizer.manager)),
  );
  // The Machine that the tags name may not have recorded its VM yet.
  const onVm = others.filter(
    (other) =>
      shareVm(other, machine) ||
      (!other.spec?.providerID &&
        other.metadata.name === scope.vm?.machineName &&
        other.metadata.namespace === machine.metadata.namespace),
  );
  const vmOwner = onVm.length > 0 ? bestClaim([machine, ...onVm], await taggedName(scope), node) : undefined;
  if (vmOwner) return vmOwner === machine ? undefined : { machine: vmOwner, claims: 'vm' };

  // A Node that has a provider id belongs to whoever has that VM.
  if (!node || node.spec?.providerID) return undefined;
  const nodeOwner = bestClaim(
    [machine, ...others.filter((other) => nodeNameOf(other) === node.metadata.name)],
    undefined,
    node,
  );
  return nodeOwner && nodeOwner !== machine ? { machine: nodeOwner, claims: 'node' } : undefined;
}

async function readCandidates({ pass, target, machine, vm }: MachineScope, node: Node | undefined): Promise<Machine[]> {
  const { name, namespace } = machine.metadata;
  const names = [vm?.machineName, node && labelOf(node, Label.machineName)].filter(Boolean);
  const instances = [machine.spec, vm, node?.spec].map((each) => instanceOf(each?.providerID)).filter(Boolean);
  const isContradicted = names.some((each) => each !== name) || (isDeleting(machine) && new Set(instances).size > 1);
  const isVouchedFor = names.length > 0 && !isContradicted;
  if (!isContradicted && hasOwnAttempt(machine)) return [];
  // Tags and label give only a name, which a copy in another namespace has too.
  if (isVouchedFor && (!isRestored(machine) || pass.settings.namespaces?.length === 1)) return [];

  const nodeName = target && nodeNameOf(machine);
  const onNode = nodeName ? await pass.ownersOf(nodeName) : [];
  const needsAll = Boolean(machine.spec?.providerID) && (isContradicted || (!isVouchedFor && !nodeName));
  return needsAll ? [...onNode, ...(await scanAll(pass.cluster.control, Machines, { namespace }))] : onNode;
}

async function taggedName(scope: MachineScope): Promise<string | undefined> {
  try {
    return (scope.vm ?? (await (await requireCloud(scope)).status(scope.machine))).machineName;
  } catch (error) {
    if (error instanceof DriverError) return undefined;
    throw error;
  }
}
