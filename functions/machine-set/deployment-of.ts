import type { MachineDeployment } from '../../kube/kinds/machine-deployment.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { MachineDeployments } from '../../kube/kinds/resources.ts';
import { controllerOf } from '../../kube/rules/metadata.ts';
import type { Pass } from '../pass.ts';

/** Reads the deployment that controls a set. A namesake under another UID is not it. */
export async function deploymentOf(pass: Pass, set: MachineSet): Promise<MachineDeployment | undefined> {
  const owner = controllerOf(set);
  if (owner?.kind !== MachineDeployments.kind) return undefined;
  const found = await pass.control.get(MachineDeployments, { namespace: set.metadata.namespace, name: owner.name });
  return found?.metadata.uid === owner.uid ? found : undefined;
}
