/** How a creation that goes wrong shows in the machine's status. */

import { KubeError } from '../../../kube/client/errors.ts';
import { formatTime } from '../../../kube/kinds/time.ts';
import { isBeingCreated, isRestored } from '../../../kube/rules/machine-state.ts';
import type { DriverError, ErrorCode } from '../../../providers/errors.ts';
import type { Failed } from '../../../queue/ports.ts';
import { describeError } from '../../runtime/cloud/failures.ts';
import { failed, settled } from '../../runtime/outcome.ts';
import { retryDelay } from '../../runtime/settings.ts';
import { retryAfter } from '../retry-policy.ts';
import type { MachineScope, Progress } from '../scope.ts';
import { awaitCall } from '../slow-calls.ts';
import { keepLastKnownState, report } from '../status.ts';
import { checkedDeadline, creationDeadline, describeCreationTimeout } from '../timeouts.ts';
import { isRace } from './bootstrap-token.ts';

/** Undefined where the creation timeout does not apply. */
export async function deadlineOf(scope: MachineScope): Promise<number | undefined> {
  return isBeingCreated(scope.machine) && !isRestored(scope.machine)
    ? checkedDeadline(scope, creationDeadline)
    : undefined;
}

export async function awaitProgress(
  scope: MachineScope,
  call: 'create' | 'initialize',
  waitMs: number,
): Promise<Progress> {
  const deadline = await deadlineOf(scope);
  if (deadline === undefined || scope.pass.clock.now() < deadline) return awaitCall(scope, call, waitMs, deadline);
  return failOverdue(scope, call === 'initialize' ? 'Uninitialized' : 'DeadlineExceeded');
}

/** Without the Event, a role that may not make tokens would show only as machines that time out. */
export async function awaitToken(
  { pass, machine }: MachineScope,
  error: unknown,
  deadline: number | undefined,
): Promise<Failed> {
  if (!(error instanceof KubeError) || isRace(error)) throw error;
  const message = `The VM is created once its bootstrap token can be made: ${error.message}`;
  await pass.events.warn(machine, 'BootstrapTokenFailed', message);
  return failed('retry', message, error.retryAfterMs ?? retryDelay.short, deadline);
}

/** The last error stays, since its code is how the autoscaler and Gardener learn why the machine failed. */
export async function failOverdue(scope: MachineScope, ownCode?: ErrorCode): Promise<Progress> {
  const { machine, pass } = scope;
  const { state, errorCode = ownCode, description: lastError } = machine.status?.lastOperation ?? {};
  const timedOut = `No VM was created within ${describeCreationTimeout(machine, pass.settings)}.`;
  const description = state === 'Failed' ? `${timedOut} The last error: ${lastError}` : timedOut;
  scope.stage(report('Failed', { type: 'Create', state: 'Failed', description, errorCode }, pass.clock.now()));
  await scope.save();
  await pass.events.warn(machine, 'CreationTimedOut', description);
  return settled;
}

export async function recordFailure(
  scope: MachineScope,
  activity: 'create' | 'initialize',
  error: DriverError,
): Promise<Progress> {
  const { machine, pass } = scope;
  const description =
    activity === 'create'
      ? `Cloud provider message - ${describeError(error)}`
      : `Provider error: ${describeError(error)}. Initialize VM Instance`;
  const deadline = await deadlineOf(scope);
  const overdue = deadline !== undefined && pass.clock.now() >= deadline;
  const phase = overdue ? 'Failed' : 'CrashLoopBackOff';
  const operation = { type: 'Create', state: 'Failed', errorCode: error.code, description } as const;
  scope.stage(keepLastKnownState(error.lastKnownState));
  scope.stage(report(isBeingCreated(machine) ? phase : undefined, operation, pass.clock.now()));
  if (await scope.save()) await pass.events.warn(machine, 'CreationFailed', description);
  if (overdue) return settled;

  const cause = `The provider could not ${activity} the VM (${error.code}): ${error.message}.`;
  const retryMs = retryAfter(activity, error, pass.settings);
  if (deadline === undefined) return failed('retry', cause, retryMs);
  return failed(
    'retry',
    `${cause} It is tried again until ${formatTime(deadline)}, when the machine fails.`,
    retryMs,
    deadline,
  );
}
