/** The machine's side of an in-place update: it drains the Node, and tells the updater and the deployment how things stand. */

import type { Node } from '../../../kube/kinds/core.ts';
import { Label } from '../../../kube/kinds/wire-keys.ts';
import { isBeingCreated } from '../../../kube/rules/machine-state.ts';
import { isDeleting, labelOf } from '../../../kube/rules/metadata.ts';
import { conditionOf, setCondition } from '../../../kube/rules/node-conditions.ts';
import { settled } from '../../runtime/outcome.ts';
import { drainNode } from '../drain/drain.ts';
import { updateFailureOf } from '../health/phases.ts';
import type { MachineScope, Progress } from '../scope.ts';
import { report } from '../status.ts';

const type = 'InPlaceUpdate';

const messages = {
  CandidateForUpdate: 'The Node is a candidate for an in-place update',
  SelectedForUpdate: 'The Node is being drained for an in-place update',
  DrainSuccessful: 'The Node is drained',
  ReadyForUpdate: 'The Node is ready to be updated',
  UpdateSuccessful: 'The in-place update succeeded',
} as const;

type Reason = keyof typeof messages | 'UpdateFailed';

/** The reason that the Node's condition takes next, or undefined if it stays. */
export function nextReason(node: Node, drained: boolean): Reason | undefined {
  const reason = conditionOf(node, type)?.reason;
  const result = labelOf(node, Label.updateResult);
  if (reason === 'SelectedForUpdate') return drained ? 'DrainSuccessful' : undefined;
  if (reason === 'DrainSuccessful') return 'ReadyForUpdate';
  if (labelOf(node, Label.candidateForUpdate) === undefined) return undefined;
  if (!reason || (reason === 'UpdateSuccessful' && result === undefined)) return 'CandidateForUpdate';
  if (reason === 'CandidateForUpdate' && labelOf(node, Label.selectedForUpdate) !== undefined) {
    return 'SelectedForUpdate';
  }
  if (result === 'successful' && reason !== 'UpdateSuccessful') return 'UpdateSuccessful';
  return result === 'failed' && reason !== 'UpdateFailed' ? 'UpdateFailed' : undefined;
}

export async function updateInPlace(scope: MachineScope): Promise<Progress> {
  const { clock } = scope.pass;
  if (isBeingCreated(scope.machine)) return settled;
  await advanceCondition(scope, false);
  if (conditionOf(scope.node, type)?.reason !== 'SelectedForUpdate') return settled;

  const drain = await drainNode(scope, 'in-place-update');
  if ('outcome' in drain) {
    const description = drain.outcome.message;
    scope.stage(report(undefined, { type: 'DrainNode', state: 'Processing', description }, clock.now()));
    return drain.outcome;
  }

  // The updater may take the Node down as soon as it is told, and that must not look like ill health.
  const description = 'The Node is drained, and waits for its updater';
  scope.stage(report('InPlaceUpdating', { type, state: 'Processing', description }, clock.now()));
  await scope.save();
  if (!isDeleting(scope.machine)) await advanceCondition(scope, true);
  return settled;
}

async function advanceCondition(scope: MachineScope, drained: boolean): Promise<void> {
  while (scope.node && nextReason(scope.node, drained)) {
    await scope.editNodeStatus((draft) => {
      const reason = nextReason(draft, drained);
      if (!reason) return;
      const message = reason === 'UpdateFailed' ? updateFailureOf(draft) : messages[reason];
      setCondition(draft, { type, status: 'True', reason, message }, scope.pass.clock.now());
    });
  }
}
