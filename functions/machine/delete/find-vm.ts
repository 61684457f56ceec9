/** Before a machine is drained, it must know its Node, that its VM may be deleted, and that no VM is still to come. */

import { Nodes } from '../../../kube/kinds/resources.ts';
import { Label } from '../../../kube/kinds/wire-keys.ts';
import { attemptOf, doubtUntil, mayHaveUnrecordedVm } from '../../../kube/rules/create-attempt.ts';
import { instanceOf, isForceDeleted, nodeNameOf, setNodeName } from '../../../kube/rules/machine-state.ts';
import { createdAt } from '../../../kube/rules/metadata.ts';
import { isLabelValue } from '../../../kube/rules/selector.ts';
import type { Vm } from '../../../providers/driver.ts';
import { type DriverError, hasCode } from '../../../providers/errors.ts';
import type { Waiting } from '../../../queue/ports.ts';
import { awaitLateVm } from '../create/create-vm.ts';
import { hasUsableNodeName, isStale } from '../node/own-node.ts';
import type { MachineScope } from '../scope.ts';
import { chooseVm } from './choose-vm.ts';
import { cloudFor, type Deletion, leaveVm, unlessTargetIsLost } from './state.ts';

/** Records what it finds on the Machine. Gives a wait while a create call may still take effect. */
export async function findVm(deletion: Deletion): Promise<Waiting | undefined> {
  const { scope } = deletion;
  const { pass, machine } = scope;
  const cloud = await cloudFor(scope);
  const askedAt = pass.clock.now();
  try {
    scope.vm = await cloud.status(machine);
  } catch (error) {
    const isRecorded = Boolean(machine.spec?.providerID);
    if (isRecorded && isForceDeleted(machine) && hasCode(error, 'FailedPrecondition'))
      return leaveUntaggedVm(deletion, error);
    deletion.isVmMissing = hasCode(error, 'NotFound');
    const hasSeveral = hasCode(error, 'OutOfRange');
    if (hasSeveral && !isRecorded) scope.vm = await chooseVm(scope, cloud);
    // The delete call goes by the recorded id. Any other error leaves open whether the Node may be drained.
    const canGoOn = hasSeveral && (isRecorded || scope.vm !== undefined);
    if (!canGoOn && !hasCode(error, 'NotFound', 'Unimplemented', 'Uninitialized')) throw error;
  }

  if (scope.vm) await record(deletion, scope.vm);
  else if (mayHaveUnrecordedVm(machine)) {
    const until = doubtUntil(attemptOf(machine), await cloud.traits());
    if (askedAt < until) return awaitLateVm(until, pass.clock.now(), 'the deletion goes on');
  }
  // A VM that the cloud cannot show, or that has ended since, may still have registered.
  const name = nodeNameOf(scope.machine)
    ? undefined
    : await unlessTargetIsLost(deletion, () => findLabelledNode(scope));
  if (name) await scope.edit((draft) => setNodeName(draft, name));
  return undefined;
}

export function leaveUntaggedVm(deletion: Deletion, { message }: DriverError): Promise<undefined> {
  return leaveVm(deletion, `the provider does not take the VM for this cluster's (${message})`);
}

/** The label has no namespace in it, and outlives a machine, so a Node that carries it may be a namesake's. */
async function findLabelledNode({ pass, target, machine }: MachineScope): Promise<string | undefined> {
  const { name } = machine.metadata;
  if (!target || !isLabelValue(name)) return undefined;
  for await (const node of target.scan(Nodes, { labelSelector: `${Label.machineName}=${name}` })) {
    if (!machine.spec?.providerID && createdAt(node) < createdAt(machine)) continue;
    if ((await pass.ownersOf(node.metadata.name)).length === 0) return node.metadata.name;
  }
  return undefined;
}

async function record(deletion: Deletion, vm: Vm): Promise<void> {
  const { scope } = deletion;
  const { machine } = scope;
  const providerID = machine.spec?.providerID;
  if (providerID && (nodeNameOf(machine) || instanceOf(providerID) !== instanceOf(vm.providerID))) return;
  const isNamed = hasUsableNodeName(vm);
  const node = await unlessTargetIsLost(deletion, async () =>
    isNamed ? scope.target?.get(Nodes, { name: vm.nodeName }) : undefined,
  );
  const hasNode = isNamed && scope.target && !(node && isStale(node, machine, vm));
  await scope.edit((draft) => {
    draft.spec = { ...draft.spec, providerID: draft.spec?.providerID || vm.providerID };
    if (hasNode) setNodeName(draft, vm.nodeName);
  });
}
