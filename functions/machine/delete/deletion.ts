/** Takes a deleted machine apart: pods, then VM, then Node, then our finalizer. Every step is safe to repeat. */
import { isConflict, KubeError } from '../../../kube/client/errors.ts';
import { modify } from '../../../kube/client/modify.ts';
import { Machines, Nodes } from '../../../kube/kinds/resources.ts';
import { parseTime } from '../../../kube/kinds/time.ts';
import { Finalizer } from '../../../kube/kinds/wire-keys.ts';
import { hasYetToJoin, phaseOf } from '../../../kube/rules/machine-state.ts';
import { hasFinalizer, removeFinalizer } from '../../../kube/rules/metadata.ts';
import { DriverError, hasCode } from '../../../providers/errors.ts';
import type { Failed, Outcome, Waiting } from '../../../queue/ports.ts';
import { describeError } from '../../cloud/failures.ts';
import { failed, gone, settled } from '../../runtime/outcome.ts';
import { retryDelay } from '../../runtime/settings.ts';
import { releaseToken } from '../create/bootstrap-token.ts';
import { drainNode } from '../drain/drain.ts';
import { removeVolumeAttachments } from '../drain/volume-attachments.ts';
import { nudgeGate } from '../health/meltdown-gate.ts';
import { measureDuration } from '../metrics.ts';
import { belongsToAnotherVm, readNamedNode, readOwnNode } from '../node/own-node.ts';
import { requireClass, UnmetPrecondition } from '../preconditions.ts';
import { retryAfter } from '../retry-policy.ts';
import type { MachineScope } from '../scope.ts';
import { keepLastKnownState, report } from '../status.ts';
import { findVm } from './find-vm.ts';
import { describeStep, type Marker, storedMarker } from './markers.ts';
import { cloudFor, type Deletion, isUntouched } from './state.ts';

/** A step gives the outcome that ends the pass, or nothing to let the next step run. */
const steps: readonly (readonly [Marker, (deletion: Deletion) => Promise<Outcome | undefined>])[] = [
  ['findVm', findVm],
  ['drain', drain],
  ['deleteVolumeAttachments', deleteVolumeAttachments],
  ['deleteVm', deleteVm],
  ['deleteNode', deleteNode],
  ['release', release],
];

/** Until the Node has been told why it goes, this is the only trace of the phase that `Terminating` replaced. */
const failedPrefix = 'The machine had failed. ';

export async function deleteMachine(scope: MachineScope): Promise<Outcome> {
  const { machine } = scope;
  if (!hasFinalizer(machine, Finalizer.manager)) return settled;
  const stored = storedMarker(machine);
  const deletion: Deletion = {
    scope,
    hadFailed:
      phaseOf(machine) === 'Failed' || (machine.status?.lastOperation?.description?.startsWith(failedPrefix) ?? false),
    marker: stored,
    summary: 'The machine is being deleted',
    isDrainForced: stored === 'deleteVolumeAttachments',
  };
  // Upstream's MachineSet overwrites the phase, which leaves open whether the machine had joined.
  if (!stored && (hasYetToJoin(machine) || phaseOf(machine) === 'Terminating')) await releaseToken(scope);
  try {
    if (stored !== 'deleteNode' && stored !== 'release') await requireClass(scope);
    for (const [marker, step] of steps.slice(stored ? steps.findIndex(([each]) => each === stored) : 0)) {
      if (deletion.marker !== marker) describe(Object.assign(deletion, { marker }), 'Processing', deletion.summary);
      const outcome = await step(deletion);
      if (outcome?.kind === 'waiting' && marker !== 'drain') describe(deletion, 'Processing', outcome.message);
      if (outcome) return outcome;
    }
    return settled;
  } catch (error) {
    if (error instanceof UnmetPrecondition && isUntouched(machine)) return release(deletion);
    return recordFailure(deletion, error);
  }
}

async function drain(deletion: Deletion): Promise<Waiting | undefined> {
  const { scope } = deletion;
  const node = await readNamedNode(scope);
  if (node && (await belongsToAnotherVm(scope.pass, node, scope.machine))) {
    deletion.summary = `Node ${node.metadata.name} belongs to another VM, and is left alone`;
    return;
  }
  scope.node = node;
  const result = await drainNode(scope, 'deletion', deletion.hadFailed);
  if ('outcome' in result) {
    describe(deletion, result.state === 'failed' ? 'Failed' : 'Processing', result.outcome.message);
    return result.outcome;
  }
  deletion.isDrainForced = result.state === 'forced';
  deletion.summary = result.state === 'forced' ? result.message : 'No pod is left to drain';
  return undefined;
}

async function deleteVolumeAttachments({ scope, isDrainForced }: Deletion): Promise<undefined> {
  const { target } = scope.pass.cluster;
  if (!target || !isDrainForced) return;
  if (!scope.node) await readOwnNode(scope);
  await removeVolumeAttachments(target, scope.node);
}

/** Called even without a known VM, since a create that failed half way may have left disks or interfaces. */
async function deleteVm(deletion: Deletion): Promise<undefined> {
  const { scope } = deletion;
  const cloud = await cloudFor(scope);
  await scope.save();
  try {
    scope.stage(keepLastKnownState((await cloud.delete(scope.machine)).lastKnownState));
  } catch (error) {
    if (!hasCode(error, 'NotFound')) throw error;
  }
  measureDuration(scope, 'delete', parseTime(scope.machine.metadata.deletionTimestamp) ?? scope.pass.clock.now());
  deletion.summary = 'The VM is deleted';
}

async function deleteNode({ scope }: Deletion): Promise<undefined> {
  // A Node that was missing is looked for again, since it may have registered while its VM was being deleted.
  if (!scope.node) await readOwnNode(scope);
  await scope.editNode((draft) => removeFinalizer(draft, Finalizer.node));
  if (scope.node) await scope.pass.cluster.target?.delete(Nodes, scope.node);
}

async function release({ scope }: Deletion): Promise<Outcome> {
  const outlivesUs = scope.machine.metadata.finalizers?.some((finalizer) => finalizer !== Finalizer.manager);
  if (outlivesUs) await scope.save();
  const { pass, stored } = scope;
  const left = await modify(pass.cluster.control, Machines, stored, (draft) =>
    removeFinalizer(draft, Finalizer.manager),
  );
  await pass.remember(stored, 'Its VM and its Node are deleted.');
  await nudgeGate(scope);
  return left?.metadata.finalizers?.length ? settled : gone;
}

function describe(deletion: Deletion, state: 'Processing' | 'Failed', text: string, errorCode?: string): void {
  const { scope, marker = 'findVm' } = deletion;
  const prefix = deletion.hadFailed && (marker === 'findVm' || marker === 'drain') ? failedPrefix : '';
  const description = describeStep(prefix + text, marker);
  scope.stage(report('Terminating', { type: 'Delete', state, description, errorCode }, scope.pass.clock.now()));
}

async function recordFailure(deletion: Deletion, error: unknown): Promise<Failed> {
  const { scope } = deletion;
  const { pass, machine } = scope;
  let outcome: Failed;
  if (error instanceof DriverError) {
    const finding = deletion.marker === 'findVm';
    const message = `The provider could not ${finding ? 'look up' : 'delete'} the VM: ${describeError(error)}`;
    outcome = failed('retry', message, retryAfter(finding ? 'findForDeletion' : 'delete', error, pass.settings));
    scope.stage(keepLastKnownState(error.lastKnownState));
  } else if (error instanceof KubeError && !isConflict(error)) {
    outcome = failed('retry', `The deletion met an error of the API server: ${error.message}`, retryDelay.short);
  } else {
    if (error instanceof UnmetPrecondition) describe(deletion, 'Failed', error.message);
    throw error;
  }
  describe(deletion, 'Failed', outcome.message, error instanceof DriverError ? error.code : undefined);
  if (await scope.save()) await pass.events.warn(machine, 'DeletionFailed', outcome.message);
  return outcome;
}
