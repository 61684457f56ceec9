/** What some seeds must get as far as, or the checks on it would hold for want of a case. */
import type { Event } from '../../../kube/kinds/core.ts';
import type { Machine } from '../../../kube/kinds/machine.ts';
import { OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import type { Change } from '../world/api-server.ts';
import { isAutoPreserved, isLive, namesIn, phaseOf } from './fleet.ts';

const becomes =
  (kind: string, test: (object: Machine) => boolean) =>
  ({ before, object }: Change): boolean =>
    object.kind === kind && test(object as Machine) && !(before && test(before as Machine));

export const landmarks = {
  'failed machines': becomes('Machine', (machine) => phaseOf(machine) === 'Failed'),
  'preserved machines': becomes('Machine', isAutoPreserved),
  'in-place updates': becomes('Machine', (machine) => phaseOf(machine) === 'InPlaceUpdateSuccessful'),
  'drained pods': becomes('Pod', (pod) => !isLive(pod)),
  'collected orphans': becomes('Event', (event) => (event as unknown as Event).reason === 'OrphanVmDeleted'),
  'removals by name': becomes('MachineSet', (set) => namesIn(set, OwnAnnotation.appliedRemovals).length > 0),
};

/** The landmarks that actors and judges report themselves. */
export const witnessed = [
  'a maximum age is set',
  'a budget is closed',
  'a disruption is granted',
  "another controller's VMs show under our tags",
  'a Machine is copied',
  'the target Secret names an empty cluster',
  'a VM loses its ownership tags',
  'Gardener migrates the control plane',
  'Gardener restores the control plane',
  'the objects are lost',
  'a backup is restored, parents first',
  'the shoot hibernates',
  'a zone is cut off',
  'the cloud ends a VM',
  'the watchdog stops the controller',
  'an operator pauses the namespace',
  'upstream returns',
];
