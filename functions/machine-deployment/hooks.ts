/** The template's hooks go to every set that has machines, since the old ones are the very next to be deleted. */
import { sameJson } from '../../kube/kinds/json.ts';
import { hooksIn, withoutHooks } from '../../kube/rules/hook-annotations.ts';
import { isDeleting } from '../../kube/rules/metadata.ts';
import { isActive } from '../../kube/rules/replication.ts';
import { type DeploymentScope, editSet, newSetOf } from './scope.ts';

export async function handDownHooks(scope: DeploymentScope): Promise<void> {
  const hooks = hooksIn(scope.deployment.spec?.template.metadata?.annotations);
  const newSet = newSetOf(scope);
  for (const set of scope.sets.filter((each) => !isDeleting(each) && (isActive(each) || each === newSet))) {
    const template = set.spec?.template;
    if (sameJson(hooksIn(template?.metadata?.annotations), hooks)) continue;
    const annotations = { ...withoutHooks(template?.metadata?.annotations), ...hooks };
    await editSet(scope, set.metadata.name, (draft) => {
      draft.spec = { ...draft.spec, template: { ...template, metadata: { ...template?.metadata, annotations } } };
    });
  }
}
