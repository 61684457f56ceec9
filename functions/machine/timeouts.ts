/**
 * A machine's deadlines. They come from stored times, so that no restart moves them. `since` is when we last became
 * able to act on the cluster: time in which we were stopped or had the wrong target is not the machine's fault.
 */
import { formatDuration, minute } from '../../kube/kinds/duration.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import { Annotation } from '../../kube/kinds/wire-keys.ts';
import { parseTimeout, phaseOf, phaseSince } from '../../kube/rules/machine-state.ts';
import { annotationOf, createdAt } from '../../kube/rules/metadata.ts';
import type { Settings } from '../runtime/settings.ts';
import { maxAge, readOutages } from './health/outages.ts';
import { suspectTarget } from './preconditions.ts';
import type { MachineScope } from './scope.ts';

type Deadline = (machine: Machine, settings: Settings, since: number) => number;

/** Time for a kubelet to register, if it was cut off by whatever stopped us. */
const lastChance = minute;

export function creationTimeout(machine: Machine, settings: Settings): number {
  return (
    parseTimeout(annotationOf(machine, Annotation.effectiveCreationTimeout)) ??
    parseTimeout(machine.spec?.creationTimeout) ??
    settings.machineCreationTimeout
  );
}

/** A VM went on booting while we could not act, but a machine without one could make no progress. */
export function creationDeadline(machine: Machine, settings: Settings, since: number): number {
  const timeout = creationTimeout(machine, settings);
  const hadVm = phaseOf(machine) === 'Pending' && phaseSince(machine) < since;
  return Math.max(createdAt(machine) + timeout, since + (hadVm ? Math.min(timeout, lastChance) : timeout));
}

export function describeCreationTimeout(machine: Machine, settings: Settings): string {
  return `the creation timeout of ${formatDuration(creationTimeout(machine, settings))}`;
}

export function healthTimeout(machine: Machine, settings: Settings): number {
  return parseTimeout(machine.spec?.healthTimeout) ?? settings.machineHealthTimeout;
}

export function inPlaceDeadline(machine: Machine, settings: Settings, since: number): number {
  const timeout = parseTimeout(machine.spec?.inPlaceUpdateTimeout) ?? settings.machineInplaceUpdateTimeout;
  return Math.max(phaseSince(machine), since) + timeout;
}

/** Once the deadline has passed, this looks at the target, and ends the pass if that is suspect. */
export async function checkedDeadline(scope: MachineScope, deadlineOf: Deadline): Promise<number> {
  const { settings, cluster, clock } = scope.pass;
  const deadline = deadlineOf(scope.machine, settings, cluster.activeSince);
  if (clock.now() < deadline) return deadline;
  const { isTargetSuspect, trustedSince } = await readOutages(scope, maxAge.unjoined);
  if (isTargetSuspect) throw suspectTarget(scope);
  return deadlineOf(scope.machine, settings, Math.max(cluster.activeSince, trustedSince));
}
