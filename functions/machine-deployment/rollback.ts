/** `spec.rollbackTo` gives the deployment an earlier set's template. An ordinary rollout follows. */

import { modifyAsRead } from '../../kube/client/modify.ts';
import type { MachineDeployment } from '../../kube/kinds/machine-deployment.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { MachineDeployments } from '../../kube/kinds/resources.ts';
import { Label, OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { hooksIn, withoutHooks } from '../../kube/rules/hook-annotations.ts';
import { setAnnotation } from '../../kube/rules/metadata.ts';
import { sameRevision } from '../../kube/rules/template.ts';
import { requeue } from '../machine-set/batch.ts';
import { createNewSet } from './new-set.ts';
import { copyableAnnotations, revisionOf } from './revisions.ts';
import { type DeploymentScope, newSetOf } from './scope.ts';

const handled = 'The rollback has been handled; the next pass acts on the result.';

export async function rollBack(scope: DeploymentScope): Promise<void> {
  // The template that is being left becomes a revision too, so that the rollback can be undone.
  if (!newSetOf(scope) && !(await createNewSet(scope, 0))) return;
  const { pass, deployment, sets } = scope;
  const { name } = deployment.metadata;
  const asked = deployment.spec?.rollbackTo?.revision ?? 0;
  const revision = asked || [...new Set(sets.map(revisionOf))].sort((a, b) => b - a)[1];
  const chosen = revision ? sets.find((set) => revisionOf(set) === revision) : undefined;
  if (chosen && !sameRevision(chosen.spec?.template, deployment.spec?.template)) return returnTo(scope, chosen);

  await modifyAsRead(pass.cluster.control, MachineDeployments, deployment, (draft) => {
    delete draft.spec?.rollbackTo;
  });
  scope.concerns.push(requeue(pass, 'rolled-back', handled));
  if (chosen) {
    const message = `The rollback revision contains the same template as current deployment "${name}"`;
    await pass.events.warn(deployment, 'DeploymentRollbackTemplateUnchanged', message);
  } else {
    const message = asked ? 'Unable to find the revision to rollback to.' : 'Unable to find last revision.';
    await pass.events.warn(deployment, 'DeploymentRollbackRevisionNotFound', message);
  }
}

/** The scope keeps the earlier version of the deployment, since this pass does not act on the new spec. */
export async function returnTo(scope: DeploymentScope, set: MachineSet, haltedRevision?: number): Promise<void> {
  const { pass, deployment } = scope;
  await modifyAsRead(pass.cluster.control, MachineDeployments, deployment, (draft) => {
    delete draft.spec?.rollbackTo;
    takeTemplate(draft, set);
    if (haltedRevision !== undefined) setAnnotation(draft, OwnAnnotation.rolledBackFrom, String(haltedRevision));
  });
  scope.concerns.push(requeue(pass, 'rolled-back', handled));
  const message = `Rolled back deployment "${deployment.metadata.name}" to revision ${revisionOf(set)}`;
  await pass.events.inform(deployment, 'DeploymentRollback', message);
}

function takeTemplate(draft: MachineDeployment, set: MachineSet): void {
  const template = structuredClone(set.spec?.template ?? {});
  delete template.metadata?.labels?.[Label.templateHash];
  // Hooks belong to no revision, so the present ones stay.
  const annotations = {
    ...withoutHooks(template.metadata?.annotations),
    ...hooksIn(draft.spec?.template.metadata?.annotations),
  };
  template.metadata = {
    ...template.metadata,
    annotations: Object.keys(annotations).length > 0 ? annotations : undefined,
  };
  draft.spec = { ...draft.spec, template };
  for (const key of Object.keys(copyableAnnotations(draft))) setAnnotation(draft, key, undefined);
  for (const [key, value] of Object.entries(copyableAnnotations(set))) setAnnotation(draft, key, value);
}
