/** What preservation puts on a Node. Editors change their argument, for use in `modify`. */
import type { Node } from '../../../kube/kinds/core.ts';
import type { Condition } from '../../../kube/kinds/machine.ts';
import { formatTime } from '../../../kube/kinds/time.ts';
import { TaintKey } from '../../../kube/kinds/wire-keys.ts';
import { conditionOf } from '../../../kube/rules/node-conditions.ts';

const type = 'Preserved';

/** Upstream writes and reads the same words, so a Node that either of us has drained is not drained again. */
const drainNotes = {
  pending: '',
  finished: 'Preserved node drained successfully. ',
  failed: 'Preserved node could not be drained. ',
};
export type DrainState = keyof typeof drainNotes;

export function preservedCondition(automatic: boolean, drain: DrainState, expiry: number): Condition {
  return {
    type,
    status: drain === 'failed' ? 'False' : 'True',
    reason: automatic ? 'Preserved by MCM.' : 'Preserved by user.',
    message: `${drainNotes[drain]}Machine preserved until ${formatTime(expiry)}.`,
  };
}

export const stoppedCondition: Condition = { type, status: 'False', reason: 'Preservation stopped.' };

export function isDrained(node: Node): boolean {
  return conditionOf(node, type)?.message?.startsWith('Preserved node drained successfully') ?? false;
}

export function setPreservedTaint(node: Node, wanted: boolean, now: number): void {
  const taints = node.spec?.taints ?? [];
  const others = taints.filter(({ key, effect }) => key !== TaintKey.preserved || effect !== 'NoSchedule');
  if (wanted === others.length < taints.length) return;
  const ours = { key: TaintKey.preserved, effect: 'NoSchedule', timeAdded: formatTime(now) };
  node.spec = { ...node.spec, taints: wanted ? [...others, ours] : others };
}
