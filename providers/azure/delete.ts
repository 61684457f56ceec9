/** First the VM, then whatever did not go with it, or was made for a VM that never came to be. */
import { second } from '../../kube/kinds/duration.ts';
import type { MachineIdentity, MachineRequest } from '../driver.ts';
import { InProgress } from '../errors.ts';
import type { Progress } from '../shared/long-operation.ts';
import type { Arm, Listed } from './arm.ts';
import { companionPollMs, vmPollMs } from './create.ts';
import { toDriverError } from './errors.ts';
import { locate } from './locate.ts';
import {
  companionsOf,
  failureOf,
  isForeign,
  isOwned,
  lastSegment,
  provisioningOf,
  requireOwned,
  vmBehind,
  vmNameOf,
  vmOf,
} from './resources.ts';

const reservedPollMs = 30 * second;

export async function deleteVm(ofClass: Arm, { machine }: MachineRequest, progress: Progress): Promise<void> {
  const { namespace } = machine.metadata;
  const name = vmNameOf(machine);
  const { arm, vm, listed } = await locate(ofClass, machine, progress);
  if (!vm) return deleteCompanions(arm, machine, progress.step === 'vm', listed);
  if (isForeign(vm, namespace)) return;
  requireOwned(vmOf(arm.essentials, name).providerID, vm, arm.essentials);
  progress.place = arm.essentials.resourceGroup;
  const state = provisioningOf(vm);
  // Azure accepts a deletion that it then fails to carry out. Asking again in silence would hide that for ever.
  if (state === 'failed' && progress.step === 'vm') throw toDriverError('delete the VM', failureOf(vm));
  if (state !== 'deleting') await arm.delete({ kind: 'VM', name });
  throw new InProgress('Azure is deleting the VM', 'vm', vmPollMs);
}

async function deleteCompanions(
  home: Arm,
  machine: MachineIdentity,
  hadVm: boolean,
  listed: readonly Listed[] | undefined,
): Promise<void> {
  const { essentials } = home;
  const { namespace } = machine.metadata;
  const name = vmNameOf(machine);
  // A class that was edited since no longer names every disk. A VM takes such disks along, but without one they stay.
  const found = (listed ?? (hadVm ? [] : await home.search(`${name}-`)))
    .filter((each) => each.kind !== 'VM' && vmBehind(each, essentials) === name)
    // A create that never finished may have begun in an earlier group. Otherwise, what lies elsewhere may be a backup.
    .filter(({ group }) => !machine.spec?.providerID || home.inGroup(group) === home);
  const named = companionsOf(name, essentials).map((ref) => ({ ...ref, group: essentials.resourceGroup }));
  const refs = new Map([...found, ...named].map((ref) => [`${ref.group}/${ref.name}`.toLowerCase(), ref]));

  let wait: InProgress | undefined;
  for (const ref of refs.values()) {
    const arm = home.inGroup(ref.group);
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
