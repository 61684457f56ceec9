import type { Machine } from '../../kube/kinds/machine.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import type { Draft } from '../../kube/kinds/meta.ts';
import { Annotation, Finalizer, OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { defaultPriority } from '../../kube/rules/machine-state.ts';
import { annotationOf, controllerReference } from '../../kube/rules/metadata.ts';
import { hookAnnotationsOf } from './hooks.ts';

/** It is born with the finalizer and priority that its own first pass would otherwise spend a write on. */
export function draftMachine(set: MachineSet, name: string, replaces?: string): Draft<Machine> {
  const { metadata, spec } = set.spec?.template ?? {};
  const creationTimeout = annotationOf(set, Annotation.effectiveCreationTimeout);
  return {
    metadata: {
      name,
      namespace: set.metadata.namespace,
      ownerReferences: [controllerReference(set)],
      labels: { ...metadata?.labels },
      annotations: {
        [Annotation.priority]: String(defaultPriority),
        ...metadata?.annotations,
        ...hookAnnotationsOf(set),
        ...(creationTimeout !== undefined && { [Annotation.effectiveCreationTimeout]: creationTimeout }),
        ...(replaces !== undefined && { [OwnAnnotation.replaces]: replaces }),
      },
      finalizers: [...new Set([...(metadata?.finalizers ?? []), Finalizer.manager])],
    },
    spec: structuredClone(spec),
  };
}
