/** Deleting a set's machines. */

import { isConflict } from '../../kube/client/errors.ts';
import { modifyAsRead } from '../../kube/client/modify.ts';
import { minute } from '../../kube/kinds/duration.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { MachineSets, Machines } from '../../kube/kinds/resources.ts';
import { Annotation, Finalizer } from '../../kube/kinds/wire-keys.ts';
import { verdictOnFailed } from '../../kube/rules/auto-preservation.ts';
import { isRestored, phaseOf } from '../../kube/rules/machine-state.ts';
import { addFinalizer, createdAt } from '../../kube/rules/metadata.ts';
import { setPendingReplacements } from '../../kube/rules/pending-replacements.ts';
import { isFailed, isPreservedFailed } from '../../kube/rules/preservation.ts';
import { removalDetailsOf } from '../../kube/rules/removal-requests.ts';
import { integerAnnotation, sizeOf } from '../../kube/rules/replication.ts';
import { waiting } from '../runtime/outcome.ts';
import { inBatch, requeue } from './batch.ts';
import { recordJoins } from './halt.ts';
import { updateHooks } from './hooks.ts';
import { raiseCounter } from './names.ts';
import { isCounted, planRemovals, type Removal, slotsOf } from './plan.ts';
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
    defersSurplus: awaitsRestored(scope),
    isSpared: (machine) => verdictOnFailed(machine, scope.nodes.get(machine.metadata.name), now) !== 'delete',
  });

  const leaving = new Set(removals.map(({ machine }) => machine.metadata.name));
  scope.set = await modifyAsRead(pass.cluster.control, MachineSets, set, (draft) => {
    setPendingReplacements(draft, pending);
    recordJoins(draft, scope, removals);
    if (leaving.size > 0) raiseCounter(draft, scope.machines, leaving);
  });
  if (removals.length === 0) return true;

  // A conditional write has just proved what a second read would.
  const fresh = scope.set === set ? await pass.cluster.control.get(MachineSets, set.metadata) : scope.set;
  if (fresh?.metadata.resourceVersion !== scope.set.metadata.resourceVersion) {
    scope.defersDeletions = true;
    return false;
  }
  await deleteMachines(scope, removals);
  return true;
}

/** A restored machine has no phase until its first pass, and would be taken for one that never came up. */
function awaitsRestored(scope: SetScope): boolean {
  const { pass, set, concerns } = scope;
  const unseen = machinesOf(scope).filter((machine) => isCounted(machine) && isRestored(machine) && !phaseOf(machine));
  if (unseen.length === 0 || slotsOf(set, machinesOf(scope)).length <= sizeOf(set)) return false;
  const until = Math.max(pass.cluster.activeSince, ...unseen.map(createdAt)) + minute;
  if (until <= pass.clock.now()) return false;
  const message = 'The set has too many machines. It chooses among them once the restored ones have been looked at.';
  scope.defersDeletions = true;
  concerns.push(waiting('restore-pending', message, until, until));
  return true;
}

export async function deleteMachines(scope: SetScope, removals: readonly Removal[]): Promise<void> {
  const { pass, set } = scope;
  const { left, errors } = await inBatch(pass, removals, async (removal) => {
    const ifUnchanged = removal.cause !== 'set-deleted';
    const machine = await modifyAsRead(pass.cluster.control, Machines, removal.machine, (draft) => {
      // A restored machine may not have had its first pass, and would vanish at once and leave its VM running.
      if (draft.spec?.providerID) addFinalizer(draft, Finalizer.manager);
      // A hook that has only just entered the template must hold this deletion too.
      updateHooks(draft, set);
    });
    recordMachine(scope, machine, await pass.cluster.control.delete(Machines, machine, { ifUnchanged }));
    if (isFailed(machine) && machine.status?.lastOperation?.type === 'HealthCheck') {
      pass.meter.count('mcm_machine_stale_machines_total');
      pass.meter.count('mcm_machine_stale_machines_total', { namespace: set.metadata.namespace });
    }
    await pass.remember(machine, `Deleted by MachineSet ${set.metadata.name}: ${explain(set, removal)}.`, 'deletion');
    await pass.events.inform(set, 'SuccessfulDelete', `Deleted machine: ${machine.metadata.name}`);
  });

  // A conflict means that the machine changed after it was chosen, so the choice is made again.
  const error = errors.find((each) => !isConflict(each));
  if (error) {
    scope.failure = { reason: 'FailedDelete', message: error.message };
    await pass.events.warn(set, 'FailedDelete', `Error deleting: ${error.message}`);
  } else if (left + errors.length > 0) {
    scope.defersDeletions = true;
    scope.concerns.push(requeue(pass, 'deleting-machines', 'More machines are to be deleted; the next pass goes on.'));
  }
}

const namedBecause = {
  autoscaler: 'the cluster-autoscaler asked for its removal',
  rollout: 'a rollout replaced it',
  'max-age': "it had reached its deployment's maximum age",
  surge: 'the set had grown to replace an old machine, which is no longer wanted',
};

function explain(set: MachineSet, { machine, cause }: Removal): string {
  if (cause === 'set-deleted') return 'the set is being deleted';
  if (cause === 'named') return namedBecause[removalDetailsOf(set).get(machine.metadata.name)?.cause ?? 'autoscaler'];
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
