/** The machine's side of an in-place update: it drains the Node, and tells the updater and the deployment how things stand. */
import type { KubeApi } from '../../kube/client/api.ts';
import { modifyStatus } from '../../kube/client/modify.ts';
import type { Node } from '../../kube/kinds/core.ts';
import { Nodes } from '../../kube/kinds/resources.ts';
import { Label } from '../../kube/kinds/wire-keys.ts';
import { isDeleting, labelOf } from '../../kube/rules/metadata.ts';
import { conditionOf, setCondition } from '../../kube/rules/node-conditions.ts';
import { settled } from '../runtime/outcome.ts';
import { drainNode } from './drain/drain.ts';
import type { VolumeIds } from './drain/request.ts';
import type { NodeProgress } from './node/sync.ts';
import { updateFailureOf } from './phases.ts';
import type { MachineScope } from './scope.ts';
import { report } from './status.ts';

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

export async function advanceUpdate(
  scope: MachineScope,
  target: KubeApi,
  found: Node,
  volumeIds: VolumeIds,
): Promise<NodeProgress> {
  const { pass } = scope;
  const node = await advanceCondition(scope, target, found, false);
  if (!node || conditionOf(node, type)?.reason !== 'SelectedForUpdate') return { node, outcome: settled };

  const { machine } = scope;
  const nodeName = node.metadata.name;
  const drain = await drainNode(pass, target, { occasion: 'in-place-update', machine, node, nodeName, volumeIds });
  if ('outcome' in drain) {
    const description = drain.outcome.message;
    scope.stage(report(undefined, { type: 'DrainNode', state: 'Processing', description }, pass.clock.now()));
    return drain;
  }

  // The updater may take the Node down as soon as it is told, and that must not look like ill health.
  const description = 'The Node is drained, and waits for its updater';
  scope.stage(report('InPlaceUpdating', { type, state: 'Processing', description }, pass.clock.now()));
  await scope.save();
  if (!drain.node || isDeleting(scope.machine)) return { node: drain.node, outcome: settled };
  return { node: await advanceCondition(scope, target, drain.node, true), outcome: settled };
}

async function advanceCondition(
  { pass }: MachineScope,
  target: KubeApi,
  found: Node,
  drained: boolean,
): Promise<Node | undefined> {
  let node: Node | undefined = found;
  while (node && nextReason(node, drained)) {
    node = await modifyStatus(target, Nodes, node, (draft) => {
      const reason = nextReason(draft, drained);
      if (!reason) return;
      const message = reason === 'UpdateFailed' ? updateFailureOf(draft) : messages[reason];
      setCondition(draft, { type, status: 'True', reason, message }, pass.clock.now());
    });
  }
  return node;
}
