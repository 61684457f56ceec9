/** What a rollout puts on Nodes. Editors change their argument, for use in `modify`. */
import type { Node } from '../../kube/kinds/core.ts';
import type { Taint } from '../../kube/kinds/machine.ts';
import type { StrategyType } from '../../kube/kinds/machine-deployment.ts';
import { Annotation, Label, TaintKey } from '../../kube/kinds/wire-keys.ts';
import { labelOf, setAnnotation, setLabel } from '../../kube/rules/metadata.ts';
import { disableScaleDown, enableScaleDown } from '../../kube/rules/scale-down.ts';

export interface Marks {
  readonly strategy: StrategyType;
  readonly isOld: boolean;
  /** Undefined leaves the autoscaler's annotations as they are. */
  readonly scaleDown: 'disable' | 'enable' | undefined;
}

export function isSelected(node: Node | undefined): boolean {
  return node !== undefined && labelOf(node, Label.selectedForUpdate) !== undefined;
}

export function applyMarks(draft: Node, { strategy, isOld, scaleDown }: Marks): void {
  if (scaleDown === 'disable') disableScaleDown(draft);
  if (scaleDown === 'enable') enableScaleDown(draft);
  if (!isOld) {
    // The set may have been old before a rollback. An update that has begun is left to finish.
    removeTaint(draft, TaintKey.preferNoSchedule);
    if (!isSelected(draft)) setLabel(draft, Label.candidateForUpdate, undefined);
    return;
  }
  if (strategy !== 'Recreate')
    addTaint(draft, { key: TaintKey.preferNoSchedule, value: 'True', effect: 'PreferNoSchedule' });
  if (strategy === 'InPlaceUpdate') setLabel(draft, Label.candidateForUpdate, 'true');
}

/** Gardener lifts the new taint once the Node's critical components run again. */
export function finishUpdate(draft: Node): void {
  if (labelOf(draft, Label.updateResult) !== 'successful') return;
  for (const key of [Label.candidateForUpdate, Label.selectedForUpdate, Label.updateResult])
    setLabel(draft, key, undefined);
  setAnnotation(draft, Annotation.updateFailedReason, undefined);
  removeTaint(draft, TaintKey.preferNoSchedule);
  addTaint(draft, { key: TaintKey.criticalComponentsNotReady, effect: 'NoSchedule' });
  delete draft.spec?.unschedulable;
}

function addTaint(draft: Node, taint: Taint): void {
  const taints = draft.spec?.taints ?? [];
  if (taints.some(({ key, effect }) => key === taint.key && effect === taint.effect)) return;
  draft.spec = { ...draft.spec, taints: [...taints, taint] };
}

function removeTaint({ spec }: Node, key: string): void {
  if (spec?.taints) spec.taints = spec.taints.filter((taint) => taint.key !== key);
}
