/** Takes a deleted machine apart: pods, then VM, then Node, then our finalizer. Every step is safe to repeat. */
import type { Machine } from '../../../kube/kinds/machine.ts';
import { Finalizer, OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { hasYetToJoin, phaseOf } from '../../../kube/rules/machine-state.ts';
import { hasFinalizer, setAnnotation } from '../../../kube/rules/metadata.ts';
import type { Outcome } from '../../../queue/ports.ts';
import { settled } from '../../runtime/outcome.ts';
import { markRestored } from '../claim.ts';
import { releaseToken } from '../create/bootstrap-token.ts';
import { requireClass, UnmetPrecondition } from '../preconditions.ts';
import type { MachineScope } from '../scope.ts';
import { handleOf } from '../slow-calls.ts';
import { findVm } from './find-vm.ts';
import { type Marker, storedMarker } from './markers.ts';
import {
  awaitPreDrainHooks,
  awaitPreTerminateHooks,
  awaitRightAccount,
  awaitTrustedTarget,
  checkOwnership,
} from './preconditions.ts';
import { type Deletion, isUntouched } from './state.ts';
import { describe, recordFailure } from './status.ts';
import { deleteNode, deleteVm, deleteVolumeAttachments, drain, release } from './steps.ts';

/** Each with the marker that a later pass resumes at. A step gives the outcome that ends the pass, or nothing to go on. */
const steps: readonly (readonly [Marker, (deletion: Deletion) => Promise<Outcome | undefined>])[] = [
  ['findVm', findVm],
  ['findVm', checkOwnership],
  ['findVm', awaitRightAccount],
  ['drain', awaitPreDrainHooks],
  ['drain', awaitTrustedTarget],
  ['drain', drain],
  ['deleteVolumeAttachments', deleteVolumeAttachments],
  ['deleteVm', awaitPreTerminateHooks],
  ['deleteVm', deleteVm],
  ['deleteNode', deleteNode],
  ['release', release],
];

export async function deleteMachine(scope: MachineScope): Promise<Outcome> {
  const { machine } = scope;
  if (!hasFinalizer(machine, Finalizer.manager)) return settled;
  const stored = storedMarker(machine);
  const deletion: Deletion = {
    scope,
    marker: stored,
    summary: 'The machine is being deleted',
    isDrainForced: stored === 'deleteVolumeAttachments',
  };
  await scope.edit(rememberPhase);
  // Upstream's MachineSet overwrites the phase, which leaves open whether the machine had joined.
  if (!stored && (hasYetToJoin(machine) || phaseOf(machine) === 'Terminating')) await releaseToken(scope);
  try {
    if (stored !== 'deleteNode' && stored !== 'release') await requireClass(scope);
    // Whoever stored the marker may not have checked, and the Machine may have been edited since.
    const isPastCheck = stored === 'drain' || stored === 'deleteVolumeAttachments' || stored === 'deleteVm';
    if (isPastCheck && handleOf(machine, 'delete') === undefined) await checkOwnership(deletion);

    for (const [marker, step] of steps.slice(stored ? steps.findIndex(([each]) => each === stored) : 0)) {
      if (deletion.isVmForeign && step !== release) continue;
      if (deletion.marker !== marker) describe(Object.assign(deletion, { marker }), 'Processing', deletion.summary);
      const outcome = await step(deletion);
      if (outcome?.kind === 'waiting')
        describe(deletion, deletion.hasDrainError ? 'Failed' : 'Processing', outcome.message);
      if (outcome) return outcome;
    }
    return settled;
  } catch (error) {
    if (error instanceof UnmetPrecondition && isUntouched(machine)) return release(deletion);
    return recordFailure(deletion, error);
  }
}

/** `Terminating` replaces what says that the machine was restored, or that it had failed, which its Node is to be told. */
function rememberPhase(draft: Machine): void {
  markRestored(draft);
  // An earlier release kept the failure in the description.
  const hadFailed =
    phaseOf(draft) === 'Failed' || draft.status?.lastOperation?.description?.startsWith('The machine had failed. ');
  if (hadFailed) setAnnotation(draft, OwnAnnotation.hadFailed, 'true');
}
