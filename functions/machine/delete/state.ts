import type { Machine } from '../../../kube/kinds/machine.ts';
import { attemptOf } from '../../../kube/rules/create-attempt.ts';
import { nodeNameOf, phaseOf } from '../../../kube/rules/machine-state.ts';
import type { Cloud } from '../../cloud/cloud.ts';
import { requireCloud, requireUserData } from '../preconditions.ts';
import type { MachineScope } from '../scope.ts';
import type { Marker } from './markers.ts';

/** What the steps of a deletion hand on to each other within one pass. */
export interface Deletion {
  readonly scope: MachineScope;
  readonly hadFailed: boolean;
  /** Of the step that is running. */
  marker: Marker | undefined;
  /** What the last step achieved, for the description. */
  summary: string;
  isDrainForced: boolean;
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
