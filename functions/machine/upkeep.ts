/** Everything that a pass does for a machine that is not being deleted, in order. */
import type { KubeApi } from '../../kube/client/api.ts';
import type { Node } from '../../kube/kinds/core.ts';
import { second } from '../../kube/kinds/duration.ts';
import type { MachineClass } from '../../kube/kinds/machine-class.ts';
import { Finalizer, OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { periodicKey } from '../../kube/rules/key.ts';
import { isBeingCreated, nodeNameOf, phaseOf } from '../../kube/rules/machine-state.ts';
import { addFinalizer, annotationOf, hasFinalizer, isDeleting } from '../../kube/rules/metadata.ts';
import { openCloud } from '../cloud/cloud.ts';
import { settled, soonest } from '../runtime/outcome.ts';
import { stampTarget } from './create/create-vm.ts';
import { createMachine, needsCreation } from './create/creation.ts';
import type { VolumeIds } from './drain/request.ts';
import { checkHealth, copyConditions } from './health/health.ts';
import { advanceUpdate } from './in-place.ts';
import { readOwnNode } from './node/own-node.ts';
import { followNodeDeletion, type NodeProgress, syncNode } from './node/sync.ts';
import { requireDriver, requireUsableClass, requireUserData, requireValid } from './preconditions.ts';
import { applyPreservation } from './preservation/preservation.ts';
import type { MachineScope, Progress } from './scope.ts';

interface Upkeep {
  readonly scope: MachineScope;
  readonly machineClass: MachineClass;
  readonly reachableSince: number;
  readonly volumeIds: VolumeIds;
}

/** Stops as soon as the machine is seen to be deleted. Otherwise its status is saved when this returns. */
export async function keepUp(scope: MachineScope, reachableSince: number): Promise<Progress> {
  const { pass } = scope;
  requireValid(scope.machine);
  const machineClass = await requireUsableClass(scope);
  const volumeIds: VolumeIds = async (volumes) => (await openCloud(pass, machineClass)).volumeIds(volumes);

  // Nobody watches Secrets, so this may be the first news of a target that needs protecting.
  if (lacksStamp(scope)) await pass.wake(periodicKey('Secrets', pass.key.scope), second);

  const created = needsCreation(scope.machine) ? await create(scope, machineClass) : settled;
  if (!isDeleting(scope.machine)) await claim(scope);
  if (isDeleting(scope.machine)) return settled;

  const upkeep = { scope, machineClass, reachableSince, volumeIds };
  const { node, outcome } = pass.cluster.target
    ? await followNode(upkeep, pass.cluster.target)
    : { node: undefined, outcome: settled };
  if (isDeleting(scope.machine)) return settled;
  await scope.save();
  if (isDeleting(scope.machine)) return settled;

  const preserved = await applyPreservation(pass, { machine: scope.machine, node }, volumeIds);
  scope.adopt(preserved?.machine);
  // Preservation sets a condition of its own, and no pass follows from a pass's own write.
  if (preserved?.node !== node) copyConditions(scope, preserved?.node);
  await scope.save();
  return soonest(pass.clock.now(), [created, outcome, preserved?.outcome ?? settled]);
}

function lacksStamp({ pass, machine }: MachineScope): boolean {
  return pass.cluster.target?.isFromSecret === true && annotationOf(machine, OwnAnnotation.ownTarget) === undefined;
}

/** A set gives its machines the finalizer, and creation stamps the target, so this seldom writes. */
async function claim(scope: MachineScope): Promise<void> {
  const { pass, machine } = scope;
  if (!lacksStamp(scope) && hasFinalizer(machine, Finalizer.manager)) return;
  await scope.edit((draft) => {
    addFinalizer(draft, Finalizer.manager);
    stampTarget(pass, draft);
  });
}

async function create(scope: MachineScope, machineClass: MachineClass): Promise<Progress> {
  await requireDriver(scope, machineClass);
  const cloud = await openCloud(scope.pass, machineClass);
  const userData = requireUserData(cloud);
  if (!hasFinalizer(scope.machine, Finalizer.manager)) await claim(scope);
  return isDeleting(scope.machine) ? settled : createMachine(scope, cloud, userData);
}

async function followNode(upkeep: Upkeep, target: KubeApi): Promise<NodeProgress> {
  const { scope } = upkeep;
  const { pass, machine } = scope;
  const found = await readOwnNode(pass, target, machine);
  if (found && (await followNodeDeletion(scope, found))) return { node: found, outcome: settled };
  // Without the name of its Node a machine cannot be judged, except that it has not joined.
  if (isBeingCreated(machine) || (!nodeNameOf(machine) && phaseOf(machine) !== 'Pending')) {
    return { node: found, outcome: settled };
  }

  const { node, outcome } = found ? await tendNode(upkeep, target, found) : { node: undefined, outcome: settled };
  if (isDeleting(scope.machine)) return { node, outcome };
  const health = await checkHealth({ ...upkeep, target, node });
  return { node, outcome: soonest(pass.clock.now(), [outcome, health]) };
}

async function tendNode(upkeep: Upkeep, target: KubeApi, found: Node): Promise<NodeProgress> {
  const { scope, machineClass, volumeIds } = upkeep;
  const synced = await syncNode(scope, target, machineClass, found);
  if (!synced.node) return synced;
  const { node, outcome } = await advanceUpdate(scope, target, synced.node, volumeIds);
  return { node, outcome: soonest(scope.pass.clock.now(), [synced.outcome, outcome]) };
}
