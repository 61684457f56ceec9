import { KubeError } from '../../../kube/client/errors.ts';
import type { Machine } from '../../../kube/kinds/machine.ts';
import { attemptOf } from '../../../kube/rules/create-attempt.ts';
import { isForceDeleted, nodeNameOf, phaseOf } from '../../../kube/rules/machine-state.ts';
import type { Cloud } from '../../runtime/cloud/cloud.ts';
import { requireCloud, requireUserData } from '../preconditions.ts';
import type { MachineScope } from '../scope.ts';
import type { Marker } from './markers.ts';

/** What the steps of a deletion hand on to each other within one pass. */
export interface Deletion {
  readonly scope: MachineScope;
  /** Of the step that is running. */
  marker: Marker | undefined;
  /** What the last step achieved, for the description. */
  summary: string;
  isDrainForced: boolean;
  hasDrainError?: boolean;
  /** The provider has just said that it does not find the VM. */
  isVmMissing?: boolean;
  /** The Node that the machine names is somebody else's. */
  isNodeForeign?: boolean;
  /** The VM is somebody else's, so only the Machine goes. */
  isVmForeign?: boolean;
  /** Why a forced deletion does without its target. */
  targetError?: KubeError;
}

/** No driver call was ever made for it, so there is nothing to take apart. */
export function isUntouched(machine: Machine): boolean {
  return !phaseOf(machine) && !machine.spec?.providerID && !nodeNameOf(machine) && !attemptOf(machine);
}

export async function cloudFor(scope: MachineScope): Promise<Cloud> {
  const cloud = await requireCloud(scope);
  // What kept the VM from being created, such as a mistyped Secret name, would make every call fail too.
  if (isUntouched(scope.stored)) requireUserData(cloud);
  return cloud;
}

export async function leaveVm(deletion: Deletion, because: string): Promise<undefined> {
  const { pass, machine } = deletion.scope;
  deletion.isVmForeign = true;
  deletion.summary = `The VM ${machine.spec?.providerID} and its Node are left alone, since ${because}.`;
  await pass.events.warn(machine, 'VmLeft', deletion.summary);
}

/** With `force-deletion`, the VM goes even if its cluster is gone for good. Later steps of the pass then see no target. */
export async function unlessTargetIsLost<T>(deletion: Deletion, read: () => Promise<T>): Promise<T | undefined> {
  try {
    return await read();
  } catch (error) {
    if (!(error instanceof KubeError) || error.status === 429 || !isForceDeleted(deletion.scope.machine)) throw error;
    deletion.targetError = error;
    deletion.scope.target = undefined;
    return undefined;
  }
}
