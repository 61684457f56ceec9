import { isConflict, KubeError } from '../../../kube/client/errors.ts';
import { parseDuration } from '../../../kube/kinds/duration.ts';
import type { Machine } from '../../../kube/kinds/machine.ts';
import { formatTime } from '../../../kube/kinds/time.ts';
import { OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { parseTimeout } from '../../../kube/rules/machine-state.ts';
import { annotationOf, isDeleting } from '../../../kube/rules/metadata.ts';
import { setCondition } from '../../../kube/rules/node-conditions.ts';
import { expiryAfter, expiryOf, isFailed, setExpiry } from '../../../kube/rules/preservation.ts';
import { disableScaleDown } from '../../../kube/rules/scale-down.ts';
import { failed, settled } from '../../runtime/outcome.ts';
import { retryDelay } from '../../runtime/settings.ts';
import { drainNode } from '../drain/drain.ts';
import type { MachineScope, Progress } from '../scope.ts';
import { isDrained, preservedCondition, setPreservedTaint } from './marks.ts';

const drainStates = { drained: 'finished', forced: 'finished', waiting: 'pending', failed: 'failed' } as const;

/** The expiry comes first: it is what protects the machine, and what tells a later pass that there are marks to remove. */
export async function preserve(scope: MachineScope, automatic: boolean): Promise<Progress> {
  const expiry = expiryOf(scope.machine) ?? (await startTerm(scope, automatic));
  if (!scope.node || expiry === undefined) return settled;
  try {
    return await markNode(scope, automatic, expiry);
  } catch (error) {
    // Returned rather than thrown, so that the term gets its alarm even if the Node never takes a write.
    if (!(error instanceof KubeError) || isConflict(error)) throw error;
    const message = `The machine is preserved, but its Node could not be marked: ${error.message}`;
    await scope.pass.events.warn(scope.machine, 'PreservationIncomplete', message);
    return failed('retry', message, retryDelay.short);
  }
}

async function markNode(scope: MachineScope, automatic: boolean, expiry: number): Promise<Progress> {
  const { clock } = scope.pass;
  const hasFailed = isFailed(scope.machine);
  await scope.editNode((draft) => {
    disableScaleDown(draft);
    setPreservedTaint(draft, hasFailed, clock.now());
  });
  const result = scope.node && hasFailed && !isDrained(scope.node) && (await drainNode(scope, 'preservation'));
  const drain = result ? drainStates[result.state] : hasFailed ? 'finished' : 'pending';
  await scope.editNodeStatus((draft) => setCondition(draft, preservedCondition(automatic, drain, expiry), clock.now()));
  return result && 'outcome' in result ? result.outcome : settled;
}

async function startTerm(scope: MachineScope, automatic: boolean): Promise<number | undefined> {
  const { clock, settings, events } = scope.pass;
  scope.stage((draft) => {
    if (isDeleting(draft) || expiryOf(draft) !== undefined) return;
    setExpiry(draft, expiryAfter(clock.now(), termOf(draft) ?? settings.machinePreserveTimeout));
  });
  await scope.save();
  const expiry = expiryOf(scope.machine);
  if (expiry !== undefined) {
    const how = automatic ? 'automatically' : 'on request';
    await events.inform(scope.machine, 'Preserved', `Preserved ${how} until ${formatTime(expiry)}.`);
  }
  return expiry;
}

function termOf(machine: Machine): number | undefined {
  const asked = parseDuration(annotationOf(machine, OwnAnnotation.preserveFor)) ?? 0;
  return asked > 0 ? asked : parseTimeout(machine.spec?.machinePreserveTimeout);
}
