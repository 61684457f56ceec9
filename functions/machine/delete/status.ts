/** How a deletion shows in the machine's status. */

import { isConflict, KubeError } from '../../../kube/client/errors.ts';
import { Label } from '../../../kube/kinds/wire-keys.ts';
import { DriverError } from '../../../providers/errors.ts';
import type { Failed } from '../../../queue/ports.ts';
import { describeError } from '../../runtime/cloud/failures.ts';
import { failed } from '../../runtime/outcome.ts';
import { retryDelay } from '../../runtime/settings.ts';
import { UnmetPrecondition } from '../preconditions.ts';
import { retryAfter } from '../retry-policy.ts';
import { keepLastKnownState, report } from '../status.ts';
import { describeStep } from './markers.ts';
import type { Deletion } from './state.ts';

export function describe(deletion: Deletion, state: 'Processing' | 'Failed', text: string, errorCode?: string): void {
  const { scope, marker = 'findVm' } = deletion;
  const description = describeStep(text, marker);
  scope.stage(report('Terminating', { type: 'Delete', state, description, errorCode }, scope.pass.clock.now()));
}

export async function recordFailure(deletion: Deletion, error: unknown): Promise<Failed> {
  const { scope } = deletion;
  const { pass, machine } = scope;
  let outcome: Failed;
  if (error instanceof DriverError) {
    const finding = deletion.marker === 'findVm';
    const wayOut =
      finding && error.code === 'FailedPrecondition'
        ? `. With the label ${Label.forceDeletion}=True the Machine goes, and its VM and Node stay`
        : '';
    const message = `The provider could not ${finding ? 'look up' : 'delete'} the VM: ${describeError(error)}${wayOut}`;
    outcome = failed('retry', message, retryAfter(finding ? 'findForDeletion' : 'delete', error, pass.settings));
    scope.stage(keepLastKnownState(error.lastKnownState));
  } else if (error instanceof KubeError && !isConflict(error) && error.status !== 429) {
    outcome = failed('retry', `The deletion met an error of the API server: ${error.message}`, retryDelay.short);
  } else {
    if (error instanceof UnmetPrecondition) describe(deletion, 'Failed', error.message);
    throw error;
  }
  describe(deletion, 'Failed', outcome.message, error instanceof DriverError ? error.code : undefined);
  if (await scope.save()) await pass.events.warn(machine, 'DeletionFailed', outcome.message);
  return outcome;
}
