/** Tells a cordoned Node that its machine is being deleted. */
import type { Node } from '../../../kube/kinds/core.ts';
import type { Machine } from '../../../kube/kinds/machine.ts';
import { Finalizer, OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { hookPrefixes } from '../../../kube/rules/hook-annotations.ts';
import { annotationOf, isDeleting, removeFinalizer } from '../../../kube/rules/metadata.ts';
import { conditionOf, setCondition } from '../../../kube/rules/node-conditions.ts';
import type { MachineScope } from '../scope.ts';

const causes = {
  failed: { reason: 'Unhealthy', message: 'The machine is being deleted because it failed.' },
  unwanted: { reason: 'ScaleDown', message: 'The machine is being deleted.' },
};

export function markTerminating(scope: MachineScope, isEmpty: boolean): Promise<void> {
  const { machine, pass } = scope;
  const cause = annotationOf(machine, OwnAnnotation.hadFailed) === undefined ? causes.unwanted : causes.failed;
  return scope.editNodeStatus((draft) => {
    const marked = conditionOf(draft, 'Terminating');
    const { reason, message } = marked ?? cause;
    setCondition(draft, { type: 'Terminating', status: 'True', reason, message }, pass.clock.now());
    // A write of a Node's status also carries its metadata, which saves a write later.
    if (!marked && isEmpty && !needsFinalizer(draft, machine)) removeFinalizer(draft, Finalizer.node);
  });
}

/** Even without pods, a Node must last while somebody waits for it to go, or a volume or a hook still needs it. */
function needsFinalizer(node: Node, machine: Machine): boolean {
  const hasHook = Object.keys(machine.metadata.annotations ?? {}).some((key) =>
    key.startsWith(hookPrefixes.preTerminate),
  );
  return isDeleting(node) || hasHook || Boolean(node.status?.volumesAttached?.length);
}
