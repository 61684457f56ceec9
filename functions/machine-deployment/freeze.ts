/** A deployment shows that one of its sets is frozen. That has no effect on the deployment itself. */
import { modifyAsRead } from '../../kube/client/modify.ts';
import { MachineDeployments } from '../../kube/kinds/resources.ts';
import { Annotation, Label } from '../../kube/kinds/wire-keys.ts';
import { annotationOf, labelOf, setAnnotation, setLabel } from '../../kube/rules/metadata.ts';
import { conditionOfSet, findCondition, withoutCondition } from '../machine-set/conditions.ts';
import { isFrozen } from '../machine-set/freeze.ts';
import { putCondition } from './progress.ts';
import { type DeploymentScope, editSet } from './scope.ts';

const restored = {
  type: 'Frozen',
  status: 'True',
  reason: 'MachineDeploymentStateSync',
  message: 'MachineDeployment State was inconsistent, hence safety controller has fixed this and frozen it',
};

export async function mirrorFreeze(scope: DeploymentScope): Promise<void> {
  const { pass, deployment } = scope;
  if (annotationOf(deployment, Annotation.unfreeze) !== undefined) {
    for (const { metadata } of scope.sets) {
      await editSet(scope, metadata.name, (draft) => setAnnotation(draft, Annotation.unfreeze, 'True'));
    }
  }
  const frozen = scope.sets.filter((set) => isFrozen(set) && annotationOf(set, Annotation.unfreeze) === undefined);
  const hasLabel = labelOf(deployment, Label.freeze) === 'True';
  const hasCondition = findCondition(scope.conditions, 'Frozen') !== undefined;

  if (frozen.length === 0) scope.conditions = withoutCondition(scope.conditions, 'Frozen');
  else if (hasLabel !== hasCondition) putCondition(scope, restored);
  else if (!hasLabel) putCondition(scope, frozen.map((set) => conditionOfSet(set, 'Frozen')).find(Boolean) ?? restored);

  scope.deployment = await modifyAsRead(pass.cluster.control, MachineDeployments, deployment, (draft) => {
    if (hasLabel !== frozen.length > 0) setLabel(draft, Label.freeze, hasLabel ? undefined : 'True');
    setAnnotation(draft, Annotation.unfreeze, undefined);
  });
}
