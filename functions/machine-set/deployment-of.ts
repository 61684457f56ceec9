import type { MachineDeployment } from '../../kube/kinds/machine-deployment.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { MachineDeployments } from '../../kube/kinds/resources.ts';
import { controllerOf } from '../../kube/rules/metadata.ts';
import { isEmptySelector } from '../../kube/rules/selector.ts';
import { problemsOf } from '../../kube/rules/validation.ts';
import type { Pass } from '../runtime/pass.ts';

/** Reads the deployment that sizes a set. One that is left alone for a fault in its spec does not, nor does a namesake. */
export async function deploymentOf(pass: Pass, set: MachineSet): Promise<MachineDeployment | undefined> {
  const owner = controllerOf(set);
  if (owner?.kind !== MachineDeployments.kind) return undefined;
  const found = await pass.cluster.control.get(MachineDeployments, { ...set.metadata, name: owner.name });
  return found?.metadata.uid === owner.uid && isServed(found) ? found : undefined;
}

export function isServed(deployment: MachineDeployment): boolean {
  return problemsOf(deployment).length === 0 && !isEmptySelector(deployment.spec?.selector ?? {});
}
