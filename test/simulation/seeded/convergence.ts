import type { Machine } from '../../../kube/kinds/machine.ts';
import type { MachineDeployment } from '../../../kube/kinds/machine-deployment.ts';
import { Annotation, Finalizer, Label, OwnAnnotation, TaintKey } from '../../../kube/kinds/wire-keys.ts';
import { keyOf } from '../../../kube/rules/key.ts';
import { annotationOf, hasFinalizer, isDeleting, labelOf } from '../../../kube/rules/metadata.ts';
import type { VirtualVm } from '../../../providers/virtual/ledger.ts';
import {
  childrenIn,
  expiryOf,
  type Fleet,
  isAvailable,
  isReady,
  machinesOf,
  nameOf,
  nodeOf,
  phaseOf,
  sizeOf,
} from './fleet.ts';
import type { Judge } from './judge.ts';

const passingMarks = [Annotation.triggerDeletion, OwnAnnotation.pendingReplacements, OwnAnnotation.appliedRemovals];

/** Every way in which a cluster still differs from its specs. */
export function* unmet(judge: Judge): Generator<string> {
  const fleet = judge.now;
  for (const owner of [...fleet.deployments, ...fleet.sets]) {
    const name = `${owner.kind} ${nameOf(owner)}`;
    const { replicas = 0, availableReplicas = 0, observedGeneration } = owner.status ?? {};
    if (isDeleting(owner)) yield `${name} is still being deleted`;
    if (observedGeneration !== owner.metadata.generation) yield `${name} has not been observed`;
    if (replicas !== sizeOf(owner) || availableReplicas !== replicas) yield `${name} has the wrong status`;
    if (labelOf(owner, Label.freeze)) yield `${name} is frozen`;
    for (const mark of passingMarks) if (annotationOf(owner, mark)) yield `${name} still has ${mark}`;
  }
  for (const set of fleet.sets) {
    if (childrenIn(fleet.machines, set).length !== sizeOf(set)) yield `${nameOf(set)} has the wrong number of machines`;
  }
  for (const deployment of fleet.deployments) yield* unrolled(fleet, deployment);
  for (const machine of fleet.machines) yield* unfinished(judge, machine);
  yield* leftovers(judge);
}

function* unrolled(fleet: Fleet, deployment: MachineDeployment): Generator<string> {
  const machines = machinesOf(fleet, deployment);
  const className = deployment.spec?.template.spec?.class?.name;
  const isOld = childrenIn(fleet.sets, deployment).some(
    (set) => sizeOf(set) > 0 && set.spec?.template?.spec?.class?.name !== className,
  );
  if (machines.length !== sizeOf(deployment)) yield `${nameOf(deployment)} has ${machines.length} machines`;
  if (isOld || deployment.spec?.rollbackTo) yield `${nameOf(deployment)} has not finished its rollout`;
}

function* unfinished(judge: Judge, machine: Machine): Generator<string> {
  const name = nameOf(machine);
  // Nobody replaces a machine without an owner, or revives one whose VM the worst case has cost.
  if (phaseOf(machine) === 'Failed' && !machine.metadata.ownerReferences && !expiryOf(machine)) return;
  if (!isAvailable(machine))
    yield `${name} is ${phaseOf(machine) || 'new'}: ${machine.status?.lastOperation?.description}`;
  if (expiryOf(machine)) yield `${name} is still preserved`;
  const vm = judge.world.cloud.ledger.withId(judge.namespace, machine.spec?.providerID ?? '');
  if (vm && judge.world.kubelets.isSilent(vm)) yield `the VM of ${name} is silent`;
  const named = nodeOf(judge.now, machine);
  if (named && annotationOf(named, Annotation.notManaged)) yield `the Node of ${name} awaits the sweep`;
  if (judge.excused.has(name)) return;
  if (!vm) yield `${name} has no VM`;
  const node = nodeOf(judge.now, machine);
  if (!node) return;
  if (!isReady(node)) yield `the Node of ${name} is not ready`;
  if (!hasFinalizer(node, Finalizer.node) || labelOf(node, Label.machineName) !== name)
    yield `${name} has not claimed its Node`;
  if (node.spec?.unschedulable) yield `the Node of ${name} is cordoned`;
  // Restored after its set had been rolled away, a machine has no deployment that would take a rollout's marks off.
  if (!machine.metadata.ownerReferences && annotationOf(machine, OwnAnnotation.restored)) return;
  if (annotationOf(node, Annotation.scaleDownDisabled)) yield `the Node of ${name} is kept from the autoscaler`;
  for (const { key } of node.spec?.taints ?? []) {
    if (key !== TaintKey.criticalComponentsNotReady) yield `the Node of ${name} has the taint ${key}`;
  }
}

export function vmsWithoutMachine({ now: { machines }, world, namespace }: Judge): VirtualVm[] {
  const ids = new Set(machines.map(({ spec }) => spec?.providerID));
  // A failed machine that nobody deletes keeps its one VM, even if it never learnt the id.
  const unaware = new Set(machines.filter((each) => !each.spec?.providerID).map(nameOf));
  return world.cloud.ledger
    .ofNamespace(namespace)
    .filter((vm) => !unaware.delete(vm.machine) && !ids.has(vm.providerID));
}

/** A VM without a Machine is spared while its Node is ready, and so are all of them when there are more than three. */
function* leftovers(judge: Judge): Generator<string> {
  const { now: fleet, world, excused, foreign } = judge;
  const strays = vmsWithoutMachine(judge);
  for (const vm of strays.length > 3 ? [] : strays) {
    // A duplicate's kubelet keeps the Node of its name ready after that Node's own VM has ended. A listing cannot
    // tell that from an own VM that has lost its tags.
    const isListed = (id: string): boolean =>
      world.cloud.liveVms.some((each) => each.providerID === id && !world.cloud.ledger.untagged.has(each));
    const serves = (node): boolean =>
      node.spec?.providerID === vm.providerID || (nameOf(node) === vm.nodeName && !isListed(node.spec?.providerID));
    const isReadyThere = fleet.nodes.some((node) => serves(node) && isReady(node));
    if (!isReadyThere && !foreign.has(vm)) yield `${vm.providerID} has no Machine`;
  }
  for (const node of fleet.nodes) {
    const id = node.spec?.providerID ?? '';
    const isInUse = world.cloud.ledger.has(id) || fleet.machines.some(({ spec }) => spec?.providerID === id);
    if (!isInUse && ![...excused].some((name) => nameOf(node).endsWith(name)))
      yield `Node ${nameOf(node)} has no Machine`;
  }
}

/** Once a cluster has settled, nothing in it is unknown to the schedule or still waited for. */
export function* unscheduled({ now: fleet, world }: Judge): Generator<string> {
  for (const key of [...fleet.deployments, ...fleet.sets, ...fleet.machines].map(keyOf)) {
    const entry = world.entry(key);
    const { waiting, active } = world.redis.data;
    if (!entry && !waiting.has(key) && !active.has(key)) yield `${key} has neither an entry nor a job`;
    else if (entry?.state === 'failed') yield `${key} keeps failing: ${entry.message}`;
  }
}
