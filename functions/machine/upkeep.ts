/** Everything that a pass does for a machine that is not being deleted, in order. */
import type { KubeApi } from '../../kube/client/api.ts';
import type { Node } from '../../kube/kinds/core.ts';
import { second } from '../../kube/kinds/duration.ts';
import type { MachineClass } from '../../kube/kinds/machine-class.ts';
import { Finalizer, OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { choreKey } from '../../kube/rules/key.ts';
import { isBeingCreated, nodeNameOf, phaseOf } from '../../kube/rules/machine-state.ts';
import { addFinalizer, annotationOf, hasFinalizer, isDeleting } from '../../kube/rules/metadata.ts';
import { settled, soonest } from '../../queue/outcome.ts';
import { openCloud } from '../cloud/cloud.ts';
import { stampTarget } from './create/create-vm.ts';
import { createMachine, needsCreation } from './create/creation.ts';
import type { VolumeIds } from './drain/request.ts';
import { checkHealth, copyConditions } from './health/health.ts';
import { advanceUpdate } from './in-place.ts';
import { readOwnNode } from './node/own-node.ts';
import { followNodeDeletion, type NodeProgress, syncNode } from './node/sync.ts';
import { requireDriver, requireUsableClass, requireUserData, requireValid } from './preconditions.ts';
import { applyPreservation } from './preservation/preservation.ts';
import type { Progress, Subject } from './scope.ts';

interface Upkeep {
  readonly subject: Subject;
  readonly machineClass: MachineClass;
  readonly reachableSince: number;
  readonly volumeIds: VolumeIds;
}

/** Stops as soon as the machine is seen to be deleted. Otherwise its status is saved when this returns. */
export async function keepUp(subject: Subject, reachableSince: number): Promise<Progress> {
  const { pass } = subject;
  requireValid(subject.machine);
  const machineClass = await requireUsableClass(subject);
  const volumeIds: VolumeIds = async (volumes) => (await openCloud(pass, machineClass)).volumeIds(volumes);

  // Nobody watches Secrets, so this may be the first news of a target that needs protecting.
  if (lacksStamp(subject)) await pass.wake(choreKey('Secrets', pass.key.scope), second);

  const created = needsCreation(subject.machine) ? await create(subject, machineClass) : settled;
  if (!isDeleting(subject.machine)) await claim(subject);
  if (isDeleting(subject.machine)) return settled;

  const upkeep = { subject, machineClass, reachableSince, volumeIds };
  const { node, outcome } = pass.target ? await followNode(upkeep, pass.target) : { node: undefined, outcome: settled };
  if (isDeleting(subject.machine)) return settled;
  await subject.save();
  if (isDeleting(subject.machine)) return settled;

  const preserved = await applyPreservation(pass, { machine: subject.machine, node }, volumeIds);
  subject.adopt(preserved?.machine);
  // Preservation sets a condition of its own, and no pass follows from a pass's own write.
  if (preserved?.node !== node) copyConditions(subject, preserved?.node);
  await subject.save();
  return soonest(pass.clock.now(), [created, outcome, preserved?.outcome ?? settled]);
}

function lacksStamp({ pass, machine }: Subject): boolean {
  return pass.hasOwnTarget && annotationOf(machine, OwnAnnotation.ownTarget) === undefined;
}

/** A set gives its machines the finalizer, and creation stamps the target, so this seldom writes. */
async function claim(subject: Subject): Promise<void> {
  const { pass, machine } = subject;
  if (!lacksStamp(subject) && hasFinalizer(machine, Finalizer.manager)) return;
  await subject.edit((draft) => {
    addFinalizer(draft, Finalizer.manager);
    stampTarget(pass, draft);
  });
}

async function create(subject: Subject, machineClass: MachineClass): Promise<Progress> {
  await requireDriver(subject, machineClass);
  const cloud = await openCloud(subject.pass, machineClass);
  const userData = requireUserData(cloud);
  if (!hasFinalizer(subject.machine, Finalizer.manager)) await claim(subject);
  return isDeleting(subject.machine) ? settled : createMachine(subject, cloud, userData);
}

async function followNode(upkeep: Upkeep, target: KubeApi): Promise<NodeProgress> {
  const { subject } = upkeep;
  const { pass, machine } = subject;
  const found = await readOwnNode(pass, target, machine);
  if (found && (await followNodeDeletion(subject, found))) return { node: found, outcome: settled };
  // Without the name of its Node a machine cannot be judged, except that it has not joined.
  if (isBeingCreated(machine) || (!nodeNameOf(machine) && phaseOf(machine) !== 'Pending')) {
    return { node: found, outcome: settled };
  }

  const { node, outcome } = found ? await tendNode(upkeep, target, found) : { node: undefined, outcome: settled };
  if (isDeleting(subject.machine)) return { node, outcome };
  const health = await checkHealth({ ...upkeep, target, node });
  return { node, outcome: soonest(pass.clock.now(), [outcome, health]) };
}

async function tendNode(upkeep: Upkeep, target: KubeApi, found: Node): Promise<NodeProgress> {
  const { subject, machineClass, volumeIds } = upkeep;
  const synced = await syncNode(subject, target, machineClass, found);
  if (!synced.node) return synced;
  const { node, outcome } = await advanceUpdate(subject, target, synced.node, volumeIds);
  return { node, outcome: soonest(subject.pass.clock.now(), [synced.outcome, outcome]) };
}
