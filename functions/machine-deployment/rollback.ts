/** `spec.rollbackTo` gives the deployment an earlier set's template. An ordinary rollout follows. */
import { modifyAsRead } from '../../kube/client/modify.ts';
import type { MachineDeployment } from '../../kube/kinds/machine-deployment.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { MachineDeployments } from '../../kube/kinds/resources.ts';
import { Label } from '../../kube/kinds/wire-keys.ts';
import { setAnnotation } from '../../kube/rules/metadata.ts';
import { sameRevision } from '../../kube/rules/template.ts';
import { requeue } from '../machine-set/batch.ts';
import { createNewSet } from './new-set.ts';
import { copyableAnnotations, revisionOf } from './revisions.ts';
import { type DeploymentScope, newSetOf } from './scope.ts';

export async function rollBack(scope: DeploymentScope): Promise<void> {
  // The template that is being left becomes a revision too, so that the rollback can be undone.
  if (!newSetOf(scope) && !(await createNewSet(scope, 0))) return;
  const { pass, deployment, sets } = scope;
  const { name } = deployment.metadata;
  const asked = deployment.spec?.rollbackTo?.revision ?? 0;
  const revision = asked || [...new Set(sets.map(revisionOf))].sort((a, b) => b - a)[1];
  const chosen = revision ? sets.find((set) => revisionOf(set) === revision) : undefined;
  const changes = chosen && !sameRevision(chosen.spec?.template, deployment.spec?.template);

  // The scope keeps the earlier version, since this pass does not act on the new spec.
  await modifyAsRead(pass.cluster.control, MachineDeployments, deployment, (draft) => {
    delete draft.spec?.rollbackTo;
    if (changes) takeTemplate(draft, chosen);
  });
  scope.concerns.push(requeue(pass, 'rolled-back', 'The rollback has been handled; the next pass acts on the result.'));

  if (changes) {
    const message = `Rolled back deployment "${name}" to revision ${revision}`;
    await pass.events.inform(deployment, 'DeploymentRollback', message);
  } else if (chosen) {
    const message = `The rollback revision contains the same template as current deployment "${name}"`;
    await pass.events.warn(deployment, 'DeploymentRollbackTemplateUnchanged', message);
  } else {
    const message = asked ? 'Unable to find the revision to rollback to.' : 'Unable to find last revision.';
    await pass.events.warn(deployment, 'DeploymentRollbackRevisionNotFound', message);
  }
}

function takeTemplate(draft: MachineDeployment, set: MachineSet): void {
  const template = structuredClone(set.spec?.template ?? {});
  delete template.metadata?.labels?.[Label.templateHash];
  draft.spec = { ...draft.spec, template };
  for (const key of Object.keys(copyableAnnotations(draft))) setAnnotation(draft, key, undefined);
  for (const [key, value] of Object.entries(copyableAnnotations(set))) setAnnotation(draft, key, value);
}
