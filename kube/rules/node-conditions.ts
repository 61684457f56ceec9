/** Reading and editing a Node's conditions. The editor changes its argument, for use in `modifyStatus`. */
import type { Node } from '../kinds/core.ts';
import type { Condition, NodeCondition } from '../kinds/machine.ts';
import { formatTime } from '../kinds/time.ts';

/** Works on a Node, or on the copy of its conditions that a Machine keeps. */
export function conditionOf(
  holder: { readonly status?: { readonly conditions?: readonly NodeCondition[] } } | undefined,
  type: string,
): NodeCondition | undefined {
  return holder?.status?.conditions?.find((each) => each.type === type);
}

/** Leaves the Node as it is when it already says the same. The transition time moves only with status or reason. */
export function setCondition(node: Node, wanted: Omit<Condition, 'lastTransitionTime'>, now: number): void {
  const old = conditionOf(node, wanted.type);
  const sameState = old?.status === wanted.status && (old.reason ?? '') === (wanted.reason ?? '');
  if (sameState && (old.message ?? '') === (wanted.message ?? '')) return;

  const time = formatTime(now);
  const lastTransitionTime = (sameState && old.lastTransitionTime) || time;
  const fresh = { ...wanted, lastHeartbeatTime: time, lastTransitionTime };
  const all = node.status?.conditions ?? [];
  node.status = {
    ...node.status,
    conditions: old ? all.map((each) => (each === old ? fresh : each)) : [...all, fresh],
  };
}
