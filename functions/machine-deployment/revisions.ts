/** What a deployment hands down to the set that has its template. Editors change their argument. */

import type { MachineDeployment } from '../../kube/kinds/machine-deployment.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import type { KubeObject, Labels } from '../../kube/kinds/meta.ts';
import { Annotation, Label, OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { setFailedJoins } from '../../kube/rules/failed-joins.ts';
import { annotationOf, setAnnotation, setLabel } from '../../kube/rules/metadata.ts';
import { integerAnnotation } from '../../kube/rules/replication.ts';
import { updateLiveFields } from '../../kube/rules/template.ts';

/** These say something about the one object that carries them. */
const neverCopied = new Set<string>([
  Annotation.lastAppliedConfiguration,
  Annotation.revision,
  Annotation.revisionHistory,
  Annotation.desiredReplicas,
  Annotation.maxReplicas,
  Annotation.preferNoSchedule,
  Annotation.unfreeze,
  Annotation.triggerDeletion,
  Annotation.lastScaledByAutoscaler,
  OwnAnnotation.appliedRemovals,
  OwnAnnotation.pendingReplacements,
  OwnAnnotation.nameCounter,
  OwnAnnotation.removalDetails,
  OwnAnnotation.joined,
  OwnAnnotation.failedJoins,
  OwnAnnotation.maxAge,
  OwnAnnotation.onFailedRollout,
  OwnAnnotation.lastCompleteSet,
  OwnAnnotation.rolledBackFrom,
]);

export function copyableAnnotations({ metadata }: KubeObject): Labels {
  return Object.fromEntries(Object.entries(metadata.annotations ?? {}).filter(([key]) => !neverCopied.has(key)));
}

export function revisionOf(set: MachineSet): number {
  return integerAnnotation(set, Annotation.revision) ?? 0;
}

export function nextRevision(oldSets: readonly MachineSet[]): number {
  return Math.max(0, ...oldSets.map(revisionOf)) + 1;
}

export function handDown(draft: MachineSet, deployment: MachineDeployment, revision: number): void {
  for (const [key, value] of Object.entries(copyableAnnotations(deployment))) {
    if (value !== (annotationOf(draft, key) ?? '')) setAnnotation(draft, key, value);
  }
  if (!annotationOf(deployment, Annotation.effectiveCreationTimeout)) {
    setAnnotation(draft, Annotation.effectiveCreationTimeout, undefined);
  }
  // Left over from a time when this was the old set of an in-place update.
  setLabel(draft, Label.scaleUpDisabled, undefined);
  raiseRevision(draft, revision);

  const template = draft.spec?.template;
  const spec = updateLiveFields(template?.spec, deployment.spec?.template.spec ?? {});
  draft.spec = { ...draft.spec, template: { ...template, spec } };
  for (const field of ['minReadySeconds', 'autoPreserveFailedMachineMax'] as const) {
    if ((draft.spec[field] ?? 0) !== (deployment.spec?.[field] ?? 0)) draft.spec[field] = deployment.spec?.[field];
  }
}

function raiseRevision(draft: MachineSet, revision: number): void {
  const previous = revisionOf(draft);
  if (previous >= revision) return;
  setAnnotation(draft, Annotation.revision, String(revision));
  // Whoever returns to a template that failed has probably mended its class.
  setFailedJoins(draft, undefined);
  if (previous <= 0) return;
  const history = annotationOf(draft, Annotation.revisionHistory);
  setAnnotation(draft, Annotation.revisionHistory, history ? `${history},${previous}` : String(previous));
}
