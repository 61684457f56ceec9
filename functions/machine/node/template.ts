/**
 * Puts what a machine and its class ask for on the Node. A record of what was last applied tells an entry that has left
 * the template from one that somebody else put there. The editors change their argument, for use in `modify`.
 */
import type { Node } from '../../../kube/kinds/core.ts';
import type { NodeTemplate, Taint } from '../../../kube/kinds/machine.ts';
import type { Capacity } from '../../../kube/kinds/machine-class.ts';
import { sameQuantity } from '../../../kube/kinds/quantity.ts';
import { Annotation } from '../../../kube/kinds/wire-keys.ts';
import { sameMeaning } from '../../../kube/rules/equality.ts';
import { annotationOf, setAnnotation, setLabel } from '../../../kube/rules/metadata.ts';

/** Anyone can edit a record, so one that is malformed counts as empty. */
function recordOf<T extends object>(node: Node, annotation: string): Partial<T> {
  try {
    const record = JSON.parse(annotationOf(node, annotation) ?? '');
    return typeof record === 'object' && record !== null && !Array.isArray(record) ? record : {};
  } catch {
    return {};
  }
}

export function applyTemplate(node: Node, template: NodeTemplate = {}): void {
  const recordText = annotationOf(node, Annotation.lastAppliedTemplate);
  const record = recordOf<NodeTemplate>(node, Annotation.lastAppliedTemplate);
  for (const [map, set] of [
    ['labels', setLabel],
    ['annotations', setAnnotation],
  ] as const) {
    for (const key of Object.keys(record.metadata?.[map] ?? {})) set(node, key, undefined);
    for (const [key, value] of Object.entries(template.metadata?.[map] ?? {})) set(node, key, value ?? '');
  }
  applyTaints(node, template.spec?.taints ?? [], Array.isArray(record.spec?.taints) ? record.spec.taints : []);
  const recorded = sameMeaning(record, template) ? recordText : JSON.stringify(template);
  setAnnotation(node, Annotation.lastAppliedTemplate, recorded);
}

function applyTaints(node: Node, wanted: readonly Taint[], recorded: readonly (Taint | null)[]): void {
  const like = (a: Taint) => (b: Taint | null) => a.key === b?.key && a.effect === b.effect;
  const present = node.spec?.taints ?? [];
  const kept = present.flatMap((taint) => {
    const asked = wanted.find(like(taint));
    if (!asked) return recorded.some(like(taint)) ? [] : [taint];
    return [(asked.value ?? '') === (taint.value ?? '') ? taint : asked];
  });
  const added = wanted.filter((taint) => !present.some(like(taint)) && wanted.find(like(taint)) === taint);
  const taints = [...kept, ...added];
  if (!sameMeaning(taints, present)) node.spec = { ...node.spec, taints };
}

export function applyCapacity(node: Node, wanted: Capacity): void {
  const capacity = node.status?.capacity;
  for (const name of Object.keys(recordOf(node, Annotation.lastAppliedVirtualCapacity))) {
    if (!Object.hasOwn(wanted, name)) delete capacity?.[name];
  }
  const changed = Object.entries(wanted).filter(([name, quantity]) => !sameQuantity(capacity?.[name], quantity));
  if (changed.length > 0) node.status = { ...node.status, capacity: { ...capacity, ...Object.fromEntries(changed) } };
}

export function recordCapacity(node: Node, applied: Capacity): void {
  const record = recordOf<Capacity>(node, Annotation.lastAppliedVirtualCapacity);
  const names = Object.keys({ ...record, ...applied });
  if (Object.keys(applied).length === 0) setAnnotation(node, Annotation.lastAppliedVirtualCapacity, undefined);
  else if (names.some((name) => !sameQuantity(record[name], applied[name]))) {
    setAnnotation(node, Annotation.lastAppliedVirtualCapacity, JSON.stringify(applied));
  }
}
