/** A machine's deadlines. They come from stored times, so that no restart moves them. */
import { formatDuration, parseDuration } from '../../kube/kinds/duration.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import { Annotation } from '../../kube/kinds/wire-keys.ts';
import { phaseSince } from '../../kube/rules/machine-state.ts';
import { annotationOf, createdAt } from '../../kube/rules/metadata.ts';
import type { Settings } from '../runtime/settings.ts';

export function creationTimeout(machine: Machine, settings: Settings): number {
  return (
    parseDuration(annotationOf(machine, Annotation.effectiveCreationTimeout)) ??
    parseDuration(machine.spec?.creationTimeout) ??
    settings.machineCreationTimeout
  );
}

export function creationDeadline(machine: Machine, settings: Settings): number {
  return createdAt(machine) + creationTimeout(machine, settings);
}

export function describeCreationTimeout(machine: Machine, settings: Settings): string {
  return `the creation timeout of ${formatDuration(creationTimeout(machine, settings))}`;
}

export function healthTimeout(machine: Machine, settings: Settings): number {
  return parseDuration(machine.spec?.healthTimeout) ?? settings.machineHealthTimeout;
}

/** Time in which the cluster may have been unreachable does not count. Undefined when the timeout is turned off. */
export function healthDeadline(machine: Machine, settings: Settings, reachableSince: number): number | undefined {
  if (machine.spec?.disableHealthTimeout) return undefined;
  return Math.max(phaseSince(machine), reachableSince) + healthTimeout(machine, settings);
}

export function inPlaceDeadline(machine: Machine, settings: Settings): number {
  const timeout = parseDuration(machine.spec?.inPlaceUpdateTimeout) ?? settings.machineInplaceUpdateTimeout;
  return phaseSince(machine) + timeout;
}
