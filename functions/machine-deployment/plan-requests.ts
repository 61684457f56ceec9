/** Decisions about the autoscaler's requests to remove particular machines. */

import { minute } from '../../kube/kinds/duration.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import type { MachineDeployment } from '../../kube/kinds/machine-deployment.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { parseTime } from '../../kube/kinds/time.ts';
import { Annotation } from '../../kube/kinds/wire-keys.ts';
import { ageSurgeOf } from '../../kube/rules/max-age.ts';
import { isControlledBy } from '../../kube/rules/metadata.ts';
import { pendingReplacementsOf } from '../../kube/rules/pending-replacements.ts';
import { type RemovalRequest, removalDetailsOf } from '../../kube/rules/removal-requests.ts';
import { integerAnnotation, isActive, sizeOf } from '../../kube/rules/replication.ts';

/** Long enough for the autoscaler's cache to show the deletion, so that it does not ask a second time. */
export const requestRetention = 2 * minute;

/** When an entry may be dropped. Undefined while its machine is not being deleted yet. */
export function spentAt(
  request: RemovalRequest,
  machine: Machine | undefined,
  sets: readonly MachineSet[],
): number | undefined {
  // An entry without a time counts from when it was passed to its set.
  const time = request.time ?? Math.max(0, ...sets.map((set) => removalDetailsOf(set).get(request.machine)?.at ?? 0));
  const deletedAt = machine ? parseTime(machine.metadata.deletionTimestamp) : 0;
  return deletedAt === undefined ? undefined : Math.max(deletedAt, time) + requestRetention;
}

/** How far `spec.replicas` has fallen since a set was last sized. */
export function fallFor(set: MachineSet | undefined, replicas: number): number {
  return ((set && integerAnnotation(set, Annotation.desiredReplicas)) ?? replicas) - replicas;
}

export interface Delivery {
  readonly set: MachineSet;
  readonly size: number;
  readonly names: readonly string[];
}

/** Which set is told of which names, and the size that it gets in the same write. `sets` are oldest first. */
export function planDeliveries(
  names: readonly string[],
  machines: ReadonlyMap<string, Machine>,
  sets: readonly MachineSet[],
  deployment: MachineDeployment,
): Delivery[] {
  const replicas = sizeOf(deployment);
  const active = sets.filter(isActive);
  const vacated = new Map(
    sets.flatMap((set) => pendingReplacementsOf(set).map(({ machine }) => [machine, set] as const)),
  );
  const holderOf = (name: string): MachineSet | undefined => {
    const machine = machines.get(name);
    const owner = machine && sets.find((set) => isControlledBy(machine, set));
    return owner ?? vacated.get(name) ?? active.at(-1) ?? sets.at(-1);
  };

  let spent = 0;
  return sets.flatMap((set) => {
    const own = names.filter((name) => holderOf(name) === set);
    if (own.length === 0) return [];
    if (active.length === 1 && isActive(set))
      return [{ set, size: replicas + ageSurgeOf(deployment, set), names: own }];
    const cut = Math.max(0, Math.min(own.length, sizeOf(set), fallFor(set, replicas) - spent));
    spent += cut;
    return [{ set, size: sizeOf(set) - cut, names: own }];
  });
}
