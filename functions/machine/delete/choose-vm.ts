/**
 * Create calls that arrive late can leave several VMs for a machine that has recorded none. Its deletion waits until
 * the sweep has left one. But the sweep spares each whose Node is Ready, so of several such, the deletion takes one.
 */
import { Nodes } from '../../../kube/kinds/resources.ts';
import { instanceOf } from '../../../kube/rules/machine-state.ts';
import type { ListedVm, VmStatus } from '../../../providers/driver.ts';
import { hasCode } from '../../../providers/errors.ts';
import { runsOn } from '../../periodic/orphan-vms/verdict.ts';
import type { Cloud } from '../../runtime/cloud/cloud.ts';
import { isReady } from '../../runtime/evidence.ts';
import { scanAll } from '../scan-all.ts';
import type { MachineScope } from '../scope.ts';

export async function chooseVm({ machine, target }: MachineScope, cloud: Cloud): Promise<VmStatus | undefined> {
  const listed = await cloud.list().catch((error): ListedVm[] => {
    if (hasCode(error, 'Unimplemented')) return [];
    throw error;
  });
  const named = listed.filter(({ machineName }) => machineName === machine.metadata.name);
  // A VM without this namespace's tag may be a namesake's elsewhere.
  if (!target || named.length < 2 || named.some((vm) => vm.namespace !== machine.metadata.namespace)) return undefined;

  const instances = new Set(listed.map(({ providerID }) => instanceOf(providerID)));
  const readyNodes = (await scanAll(target, Nodes, {})).filter(isReady);
  const spared = named.filter((vm) => readyNodes.some((node) => runsOn(node, vm, instances)));
  if (spared.length < 2) return undefined;
  for (const { providerID } of spared) {
    try {
      return await cloud.status({ ...machine, spec: { ...machine.spec, providerID } });
    } catch (error) {
      if (!hasCode(error, 'NotFound', 'Uninitialized')) throw error;
    }
  }
  return undefined;
}
