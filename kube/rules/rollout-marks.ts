import type { Node } from '../kinds/core.ts';
import { Annotation, TaintKey } from '../kinds/wire-keys.ts';
import { annotationOf } from './metadata.ts';
import { conditionOf } from './node-conditions.ts';

const scaleDownBan: readonly string[] = [Annotation.scaleDownDisabled, Annotation.scaleDownDisabledByUs];

/**
 * A Node as it would be without a rollout's taint and annotations. Its Machine has no use for them, and need not get a
 * pass when they come or go. The exception is a preserved machine, which keeps up the same annotations itself.
 */
export function withoutRolloutMarks(node: Node): Node {
  const hasBan = annotationOf(node, Annotation.scaleDownDisabledByUs) !== undefined;
  const isPreserved = conditionOf(node, 'Preserved') !== undefined;
  const dropped = hasBan && !isPreserved ? scaleDownBan : [];
  const annotations = Object.entries(node.metadata.annotations ?? {}).filter(([key]) => !dropped.includes(key));
  const taints = node.spec?.taints?.filter(({ key }) => key !== TaintKey.preferNoSchedule);
  return {
    ...node,
    metadata: { ...node.metadata, annotations: annotations.length > 0 ? Object.fromEntries(annotations) : undefined },
    spec: { ...node.spec, taints: taints?.length ? taints : undefined },
  };
}
