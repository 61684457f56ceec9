import { Nodes } from '../../../kube/kinds/resources.ts';
import { Annotation, OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import {
  attemptOf,
  hasOwnAttempt,
  mayHaveUnrecordedVm,
  noteAdoption,
  setAttempt,
  staleNodeDescription,
} from '../../../kube/rules/create-attempt.ts';
import { defaultPriority, phaseOf, setNodeName } from '../../../kube/rules/machine-state.ts';
import { annotationOf, createdAt, setAnnotation } from '../../../kube/rules/metadata.ts';
import type { Vm } from '../../../providers/driver.ts';
import { Deferred, DriverError, InProgress } from '../../../providers/errors.ts';
import { settled } from '../../runtime/outcome.ts';
import { markTarget } from '../claim.ts';
import { measureDuration } from '../metrics.ts';
import { hasUsableNodeName, isStale } from '../node/own-node.ts';
import type { MachineScope, Progress } from '../scope.ts';
import { dropHandle, type SlowCall } from '../slow-calls.ts';
import { addAddresses, keepLastKnownState, report } from '../status.ts';
import type { Creation } from './create-vm.ts';

export async function record(creation: Creation): Promise<Progress | undefined> {
  const { scope, vm } = creation;
  if (!vm) return;
  if (scope.pass.cluster.target && !hasUsableNodeName(vm)) {
    throw new DriverError('Internal', `the node name of VM ${vm.providerID} is empty, or not a valid name`);
  }
  const isNew = mayHaveUnrecordedVm(scope.machine) && hasOwnAttempt(scope.machine);
  if (isNew && (await meetsStaleNode(scope, vm))) return abandon(creation, vm);
  await storeVm(creation, vm, 'create');
  if (isNew) measureDuration(scope, 'create', createdAt(scope.machine));
  return undefined;
}

async function meetsStaleNode({ pass, machine }: MachineScope, vm: Vm): Promise<boolean> {
  if (!pass.cluster.target || vm.nodeName === machine.metadata.name) return false;
  const node = await pass.cluster.target.get(Nodes, { name: vm.nodeName });
  return node !== undefined && isStale(node, machine, vm);
}

/** The new VM would take over another's Node, with its pods and labels. The machine fails first, so that it stays failed. */
async function abandon({ scope, cloud }: Creation, vm: Vm): Promise<Progress> {
  const { pass, machine } = scope;
  scope.stage(
    report('Failed', { type: 'Create', state: 'Failed', description: staleNodeDescription }, pass.clock.now()),
  );
  await scope.save();
  const message = `The new VM ${vm.providerID} would register as Node ${vm.nodeName}, which belongs to another VM, so it is given up.`;
  await pass.events.warn(machine, 'StaleNode', message);
  try {
    await cloud.delete(
      { ...machine, spec: { ...machine.spec, providerID: vm.providerID } },
      { kind: 'just-created', machine },
    );
  } catch (error) {
    if (!(error instanceof DriverError || error instanceof Deferred || error instanceof InProgress)) throw error;
    pass.log.warn({ providerID: vm.providerID, cause: error.message }, 'abandoned VM is left to the orphan sweep');
    return settled;
  }
  const attempt = attemptOf(scope.machine);
  await scope.edit((draft) => setAttempt(draft, attempt && { ...attempt, failed: true }));
  return settled;
}

/** Also for a machine that was deleted meanwhile: this is how its deletion learns of the VM and the Node. */
export async function storeVm({ scope, tokenReceipt }: Creation, vm: Vm, call: SlowCall): Promise<void> {
  const { pass } = scope;
  scope.stage(keepLastKnownState(vm.lastKnownState));
  if (!pass.cluster.target) scope.stage(addAddresses(vm));
  const nodeName = pass.cluster.target && hasUsableNodeName(vm) ? vm.nodeName : undefined;
  if (nodeName) await pass.followNode(nodeName);
  await scope.edit((draft) => {
    // An id with neither a phase nor a note of its own would make the machine seem restored, and so to have joined.
    if (!draft.spec?.providerID && !phaseOf(draft) && !hasOwnAttempt(draft)) noteAdoption(draft, pass.clock.now());
    draft.spec = { ...draft.spec, providerID: vm.providerID };
    if (nodeName) setNodeName(draft, nodeName);
    dropHandle(draft, call);
    if (!annotationOf(draft, Annotation.priority)) setAnnotation(draft, Annotation.priority, `${defaultPriority}`);
    setAnnotation(draft, OwnAnnotation.tokenReceipt, tokenReceipt);
    markTarget(pass, draft);
  });
}
