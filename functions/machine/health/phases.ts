/** Where a machine's Node moves it. Moves that take a timeout are in `health.ts` and `recovery.ts`. */
import type { Node } from '../../../kube/kinds/core.ts';
import type { Machine, Phase } from '../../../kube/kinds/machine.ts';
import { Annotation, Label, TaintKey } from '../../../kube/kinds/wire-keys.ts';
import { hadJoined, hasYetToJoin, nodeNameOf, phaseOf } from '../../../kube/rules/machine-state.ts';
import { annotationOf, labelOf } from '../../../kube/rules/metadata.ts';
import { conditionOf } from '../../../kube/rules/node-conditions.ts';
import { ailmentOf } from '../../../kube/rules/node-health.ts';
import type { Settings } from '../../runtime/settings.ts';
import type { Operation } from '../status.ts';

export interface Move {
  readonly phase: Phase;
  readonly operation: Operation;
}

const longestUpdaterMessage = 1000;

/** A clause that says what is wrong with the Node, or undefined if it is healthy. */
export function troubleOf(machine: Machine, node: Node | undefined, settings: Settings): string | undefined {
  if (!node)
    return `${nodeNameOf(machine) ? `Node ${nodeNameOf(machine)}` : 'Its Node'} ${hadJoined(machine) ? 'is missing' : 'has not registered'}`;
  const ailment = ailmentOf(node.status?.conditions, machine, settings.nodeConditions);
  if (ailment) return `Node ${node.metadata.name} reports ${ailment}`;

  // A machine that timed out behind this taint has not become usable by failing.
  const heldBack = node.spec?.taints?.some(
    ({ key, effect }) => key === TaintKey.criticalComponentsNotReady && effect === 'NoSchedule',
  );
  if (!heldBack || hadJoined(machine) || phaseOf(machine) === 'Unknown') return undefined;
  return `Node ${node.metadata.name} still has the taint ${TaintKey.criticalComponentsNotReady}`;
}

export function updateFailureOf(node: Node): string {
  const reason = annotationOf(node, Annotation.updateFailedReason)?.slice(0, longestUpdaterMessage);
  return `The in-place update failed: ${reason || 'the updater gave no reason'}`;
}

export function nextMove(machine: Machine, node: Node | undefined, settings: Settings): Move | undefined {
  const phase = phaseOf(machine);
  const trouble = troubleOf(machine, node, settings);
  switch (phase) {
    case 'InPlaceUpdating':
    case 'InPlaceUpdateFailed':
      return node && moveByUpdater(phase, node);
    case 'Running':
      return trouble ? toUnknown(trouble) : undefined;
    case 'InPlaceUpdateSuccessful':
      return trouble ? toUnknown(trouble) : toRunning(machine);
    case 'Pending':
      // A restored machine had joined, so it gets the health timeout and not the creation timeout.
      if (trouble && hadJoined(machine)) return toUnknown(trouble);
      return trouble ? undefined : toRunning(machine);
    case 'Unknown':
      return trouble ? undefined : toRunning(machine);
    case 'Failed':
      return trouble || wasNeverInitialized(machine) ? undefined : toRunning(machine);
    default:
      return undefined;
  }
}

/** `Pending` clears the code of a creation error. A Node can look healthy although its VM is only half set up. */
function wasNeverInitialized(machine: Machine): boolean {
  return hasYetToJoin(machine) && Boolean(machine.status?.lastOperation?.errorCode);
}

function toUnknown(trouble: string): Move {
  return { phase: 'Unknown', operation: { type: 'HealthCheck', state: 'Processing', description: trouble } };
}

function toRunning(machine: Machine): Move {
  const node = nodeNameOf(machine);
  const operation: Operation = hasYetToJoin(machine)
    ? { type: 'Create', state: 'Successful', description: `Node ${node} has joined the cluster` }
    : { type: 'HealthCheck', state: 'Successful', description: `Node ${node} is healthy again` };
  return { phase: 'Running', operation };
}

function moveByUpdater(phase: Phase, node: Node): Move | undefined {
  const result = labelOf(node, Label.updateResult);
  // The deployment may take the label off before this machine has had its pass. The condition stays.
  if (result === 'successful' || (!result && conditionOf(node, 'InPlaceUpdate')?.reason === 'UpdateSuccessful')) {
    const description = 'The in-place update succeeded';
    return { phase: 'InPlaceUpdateSuccessful', operation: { type: 'InPlaceUpdate', state: 'Successful', description } };
  }
  if (result !== 'failed' || phase === 'InPlaceUpdateFailed') return undefined;
  const description = updateFailureOf(node);
  return { phase: 'InPlaceUpdateFailed', operation: { type: 'InPlaceUpdate', state: 'Failed', description } };
}
