/** How patient a drain is. All of it comes from the objects, so it survives any loss of workers or of Redis. */

import type { Node } from '../../../kube/kinds/core.ts';
import { formatDuration, minute, second } from '../../../kube/kinds/duration.ts';
import type { Machine } from '../../../kube/kinds/machine.ts';
import { parseTime } from '../../../kube/kinds/time.ts';
import { Label, OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { isForceDeleted, parseTimeout } from '../../../kube/rules/machine-state.ts';
import { annotationOf, labelOf } from '../../../kube/rules/metadata.ts';
import { conditionOf } from '../../../kube/rules/node-conditions.ts';
import type { Settings } from '../../runtime/settings.ts';

export const evictionSpacing = 20 * second;

/** A kubelet that has been in trouble this long will not stop its pods, so waiting for them is pointless. */
const troubleLimit = 5 * minute;
const healthyStatus = { Ready: 'True', ReadonlyFilesystem: 'False' };

export type Occasion = 'deletion' | 'in-place-update' | 'preservation';

export interface Circumstances {
  readonly occasion: Occasion;
  readonly machine: Machine;
  /** As read in this pass, or undefined if it does not exist. Pods still bound to its name are drained all the same. */
  readonly node: Node | undefined;
  /** When we last became able to act on the cluster. The timeout counts from no earlier. */
  readonly since?: number;
  readonly isVmGone?: boolean;
}

export interface DrainPolicy {
  readonly startedAt: number;
  readonly timeout: number;
  /** Refused evictions after which a pod is deleted outright. */
  readonly maxAttempts: number;
  /** From when the drain is forced, if nothing changes, and why. */
  readonly forcedAt: number;
  readonly cause: string;
}

type Forcing = Pick<DrainPolicy, 'forcedAt' | 'cause'>;

export function drainPolicyOf(circumstances: Circumstances, settings: Settings, now: number): DrainPolicy {
  const { spec } = circumstances.machine;
  const startedAt = Math.max(startOf(circumstances) ?? now, circumstances.since ?? 0);
  const timeout = parseTimeout(spec?.drainTimeout) ?? settings.machineDrainTimeout;
  const ownRetries = spec?.maxEvictRetries ?? -1;
  const retries = ownRetries >= 0 ? ownRetries : settings.machineMaxEvictRetries;
  const byTimeout = { forcedAt: startedAt + timeout, cause: `its timeout of ${formatDuration(timeout)} has passed` };
  const byVm = circumstances.isVmGone ? [{ forcedAt: 0, cause: 'the VM is gone' }] : [];
  const first = [...byLabel(circumstances), ...byVm, ...byConditions(circumstances)].reduce(
    (best, each) => (each.forcedAt < best.forcedAt ? each : best),
    byTimeout,
  );
  return { startedAt, timeout, maxAttempts: Math.min(retries, Math.floor(timeout / evictionSpacing)), ...first };
}

function startOf({ occasion, machine, node }: Circumstances): number | undefined {
  if (occasion === 'preservation') return parseTime(machine.status?.currentStatus?.lastUpdateTime);
  if (occasion === 'in-place-update')
    return parseTime(conditionOf(node ?? machine, 'InPlaceUpdate')?.lastTransitionTime);
  const deletedAt = parseTime(machine.metadata.deletionTimestamp);
  return deletedAt && Math.max(deletedAt, parseTime(annotationOf(machine, OwnAnnotation.drainStart)) ?? 0);
}

function byLabel({ occasion, machine }: Circumstances): Forcing[] {
  const [label, isPresent] =
    occasion === 'deletion'
      ? [Label.forceDeletion, isForceDeleted(machine)]
      : [Label.forceDrain, labelOf(machine, Label.forceDrain) === 'True'];
  return isPresent ? [{ forcedAt: 0, cause: `the machine has the label ${label}` }] : [];
}

function byConditions({ machine, node }: Circumstances): Forcing[] {
  return Object.entries(healthyStatus).flatMap(([type, healthy]) => {
    const condition = conditionOf(node ?? machine, type);
    const since = parseTime(condition?.lastTransitionTime);
    if (!condition || since === undefined || condition.status === healthy) return [];
    const cause = `the Node's condition ${type} has not been ${healthy} for ${formatDuration(troubleLimit)}`;
    return [{ forcedAt: since + troubleLimit, cause }];
  });
}
