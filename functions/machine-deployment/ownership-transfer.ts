/**
 * Moving an updated machine to the new set. It is given a label that keeps the set from deleting it as surplus,
 * and loses that label last, so a move that is interrupted anywhere is finished by the next pass.
 */
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { Label } from '../../kube/kinds/wire-keys.ts';
import { phaseOf } from '../../kube/rules/machine-state.ts';
import { isControlledBy, isDeleting, labelOf, setLabel } from '../../kube/rules/metadata.ts';
import { conditionOf } from '../../kube/rules/node-conditions.ts';
import { sizeOf } from '../../kube/rules/replication.ts';
import { allInBatch } from '../machine-set/batch.ts';
import { setController } from '../machine-set/ownership.ts';
import { isInTransit } from '../machine-set/plan.ts';
import { finishUpdate } from './node-marks.ts';
import { editMachine, editNode, type OwnedMachine, setNameOf } from './owned-machines.ts';
import { resize } from './resize.ts';
import { type DeploymentScope, newSetOf, recheckIn } from './scope.ts';

/** The machine's own pass must have seen the result first, since finishing the update removes it from the Node. */
export function isUpdated({ machine, node }: OwnedMachine): boolean {
  const phase = phaseOf(machine);
  return (
    node !== undefined &&
    labelOf(node, Label.updateResult) === 'successful' &&
    conditionOf(machine, 'InPlaceUpdate')?.reason === 'UpdateSuccessful' &&
    phase !== 'InPlaceUpdating' &&
    phase !== 'InPlaceUpdateFailed'
  );
}

export async function moveMachine(
  scope: DeploymentScope,
  member: OwnedMachine,
  from: MachineSet,
  to: MachineSet,
): Promise<void> {
  await editMachine(scope.pass, member, (draft) => {
    if (!isControlledBy(draft, from) || isDeleting(draft)) return;
    setController(draft, to);
    for (const key of Object.keys(from.spec?.template?.metadata?.labels ?? {})) setLabel(draft, key, undefined);
    const labels = to.spec?.template?.metadata?.labels;
    draft.metadata.labels = { ...draft.metadata.labels, ...labels, [Label.updateResult]: 'successful' };
  });
  if (!isControlledBy(member.machine, to)) return;
  await scope.pass.remember(member.machine, `Updated in place, and moved to MachineSet ${to.metadata.name}.`);
}

/** Looks at every set: if the template has changed again, the set that a machine arrived in is old by now. */
export async function finishTransfers(scope: DeploymentScope, owned: readonly OwnedMachine[]): Promise<void> {
  for (const set of scope.sets) {
    const members = owned.filter((member) => setNameOf(member) === set.metadata.name);
    const growth = Math.min(members.length - sizeOf(set), members.filter(({ machine }) => isInTransit(machine)).length);
    if (growth > 0) await resize(scope, set.metadata.name, sizeOf(set) + growth);
  }

  const newSetName = newSetOf(scope)?.metadata.name;
  const arrived = owned.filter(
    (each) => isInTransit(each.machine) || (setNameOf(each) === newSetName && isUpdated(each)),
  );
  const left = await allInBatch(scope.pass, arrived, async (member) => {
    await editNode(scope.pass, member, finishUpdate);
    await editMachine(scope.pass, member, (draft) => setLabel(draft, Label.updateResult, undefined));
  });
  if (left > 0) recheckIn(scope, 0);
}
