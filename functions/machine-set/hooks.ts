/** Keeping a machine's hooks in step with its set's template. Hooks that were put on the machine itself are left alone. */
import type { Machine } from '../../kube/kinds/machine.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import type { Labels } from '../../kube/kinds/meta.ts';
import { OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { hooksIn, isHook } from '../../kube/rules/hook-annotations.ts';
import { annotationOf, isDeleting, setAnnotation } from '../../kube/rules/metadata.ts';

/** The template's hooks, with the annotation that says where they came from. */
export function hookAnnotationsOf(set: MachineSet): Labels {
  const hooks = hooksIn(set.spec?.template?.metadata?.annotations);
  const keys = Object.keys(hooks).sort().join(',');
  return keys ? { ...hooks, [OwnAnnotation.templateHooks]: keys } : {};
}

/** Once a deletion has begun, the hooks are their owners' to remove. */
export function hasStaleHooks(machine: Machine, set: MachineSet): boolean {
  const wanted = { [OwnAnnotation.templateHooks]: undefined, ...hookAnnotationsOf(set) };
  return !isDeleting(machine) && Object.entries(wanted).some(([key, value]) => annotationOf(machine, key) !== value);
}

export function updateHooks(draft: Machine, set: MachineSet): void {
  if (!hasStaleHooks(draft, set)) return;
  const earlier = annotationOf(draft, OwnAnnotation.templateHooks)?.split(',').filter(isHook) ?? [];
  for (const key of [...earlier, OwnAnnotation.templateHooks]) setAnnotation(draft, key, undefined);
  draft.metadata.annotations = { ...draft.metadata.annotations, ...hookAnnotationsOf(set) };
}
