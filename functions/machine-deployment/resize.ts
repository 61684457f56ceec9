import type { Edit } from '../../kube/client/modify.ts';
import type { MachineDeployment } from '../../kube/kinds/machine-deployment.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import type { Labels } from '../../kube/kinds/meta.ts';
import { Annotation } from '../../kube/kinds/wire-keys.ts';
import { budgetOf, sizeOf } from '../../kube/rules/replication.ts';
import { type DeploymentScope, editSet } from './scope.ts';

/** Records what the deployment asked for when a set was sized, which is how a later change of replicas is noticed. */
export function sizingAnnotations(deployment: MachineDeployment): Labels {
  const { replicas, surge } = budgetOf(deployment);
  const most = replicas + (deployment.spec?.strategy?.type === 'RollingUpdate' ? surge : 0);
  return { [Annotation.desiredReplicas]: String(replicas), [Annotation.maxReplicas]: String(most) };
}

/** `alongside` goes into the same write. */
export async function resize(
  scope: DeploymentScope,
  name: string,
  size: number,
  alongside?: Edit<MachineSet>,
): Promise<void> {
  let before = size;
  await editSet(scope, name, (draft) => {
    before = sizeOf(draft);
    if (before !== size) draft.spec = { ...draft.spec, replicas: size };
    draft.metadata.annotations = { ...draft.metadata.annotations, ...sizingAnnotations(scope.deployment) };
    alongside?.(draft);
  });
  if (size === before) return;
  const message = `Scaled ${size > before ? 'up' : 'down'} machine set ${name} to ${size}`;
  await scope.pass.events.inform(scope.deployment, 'ScalingMachineSet', message);
}
