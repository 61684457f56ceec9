/** Before a machine that is being deleted can be drained, it must know its Node, and that no VM is still to come. */

import { Nodes } from '../../../kube/kinds/resources.ts';
import { Label } from '../../../kube/kinds/wire-keys.ts';
import { attemptOf, doubtUntil, hasOpenAttempt } from '../../../kube/rules/create-attempt.ts';
import { nodeNameOf } from '../../../kube/rules/machine-state.ts';
import { createdAt, setLabel } from '../../../kube/rules/metadata.ts';
import { isLabelValue } from '../../../kube/rules/selector.ts';
import type { Vm } from '../../../providers/driver.ts';
import { hasCode } from '../../../providers/errors.ts';
import type { Waiting } from '../../../queue/ports.ts';
import { awaitLateVm } from '../create/create-vm.ts';
import { hasUsableNodeName, isStale } from '../node/own-node.ts';
import type { MachineScope } from '../scope.ts';
import { cloudFor, type Deletion } from './state.ts';

/** Records what it finds on the Machine. Gives a wait while a create call may still take effect. */
export async function findVm({ scope }: Deletion): Promise<Waiting | undefined> {
  const { pass, machine } = scope;
  const inDoubt = hasOpenAttempt(machine);
  if (!inDoubt && (!pass.cluster.target || nodeNameOf(machine))) return undefined;

  if (!inDoubt && (await recordLabelledNode(scope))) return undefined;

  const cloud = await cloudFor(scope);
  const probedAt = pass.clock.now();
  try {
    await record(scope, await cloud.status(machine));
    return undefined;
  } catch (error) {
    if (!hasCode(error, 'NotFound', 'Unimplemented', 'Uninitialized')) throw error;
  }
  if (!inDoubt) return undefined;
  const until = doubtUntil(attemptOf(machine), await cloud.traits());
  if (probedAt < until) return awaitLateVm(until, pass.clock.now(), 'the deletion goes on');
  // A VM that the cloud cannot show, or that has ended since, may still have registered.
  if (!nodeNameOf(machine)) await recordLabelledNode(scope);
  return undefined;
}

async function recordLabelledNode(scope: MachineScope): Promise<boolean> {
  const name = await findLabelledNode(scope);
  if (name) await scope.edit((draft) => setLabel(draft, Label.node, name));
  return name !== undefined;
}

/** The label has no namespace in it, and outlives a machine, so a Node that carries it may be a namesake's. */
async function findLabelledNode({ pass, machine }: MachineScope): Promise<string | undefined> {
  const { name } = machine.metadata;
  if (!pass.cluster.target || !isLabelValue(name)) return undefined;
  for await (const node of pass.cluster.target.scan(Nodes, { labelSelector: `${Label.machineName}=${name}` })) {
    if (!machine.spec?.providerID && createdAt(node) < createdAt(machine)) continue;
    if ((await pass.ownersOf(node.metadata.name)).length === 0) return node.metadata.name;
  }
  return undefined;
}

async function record(scope: MachineScope, vm: Vm): Promise<void> {
  const { pass, machine } = scope;
  const target = hasUsableNodeName(vm) ? pass.cluster.target : undefined;
  const node = await target?.get(Nodes, { name: vm.nodeName });
  const hasNode = target && !(node && isStale(node, machine, vm));
  await scope.edit((draft) => {
    draft.spec = { ...draft.spec, providerID: draft.spec?.providerID || vm.providerID };
    if (hasNode) setLabel(draft, Label.node, vm.nodeName);
  });
}
