/** First the VM, then whatever did not go with it, or was made for a VM that never came to be. */
import { second } from '../../kube/kinds/duration.ts';
import type { MachineRequest } from '../driver.ts';
import { InProgress } from '../errors.ts';
import type { Progress } from '../shared/long-operation.ts';
import type { Arm } from './arm.ts';
import { companionPollMs, vmPollMs } from './create.ts';
import { toDriverError } from './errors.ts';
import {
  companionsOf,
  failureOf,
  isForeign,
  isOwned,
  lastSegment,
  provisioningOf,
  type Ref,
  requireOwned,
  vmBehind,
  vmNameOf,
  vmOf,
} from './resources.ts';

const reservedPollMs = 30 * second;

export async function deleteVm(arm: Arm, request: MachineRequest, progress: Progress): Promise<void> {
  const { namespace } = request.machine.metadata;
  const name = vmNameOf(request.machine);
  const vm = await arm.get({ kind: 'VM', name });
  if (!vm) return deleteCompanions(arm, name, namespace, progress.step === 'vm');
  if (isForeign(vm, namespace)) return;
  requireOwned(vmOf(arm.essentials, name).providerID, vm, arm.essentials);
  const state = provisioningOf(vm);
  // Azure accepts a deletion that it then fails to carry out. Asking again in silence would hide that for ever.
  if (state === 'failed' && progress.step === 'vm') throw toDriverError('delete the VM', failureOf(vm));
  if (state !== 'deleting') await arm.delete({ kind: 'VM', name });
  throw new InProgress('Azure is deleting the VM', 'vm', vmPollMs);
}

async function deleteCompanions(arm: Arm, name: string, namespace: string, hadVm: boolean): Promise<void> {
  const { essentials } = arm;
  // A class that was edited since no longer names every disk. A VM takes such disks along, but without one they stay.
  const found = hadVm ? [] : (await arm.search(`${name}-`)).filter((each) => vmBehind(each, essentials) === name);
  const refs = new Map<string, Ref>();
  for (const ref of [...found, ...companionsOf(name, essentials)]) refs.set(ref.name.toLowerCase(), ref);

  let wait: InProgress | undefined;
  for (const ref of refs.values()) {
    const companion = await arm.get(ref);
    if (!companion || !isOwned(companion, essentials, namespace)) continue;
    const holder = companion.managedBy || companion.properties.virtualMachine?.id;
    // Somebody has attached it to another VM, perhaps to save what is on it.
    if (holder && lastSegment(holder) !== name) continue;
    const step = hadVm ? 'vm' : 'companions';
    if (provisioningOf(companion) !== 'deleting' && !(await arm.delete(ref))) {
      wait = new InProgress('Azure holds the NIC for three minutes after it has refused a VM', step, reservedPollMs);
    }
    wait ??= new InProgress("Azure is deleting the VM's NIC and disks", step, companionPollMs);
  }
  if (wait) throw wait;
}
