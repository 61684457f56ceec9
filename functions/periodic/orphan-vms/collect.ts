/** Deletes the VMs that the evidence condemns, and reports those that it does not. */
import { hour, minute } from '../../../kube/kinds/duration.ts';
import type { MachineClass } from '../../../kube/kinds/machine-class.ts';
import { type SparedVm, type SpareReason, spareReasons } from '../../../kube/rules/cluster-status.ts';
import { keyFor } from '../../../kube/rules/key.ts';
import { instanceOf } from '../../../kube/rules/machine-state.ts';
import { Deferred, DriverError, hasCode, InProgress } from '../../../providers/errors.ts';
import { vmDeletedNote } from '../../node/unclaimed.ts';
import { openCloud } from '../../runtime/cloud/cloud.ts';
import { describeError } from '../../runtime/cloud/failures.ts';
import type { VmEvidence } from '../../runtime/evidence.ts';
import type { Pass } from '../../runtime/pass.ts';
import { findOrphans, type KnownInstances, type Orphan } from './survey.ts';

export interface Collection {
  readonly spared: SparedVm[];
  /** One VM's or class's failure does not spare the others. */
  readonly failures: { readonly className: string; readonly error: DriverError }[];
  /** When a VM that is still there is to be looked at again. */
  lookAgainAt: number;
}

const idOf = ({ cloud, vm }: Orphan): string => `${cloud.machineClass.provider}/${instanceOf(vm.providerID)}`;
const isSpared = (verdict: string): verdict is SpareReason => Object.hasOwn(spareReasons, verdict);

export function sparedOf({ vm, cloud, verdict }: Orphan): SparedVm | undefined {
  const { providerID, machineName } = vm;
  const className = cloud.machineClass.metadata.name;
  return isSpared(verdict) ? { providerID, machineName, className, reason: verdict } : undefined;
}

/** Classes often list the same VMs. Each is given once, and is spared if any listing spares it. */
export function onceEach(orphans: readonly Orphan[]): Orphan[] {
  const byId = new Map<string, Orphan>();
  for (const orphan of orphans) {
    const first = byId.get(idOf(orphan));
    if (!first || (isSpared(orphan.verdict) && !isSpared(first.verdict))) byId.set(idOf(orphan), orphan);
  }
  return [...byId.values()];
}

export async function collectOrphans(pass: Pass, classes: readonly MachineClass[]): Promise<Collection> {
  const collection: Collection = { spared: [], failures: [], lookAgainAt: Number.POSITIVE_INFINITY };
  const lookAgainIn = (ms: number): void => {
    collection.lookAgainAt = Math.min(collection.lookAgainAt, pass.clock.now() + ms);
  };
  const carryOn = ({ metadata }: MachineClass, error: unknown): void => {
    if (error instanceof Deferred || error instanceof InProgress) lookAgainIn(error.waitMs);
    else if (error instanceof DriverError) {
      pass.log.warn({ class: metadata.name, cause: describeError(error) }, 'orphan sweep met an error');
      collection.failures.push({ className: metadata.name, error });
    } else throw error;
  };

  const known: KnownInstances = new Set();
  const found: Orphan[] = [];
  const firstSeen = new Map<Orphan, number>();
  const startedAt = pass.clock.now();
  for (const machineClass of classes) {
    try {
      const orphans = await findOrphans(pass, await openCloud(pass, machineClass), known);
      for (const [orphan, at] of await noteStrays(pass, machineClass, orphans)) firstSeen.set(orphan, at);
      found.push(...orphans);
    } catch (error) {
      carryOn(machineClass, error);
    }
  }

  const interval = Math.min(pass.settings.machineSafetyOrphanVmsPeriod, 2 * minute);
  for (const orphan of onceEach(found)) {
    const spared = sparedOf(orphan);
    const dueAt = orphan.verdict === 'stray' ? (firstSeen.get(orphan) ?? startedAt) + interval : 0;
    if (spared) collection.spared.push(spared);
    else if (dueAt > startedAt) lookAgainIn(dueAt - pass.clock.now());
    else await deleteIfUnchanged(pass, orphan).catch((error) => carryOn(orphan.cloud.machineClass, error));
  }
  for (const machineClass of classes) await reportSpared(pass, machineClass, collection.spared);
  return collection;
}

/** Gives when each stray was first found. One that a sweep does not find a stray is forgotten. */
async function noteStrays(
  { notes, clock, settings }: Pass,
  { metadata }: MachineClass,
  orphans: readonly Orphan[],
): Promise<[Orphan, number][]> {
  const note = `stray-vms/${metadata.uid}`;
  const stored = await notes.get(note);
  const before = new Map<string, number>(JSON.parse(stored ?? '[]'));
  const strays = orphans.filter(({ verdict }) => verdict === 'stray');
  const seen = strays.map((stray): [Orphan, number] => [stray, before.get(idOf(stray)) ?? clock.now()]);
  const text = JSON.stringify(seen.map(([stray, at]) => [idOf(stray), at]));
  if (seen.length > 0) await notes.set(note, text, settings.machineSafetyOrphanVmsPeriod + hour);
  else if (stored) await notes.remove(note);
  return seen;
}

async function deleteIfUnchanged(pass: Pass, orphan: Orphan): Promise<void> {
  const { verdict, nodes, vm, cloud } = orphan;
  if ((await orphan.judgeAgain()) !== verdict) return;
  await deleteOrphan(pass, orphan, { kind: verdict === 'duplicate' ? verdict : 'seen-twice', nodes });
  const why = verdict === 'duplicate' ? `Machine ${vm.machineName} has another` : 'no Machine accounts for it';
  await pass.events.inform(cloud.machineClass, 'OrphanVmDeleted', `Deleted the VM ${vm.providerID}, since ${why}.`);
}

/** The VM's Node is left to a pass of its own, which asks every namespace that shares the target. */
export async function deleteOrphan(pass: Pass, { vm, cloud, nodes }: Orphan, evidence: VmEvidence): Promise<void> {
  const standIn = {
    metadata: { namespace: cloud.machineClass.metadata.namespace, name: vm.machineName },
    spec: { providerID: vm.providerID },
  };
  const underWay = await cloud.delete(standIn, evidence).catch((error) => {
    if (error instanceof InProgress || hasCode(error, 'NotFound')) return error;
    throw error;
  });
  const { target } = pass.cluster;
  for (const node of nodes) {
    await pass.notes.set(vmDeletedNote(node), '1', 24 * hour);
    if (target) await pass.wake(keyFor('Node', target.id, node.metadata.name));
  }
  if (underWay instanceof InProgress) throw underWay;
}

async function reportSpared(pass: Pass, machineClass: MachineClass, all: readonly SparedVm[]): Promise<void> {
  const { name, namespace } = machineClass.metadata;
  const [first, ...others] = all.filter(({ className }) => className === name);
  if (!first) return;
  const more = others.length > 0 ? `, and so are ${others.length} more` : '';
  const message = `The VM ${first.providerID} is no Machine's, but is spared since ${spareReasons[first.reason]}${more}. See millwright orphans -n ${namespace}.`;
  await pass.events.warn(machineClass, 'OrphanVmsSpared', message);
}
