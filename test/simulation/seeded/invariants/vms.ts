import { second } from '../../../../kube/kinds/duration.ts';
import type { Machine } from '../../../../kube/kinds/machine.ts';
import { Machines, Nodes, Pods } from '../../../../kube/kinds/resources.ts';
import { Label } from '../../../../kube/kinds/wire-keys.ts';
import { isDeleting, labelOf } from '../../../../kube/rules/metadata.ts';
import type { MachineRequest } from '../../../../providers/driver.ts';
import type { VirtualVm } from '../../../../providers/virtual/ledger.ts';
import type { Request } from '../../world/wire.ts';
import { isLive, isReady, nameOf, nodeOf, phaseOf } from '../fleet.ts';
import { beginsDeletion, type Judge } from '../judge.ts';

/** What the cloud's call deadline allows for the way there. */
export const callSlack = 4 * second;

export const isLate = ({ at, sentAt }: Request): boolean => at - sentAt > callSlack;

/** One VM for each Machine, none once it is gone, and none destroyed while it is needed. */
export function judgeVms(judge: Judge): void {
  const { world, namespace } = judge;
  const { cloud, kubelets } = world;
  const madeFor = new Map<VirtualVm, string | undefined>();
  const vmsOf = (uid: string | undefined): VirtualVm[] => cloud.liveVms.filter((vm) => madeFor.get(vm) === uid);

  kubelets.bootWatchers.push((vm, body) => {
    if (vm.namespace !== namespace) return;
    const request = judge.requestWith(body);
    const { uid } = body.machine.metadata;
    world.note(`VM ${vm.providerID} is made`, request);
    madeFor.set(vm, uid);
    if (isLate(request) || judge.moved.has(uid ?? '')) judge.excused.add(vm.machine);
    if (judge.excused.has(vm.machine)) return;
    if (vmsOf(uid).length > 1) judge.object('one VM per Machine', `${vm.machine} has a second VM`);
    if (!judge.now.machines.some(({ metadata }) => metadata.uid === uid)) {
      judge.object('no VM outlives its Machine', `${vm.providerID} was made after its Machine had gone`);
    }
  });

  judge.onChange(Machines, ({ before, after, object }) => {
    const restored = before
      ? undefined
      : cloud.liveVms.find(({ providerID }) => providerID === object.spec?.providerID);
    if (restored?.machine === nameOf(object)) madeFor.set(restored, object.metadata.uid);
    const mayStay = after || judge.excused.has(nameOf(object)) || judge.moved.has(object.metadata.uid);
    const [vm] = mayStay ? [] : vmsOf(object.metadata.uid);
    if (vm) judge.object('no VM outlives its Machine', `${nameOf(object)} is gone, but ${vm.providerID} lives`);
  });

  // A target that fails does not hold a forced deletion, which may then leave its Node behind.
  judge.onWrite(Machines, ({ after, object }, { key }) => {
    if (after || !labelOf(object, Label.forceDeletion)) return;
    const hasFailed = ({ result, kind }: Request): boolean => kind === 'Node' && result !== 'ok';
    if (world.sent({ key }).some(hasFailed)) judge.excused.add(nameOf(object));
  });

  cloud.deleteWatchers.push((vm, body: MachineRequest) => {
    if (vm.namespace !== namespace) return;
    const request = judge.requestWith(body);
    world.note(`VM ${vm.providerID} is deleted`, request);
    // A delete that names no VM can only go by the Machine's name, which a successor may bear by now.
    if (isLate(request) && !body.machine.spec?.providerID) judge.excused.add(vm.machine);
    if (judge.excused.has(vm.machine)) return;
    const machine = judge.now.machines.find(({ metadata }) => metadata.uid === madeFor.get(vm));
    if (machine && isLive(machine) && needs(machine, vm)) {
      judge.object('no VM is destroyed while it is needed', `${vm.providerID} belongs to ${vm.machine}`);
    } else if (machine) judgeDrain(judge, machine);
  });

  judge.onWrite(Nodes, (change) => {
    if (!beginsDeletion(change)) return;
    const node = change.object;
    const machine = judge.now.machines.find(({ spec }) => spec?.providerID === node.spec?.providerID);
    if (machine && cloud.ledger.has(node.spec?.providerID ?? '') && !judge.excused.has(nameOf(machine))) {
      judge.object('a Node goes only after its VM', `the VM of Node ${nameOf(node)} lives`);
    }
  });

  judge.onWrite(Pods, ({ after, object }, { verb }) => {
    const machine = judge.now.machines.find((each) => nodeOf(judge.now, each)?.metadata.name === object.spec?.nodeName);
    if (verb === 'delete' && !after && machine && !mayForce(judge, machine)) {
      judge.object('pods are evicted, not deleted', `${nameOf(object)} was deleted before the drain could be forced`);
    }
  });
}

function needs(machine: Machine, { providerID }: VirtualVm): boolean {
  return machine.spec?.providerID ? machine.spec.providerID === providerID : phaseOf(machine) !== 'Failed';
}

function judgeDrain(judge: Judge, machine: Machine): void {
  const node = nodeOf(judge.now, machine);
  const pod = node && judge.target?.view(Pods).find(({ spec }) => spec?.nodeName === nameOf(node));
  if (pod && !mayForce(judge, machine)) {
    judge.object('the drain comes before the VM goes', `${nameOf(pod)} still runs on ${nameOf(machine)}`);
  }
}

/** Generous: any Node that has been unwell since just before the deletion, and any drain that is not one. */
function mayForce(judge: Judge, machine: Machine): boolean {
  if (!isDeleting(machine) || labelOf(machine, Label.forceDeletion)) return true;
  const deletedAt = Date.parse(machine.metadata.deletionTimestamp ?? '');
  const lastAttemptAt = deletedAt + judge.world.settings.machineDrainTimeout - 20 * second;
  const states = [...judge.since(deletedAt - judge.world.settings.machineDrainTimeout), judge.now];
  const wasUnwell = states.some((fleet) => nodeOf(fleet, machine) && !isReady(nodeOf(fleet, machine)));
  return wasUnwell || judge.world.now() >= lastAttemptAt;
}
