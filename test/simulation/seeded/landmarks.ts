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
