import type { Node } from '../../../../kube/kinds/core.ts';
import { minute } from '../../../../kube/kinds/duration.ts';
import { Machines, Nodes, Pods } from '../../../../kube/kinds/resources.ts';
import type { VirtualVm } from '../../../../providers/virtual/ledger.ts';
import type { Request } from '../../world/wire.ts';
import { type Fleet, isLive, isReady, nameOf, nodeOf } from '../fleet.ts';
import { beginsDeletion, type Judge } from '../judge.ts';
import { clockSlack } from './consent.ts';
import { isLate } from './vms.ts';

/** That something is missing is no reason to destroy a VM or a Node. */
export function judgeEvidence(judge: Judge): void {
  const { world } = judge;
  const { cloud } = world;

  cloud.deleteWatchers.push((vm, body) => {
    const request = judge.requestWith(body);
    if (!judge.isOurs(request)) return;
    if (judge.kept.has(vm)) judge.object('a cluster at rest keeps its VMs', `${vm.providerID} was deleted`);
    if (judge.foreign.has(vm)) judge.object("a stranger's VM is left alone", `${vm.providerID} was deleted`);
    if (world.targetOf(judge.namespace) !== judge.target)
      judge.object('the wrong target costs no VM', `${vm.providerID} was deleted`);
    // A late call that names no VM goes by a name that a successor may bear by now.
    if (isLate(request) && !body.machine.spec?.providerID) return;
    const states = [...judge.during(request), judge.now];
    if (states.some((fleet) => wasAskedFor(judge, fleet, vm) || isDuplicate(judge, fleet, vm, request))) return;
    if (states.every((fleet) => fleet.nodes.some((node) => isOn(node, vm) && isReady(node)))) {
      judge.object('no VM with a Ready Node goes unasked', `nobody asked for the deletion of ${vm.machine}`);
    }
    if (request.key.startsWith('OrphanVms/') && !judge.excused.has(vm.machine)) judgeSecondSweep(judge, vm, states);
  });

  judge.onWrite(Nodes, (change, request) => {
    const node = change.object;
    const vm = cloud.liveVms.find((each) => isOn(node, each));
    if (!vm || !beginsDeletion(change) || judge.excused.has(vm.machine)) return;
    if (isReady(node)) judge.object('a Ready Node stays while its VM runs', `${request.key} deleted ${nameOf(node)}`);
  });

  judge.onWrite(Pods, ({ object: pod }, { key }) => {
    const vm = cloud.liveVms.find(({ nodeName }) => nodeName === pod.spec?.nodeName);
    if (vm && (cloud.ledger.untagged.has(vm) || judge.kept.has(vm))) {
      judge.object('only the Node of a VM that may go is drained', `${key} evicted ${nameOf(pod)} from ${vm.nodeName}`);
    }
  });

  // A create that outlives its lock and a move brings back a name, and that Machine's deletion goes by the name.
  judge.onWrite(Machines, ({ before, object }, { underLock }) => {
    const vm = before || underLock ? undefined : [...judge.kept].find(({ machine }) => machine === nameOf(object));
    if (!vm) return;
    judge.kept.delete(vm);
    judge.excused.add(vm.machine);
  });

  judge.onWrite(Machines, (change) => {
    const machine = change.object;
    const vm = [...judge.kept].find(({ providerID }) => providerID === machine.spec?.providerID);
    if (vm?.machine === nameOf(machine) && beginsDeletion(change) && isReady(nodeOf(judge.now, machine))) {
      judge.object('a cluster at rest keeps its VMs', `${vm.machine} was chosen for deletion`);
    }
  });
}

const isOn = ({ spec }: Node, vm: VirtualVm): boolean => spec?.providerID === vm.providerID;

/** A deletion that is only a step in moving the object away does not count. */
function wasAskedFor(judge: Judge, { machines }: Fleet, vm: VirtualVm): boolean {
  return machines.some((each) => nameOf(each) === vm.machine && !isLive(each) && !judge.moved.has(each.metadata.uid));
}

/** The Machine of its name has another VM, and that one lived when the pass began. */
function isDuplicate({ world }: Judge, { machines }: Fleet, vm: VirtualVm, { passBeganAt }: Request): boolean {
  const ownId = machines.find((each) => nameOf(each) === vm.machine)?.spec?.providerID;
  return world.cloud.vms.some(
    (own) => own !== vm && own.providerID === ownId && (own.deletedAt ?? Infinity) >= passBeganAt,
  );
}

function judgeSecondSweep(judge: Judge, vm: VirtualVm, states: readonly Fleet[]): void {
  const hasMachine = ({ machines }: Fleet): boolean => machines.some((each) => nameOf(each) === vm.machine);
  const gapMs = Math.min(judge.world.settings.machineSafetyOrphanVmsPeriod, 2 * minute) - clockSlack;
  if (!states.some(hasMachine) && judge.world.now() - vm.createdAt < gapMs) {
    judge.object('a VM without a Machine is looked at twice', `${vm.providerID} went at first sight`);
  }
}
