/** Finds the resource group of a machine's VM. The provider id does not name it, and the class's may have been edited. */
import type { MachineIdentity, Vm } from '../driver.ts';
import { DriverError } from '../errors.ts';
import type { Progress } from '../shared/long-operation.ts';
import type { Arm, Listed } from './arm.ts';
import { isForeign, isOwned, type Resource, vmBehind, vmNameOf, vmOf } from './resources.ts';

export interface Located {
  /** For the VM's group. Without a VM, for the group where it was last known to be. */
  readonly arm: Arm;
  readonly vm: Resource | undefined;
  /** The machine's resources in the whole subscription, if they had to be searched for. */
  readonly listed?: readonly Listed[];
}

const groupNote = 'made in ';

/** Whoever edits a Machine can change what it remembers, and that becomes part of a URL's path. */
export function asGroup(text = ''): string | undefined {
  return /^[\p{L}\p{N}_().-]{1,90}$/u.test(text) && !text.endsWith('.') ? text : undefined;
}

export function notedVm({ essentials }: Arm, name: string): Vm {
  return { ...vmOf(essentials, name), lastKnownState: groupNote + essentials.resourceGroup };
}

function notedGroup({ status }: MachineIdentity): string | undefined {
  const note = status?.lastKnownState;
  return note?.startsWith(groupNote) ? asGroup(note.slice(groupNote.length)) : undefined;
}

/** `deletion` is the progress of the delete call that asks, if one does. */
export async function locate(ofClass: Arm, machine: MachineIdentity, deletion?: Progress): Promise<Located> {
  const { metadata, spec } = machine;
  const ref = { kind: 'VM', name: vmNameOf(machine) } as const;
  const known = (deletion?.step === 'vm' ? asGroup(deletion.place) : undefined) ?? notedGroup(machine);
  const expected = known ? ofClass.inGroup(known) : ofClass;
  const vm = await expected.get(ref);
  if (vm && !isForeign(vm, metadata.namespace)) return { arm: expected, vm };
  // An operator may have moved the VM, and edited the class to follow it.
  const moved = expected === ofClass ? undefined : await ofClass.get(ref);
  if (moved && isOwned(moved, ofClass.essentials, metadata.namespace)) return { arm: ofClass, vm: moved };

  // Resource Graph allows few queries, so a new machine spends none. An orphan, which has no UID, was listed in the class's group.
  const mayBeElsewhere = !known && metadata.uid && (spec?.providerID || metadata.deletionTimestamp || deletion);
  if (!mayBeElsewhere) return { arm: expected, vm };
  const listed = await searchSubscription(ofClass, machine);
  const groups = listed.filter(({ kind }) => kind === 'VM').map(({ group }) => group);
  if (groups.length > 1) {
    throw new DriverError('OutOfRange', `several resource groups have a VM ${ref.name}: ${groups.join(', ')}`);
  }
  const arm = ofClass.inGroup(groups[0] ?? ofClass.essentials.resourceGroup);
  return { arm, vm: arm === ofClass ? vm : await arm.get(ref), listed };
}

/** A namesake in another location, such as a replica for disaster recovery, is not the VM that the provider id names. */
async function searchSubscription(arm: Arm, machine: MachineIdentity): Promise<Listed[]> {
  const { essentials } = arm;
  const name = vmNameOf(machine);
  const plain = (location: string): string => location.replaceAll(' ', '').toLowerCase();
  const [, recorded] = /^azure:\/\/\/([^/]+)\/[^/]+$/.exec(machine.spec?.providerID ?? '') ?? [];
  return (await arm.search(name, 'subscription')).filter(
    (each) =>
      vmBehind(each, essentials) === name &&
      isOwned(each, essentials, machine.metadata.namespace) &&
      (!recorded || !each.location || plain(each.location) === plain(recorded)),
  );
}
