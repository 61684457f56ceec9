import type { Node } from '../../../../kube/kinds/core.ts';
import type { Machine } from '../../../../kube/kinds/machine.ts';
import { Machines } from '../../../../kube/kinds/resources.ts';
import { createdAt } from '../../../../kube/rules/metadata.ts';
import type { Request } from '../../world/wire.ts';
import { expiryOf, type Fleet, isLive, isReady, machinesOf, nameOf, nodeOf, ownerIn, phaseOf } from '../fleet.ts';
import type { Judge } from '../judge.ts';
import { clockSlack } from './consent.ts';

/** A pass that finds the Node ready goes through `Pending` without storing it. */
const unborn = ['Pending', 'Running', 'Available', 'Failed'];
const successors: Record<string, string[]> = {
  '': [...unborn, 'CrashLoopBackOff'],
  CrashLoopBackOff: unborn,
  Pending: ['Running', 'Failed'],
  Running: ['Unknown'],
  Unknown: ['Running', 'Failed'],
  Failed: ['Running'],
  InPlaceUpdating: ['InPlaceUpdateSuccessful', 'InPlaceUpdateFailed'],
  InPlaceUpdateFailed: ['InPlaceUpdateSuccessful', 'Failed'],
  InPlaceUpdateSuccessful: ['Running', 'Unknown'],
};

/** Phases follow each other as documented, no timeout strikes early, and a group loses one machine at a time. */
export function judgeHealth(judge: Judge): void {
  const restored = new Set<string>();
  const joined = new Set<string>();
  judge.onChange(Machines, ({ before, object: { metadata, spec } }) => {
    if (!before && spec?.providerID) for (const uids of [restored, joined]) uids.add(metadata.uid);
  });

  judge.onWrite(Machines, ({ before, after }, request) => {
    if (!before || !after || phaseOf(before) === phaseOf(after)) return;
    const [from, to] = [phaseOf(before), phaseOf(after)];
    const isAlwaysLegal = to === 'InPlaceUpdating' || (to === 'Unknown' && restored.has(after.metadata.uid));
    const isLegal = isLive(after) ? isAlwaysLegal || successors[from]?.includes(to) : to === 'Terminating';
    if (to === 'Running') joined.add(after.metadata.uid);
    if (!isLegal) judge.object('phases follow their table', `${nameOf(after)} went from "${from}" to "${to}"`);
    // A VM that has ended is replaced at once.
    const isGone = before.spec?.providerID && !judge.world.cloud.ledger.has(before.spec.providerID);
    if (to !== 'Failed' || isGone) return;
    if (from === 'Unknown') judgeSharedFailure(judge, before, request, joined);
    if (from === 'Unknown') judgeHealthTimeout(judge, before, request);
    else if (
      from === 'Pending' &&
      judge.world.now() + clockSlack < createdAt(after) + judge.world.settings.machineCreationTimeout
    ) {
      judge.object('no timeout strikes early', `${nameOf(after)} still had time to join`);
    }
  });
}

function judgeHealthTimeout(judge: Judge, machine: Machine, request: Request): void {
  const states = judge.during(request);
  const unknownFor = judge.world.now() - Date.parse(machine.status?.currentStatus?.lastUpdateTime ?? '');
  if (unknownFor < judge.world.settings.machineHealthTimeout - clockSlack) {
    judge.object('no timeout strikes early', `${nameOf(machine)} was Unknown for only ${unknownFor} ms`);
  }
  // A duplicate VM may have been the first to register a Node of that name.
  const isOwnAndReady = (node: Node | undefined): boolean =>
    isReady(node) && node?.spec?.providerID === machine.spec?.providerID;
  if (states.every((fleet) => isOwnAndReady(nodeOf(fleet, machine)))) {
    judge.object('no healthy machine fails', `the Node of ${nameOf(machine)} is ready`);
  }
  if (states.every((fleet) => groupOf(fleet, machine).some(blocks))) {
    judge.object('unhealthy machines are replaced one at a time', `${nameOf(machine)} did not wait for its turn`);
  }
}

/** When most of a group is silent, only the cloud's word that a VM is down fails its machine. */
function judgeSharedFailure(judge: Judge, machine: Machine, request: Request, joined: ReadonlySet<string>): void {
  const { cloud } = judge.world;
  const vm = cloud.vms.find(({ providerID }) => providerID === machine.spec?.providerID);
  const isShared = (fleet: Fleet): boolean => {
    const isSilent = (each: Machine): boolean =>
      (nodeOf(fleet, each)?.status?.conditions?.find(({ type }) => type === 'Ready')?.status ?? 'Unknown') ===
      'Unknown';
    const members = groupOf(fleet, machine).filter(
      (each) => isLive(each) && phaseOf(each) !== 'Failed' && joined.has(each.metadata.uid),
    );
    const silent = members.filter(isSilent).length;
    return isSilent(machine) && silent >= 2 && silent > members.length / 2;
  };
  if (vm && !cloud.isDown(vm) && judge.during(request).every(isShared)) {
    judge.object('a shared failure fails no machine', `${nameOf(machine)} is one of many that are silent`);
  }
}

function groupOf(fleet: Fleet, machine: Machine): Machine[] {
  const deployment = ownerIn(fleet.deployments, ownerIn(fleet.sets, machine));
  return deployment ? machinesOf(fleet, deployment) : [];
}

function blocks(machine: Machine): boolean {
  return !isLive(machine) || !(/^(Running|Unknown|InPlaceUpdateFailed)$/.test(phaseOf(machine)) || expiryOf(machine));
}
