import type { Machine } from '../../../kube/kinds/machine.ts';
import type { MachineSet } from '../../../kube/kinds/machine-set.ts';
import { MachineSets } from '../../../kube/kinds/resources.ts';
import { Annotation } from '../../../kube/kinds/wire-keys.ts';
import { controllerOf } from '../../../kube/rules/metadata.ts';
import { integerAnnotation, isActive } from '../../../kube/rules/replication.ts';
import type { Pass } from '../../runtime/pass.ts';
import { scanAll } from '../scan-all.ts';

/**
 * Whether the machine's deployment is rolling out. A rollout keeps the autoscaler off its Nodes with the
 * same annotations as preservation, and removes them itself when it ends.
 */
export async function isInRollout(pass: Pass, machine: Machine): Promise<boolean> {
  const owner = controllerOf(machine);
  if (owner?.kind !== 'MachineSet' || !pass.settings.autoscalerScaledownAnnotationDuringRollout) return false;
  const sets = await scanAll(pass.cluster.control, MachineSets, { namespace: machine.metadata.namespace });
  const own = sets.find((set) => set.metadata.uid === owner.uid);
  const deployment = own && controllerOf(own);
  if (!deployment) return false;
  const revisionOf = (set: MachineSet): number => integerAnnotation(set, Annotation.revision) ?? 0;
  const [, ...older] = sets
    .filter((set) => controllerOf(set)?.uid === deployment.uid)
    .sort((a, b) => revisionOf(b) - revisionOf(a));
  return older.some((set) => isActive(set) || set.status?.replicas);
}
