/** The steps of a deletion that change something. */

import { modify } from '../../../kube/client/modify.ts';
import { minute, second } from '../../../kube/kinds/duration.ts';
import type { Machine } from '../../../kube/kinds/machine.ts';
import { Machines } from '../../../kube/kinds/resources.ts';
import { formatTime, parseTime } from '../../../kube/kinds/time.ts';
import { Finalizer, OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { isForceDeleted, nodeNameOf } from '../../../kube/rules/machine-state.ts';
import { annotationOf, removeFinalizer, setAnnotation } from '../../../kube/rules/metadata.ts';
import { hasCode, InProgress } from '../../../providers/errors.ts';
import type { Outcome, Waiting } from '../../../queue/ports.ts';
import type { Cloud } from '../../runtime/cloud/cloud.ts';
import { gone, settled } from '../../runtime/outcome.ts';
import { drainNode } from '../drain/drain.ts';
import { removeVolumeAttachments } from '../drain/volume-attachments.ts';
import { wakeGate } from '../health/meltdown-gate.ts';
import { measureDuration } from '../metrics.ts';
import { readOwnNode } from '../node/own-node.ts';
import type { MachineScope } from '../scope.ts';
import { awaitCall, resume } from '../slow-calls.ts';
import { keepLastKnownState } from '../status.ts';
import { leaveUntaggedVm } from './find-vm.ts';
import { storedMarker } from './markers.ts';
import { cloudFor, type Deletion, unlessTargetIsLost } from './state.ts';

/** How long a forced deletion tries to reach the target for its Node, so that a short outage leaves none behind. */
const nodeDeletionPatience = 10 * second;

export async function drain(deletion: Deletion): Promise<Waiting | undefined> {
  const { scope } = deletion;
  deletion.summary = deletion.isNodeForeign
    ? "The Node is another machine's, and is left alone"
    : 'There is no Node to drain';
  if (deletion.isNodeForeign || !scope.target || !nodeNameOf(scope.machine)) return;
  const now = scope.pass.clock.now();
  const isLate = beginsLate(scope.stored, now);
  const result = await drainNode(scope, 'deletion', isLate ? Math.floor(now / second) * second : 0);
  // Only a drain that takes further passes needs to remember its start.
  if (isLate && 'outcome' in result)
    await scope.edit((draft) => setAnnotation(draft, OwnAnnotation.drainStart, formatTime(now)));
  deletion.isDrainForced = result.state === 'forced';
  deletion.hasDrainError = result.state === 'failed';
  deletion.summary = result.state === 'forced' ? result.message : 'The Node is drained';
  return 'outcome' in result ? result.outcome : undefined;
}

/** Time in which the drain could not begin is not taken from its timeout, or it might be forced before any eviction. */
function beginsLate(machine: Machine, now: number): boolean {
  if (annotationOf(machine, OwnAnnotation.drainStart) === 'held') return true;
  const isFirstPass = (storedMarker(machine) ?? 'findVm') === 'findVm';
  return isFirstPass && now - (parseTime(machine.metadata.deletionTimestamp) ?? now) > minute;
}

export async function deleteVolumeAttachments({ scope, isDrainForced }: Deletion): Promise<undefined> {
  if (scope.target && isDrainForced) await removeVolumeAttachments(scope.target, scope.node);
}

/** Called even without a known VM, since a create that failed half way may have left disks or interfaces. */
export async function deleteVm(deletion: Deletion): Promise<Waiting | undefined> {
  const { scope } = deletion;
  const { machine, pass } = scope;
  const cloud = await cloudFor(scope);
  try {
    const { lastKnownState } = await resume(scope, 'delete', (handle) =>
      cloud.delete(machine, { kind: 'machine-deleted', machine }, handle),
    );
    scope.stage(keepLastKnownState(lastKnownState));
  } catch (error) {
    if (error instanceof InProgress) return awaitCall(scope, 'delete', error.waitMs);
    if (isForceDeleted(machine) && hasCode(error, 'FailedPrecondition') && (await lacksTags(scope, cloud)))
      return leaveUntaggedVm(deletion, error);
    if (!hasCode(error, 'NotFound')) throw error;
  }
  measureDuration(scope, 'delete', parseTime(machine.metadata.deletionTimestamp) ?? pass.clock.now());
  deletion.summary = 'The VM is deleted';
  return undefined;
}

/** A cloud refuses in the same way to delete a VM that is protected or busy. That one is ours, and must not be left. */
function lacksTags({ machine }: MachineScope, cloud: Cloud): Promise<boolean> {
  return cloud.status(machine).then(
    () => false,
    (error) => hasCode(error, 'FailedPrecondition', 'Unimplemented'),
  );
}

export async function deleteNode(deletion: Deletion): Promise<undefined> {
  const { scope } = deletion;
  const { pass, stored } = scope;
  // A Node that was missing is looked for again, since it may have registered while its VM was being deleted.
  if (!scope.node) await unlessTargetIsLost(deletion, () => readOwnNode(scope));
  if (deletion.targetError) {
    const { state, lastUpdateTime } = stored.status?.lastOperation ?? {};
    const failingSince =
      state === 'Failed' && storedMarker(stored) === 'deleteNode' ? parseTime(lastUpdateTime) : undefined;
    if (failingSince === undefined || pass.clock.now() - failingSince < nodeDeletionPatience)
      throw deletion.targetError;
    deletion.summary = 'Its VM is deleted. Its Node is left, since the target cannot be reached.';
    return;
  }
  await scope.editNode((draft) => removeFinalizer(draft, Finalizer.node));
  if (scope.node) await scope.target?.deleteNode(scope.node, { kind: 'machine-deleted', machine: scope.machine });
  deletion.summary = 'Its VM and its Node are deleted.';
}

export async function release({ scope, summary }: Deletion): Promise<Outcome> {
  const outlivesUs = scope.machine.metadata.finalizers?.some((finalizer) => finalizer !== Finalizer.manager);
  if (outlivesUs) await scope.save();
  const { pass, stored } = scope;
  const left = await modify(pass.cluster.control, Machines, stored, (draft) =>
    removeFinalizer(draft, Finalizer.manager),
  );
  await pass.remember(stored, summary);
  await wakeGate(scope);
  return left?.metadata.finalizers?.length ? settled : gone;
}
