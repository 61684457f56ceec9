/** Deleting a set's machines. */
import { isConflict } from '../../kube/client/errors.ts';
import { modifyAsRead } from '../../kube/client/modify.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { MachineSets, Machines } from '../../kube/kinds/resources.ts';
import { Annotation } from '../../kube/kinds/wire-keys.ts';
import { verdictOnFailed } from '../../kube/rules/auto-preservation.ts';
import { setPendingReplacements } from '../../kube/rules/pending-replacements.ts';
import { isFailed, isPreservedFailed } from '../../kube/rules/preservation.ts';
import { integerAnnotation, sizeOf } from '../../kube/rules/replication.ts';
import { inBatch, requeue } from './batch.ts';
import { raiseCounter } from './names.ts';
import { planRemovals, type Removal } from './plan.ts';
import { machinesOf, recordMachine, type SetScope } from './scope.ts';

/** Gives false if the set has changed since it was read, in which case nothing was deleted. */
export async function removeUnwanted(scope: SetScope): Promise<boolean> {
  const { pass, set } = scope;
  const now = pass.clock.now();
  const { removals, pending } = planRemovals({
    set,
    machines: machinesOf(scope),
    now,
    hold: pass.settings.failedJoinReplacementHold,
    isSpared: (machine) => verdictOnFailed(machine, scope.nodes.get(machine.metadata.name), now) !== 'delete',
  });

  scope.set = await modifyAsRead(pass.cluster.control, MachineSets, set, (draft) => {
    setPendingReplacements(draft, pending);
    if (removals.length > 0) raiseCounter(draft, scope.machines, 'skip');
  });
  if (removals.length === 0) return true;

  // A conditional write has just proved what a second read would.
  const fresh = scope.set === set ? await pass.cluster.control.get(MachineSets, set.metadata) : scope.set;
  if (fresh?.metadata.resourceVersion !== scope.set.metadata.resourceVersion) return false;
  await deleteMachines(scope, removals);
  return true;
}

export async function deleteMachines(scope: SetScope, removals: readonly Removal[]): Promise<void> {
  const { pass, set } = scope;
  const { left, errors } = await inBatch(pass, removals, async (removal) => {
    const { machine, cause } = removal;
    const ifUnchanged = cause !== 'set-deleted';
    recordMachine(scope, machine, await pass.cluster.control.delete(Machines, machine, { ifUnchanged }));
    if (isFailed(machine) && machine.status?.lastOperation?.type === 'HealthCheck') {
      pass.meter.count('mcm_machine_stale_machines_total');
    }
    await pass.remember(machine, `Deleted by MachineSet ${set.metadata.name}: ${explain(set, removal)}.`);
    await pass.events.inform(set, 'SuccessfulDelete', `Deleted machine: ${machine.metadata.name}`);
  });

  // A conflict means that the machine changed after it was chosen, so the choice is made again.
  const error = errors.find((each) => !isConflict(each));
  if (error) {
    scope.failure = { reason: 'FailedDelete', error };
    await pass.events.warn(set, 'FailedDelete', `Error deleting: ${error.message}`);
  } else if (left + errors.length > 0) {
    scope.concerns.push(requeue(pass, 'deleting-machines', 'More machines are to be deleted; the next pass goes on.'));
  }
}

function explain(set: MachineSet, { machine, cause }: Removal): string {
  if (cause === 'set-deleted') return 'the set is being deleted';
  if (cause === 'autoscaler') return 'the cluster-autoscaler asked for its removal';
  if (cause === 'failed') {
    if (isPreservedFailed(machine)) return 'it had failed, and its preservation ended';
    const description = machine.status?.lastOperation?.description;
    return description ? `it had failed (${description})` : 'it had failed';
  }
  const size = sizeOf(set);
  const inRollout = (integerAnnotation(set, Annotation.desiredReplicas) ?? size) > size;
  if (inRollout) return `a rollout shrank the set to ${size}`;
  return `it was first in the scale-down order, and the set wants only ${size}`;
}
