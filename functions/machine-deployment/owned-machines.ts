/** A deployment's machines and Nodes. They are costly to read, so only the steps that cannot do without them do. */

import type { Edit } from '../../kube/client/modify.ts';
import { modify } from '../../kube/client/modify.ts';
import type { Node } from '../../kube/kinds/core.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import { Machines, Nodes } from '../../kube/kinds/resources.ts';
import { nodeFingerprint } from '../../kube/rules/digest.ts';
import { keyOf } from '../../kube/rules/key.ts';
import { nodeNameOf } from '../../kube/rules/machine-state.ts';
import { controllerOf } from '../../kube/rules/metadata.ts';
import { formatSelector } from '../../kube/rules/selector.ts';
import { readNamed } from '../machine-set/batch.ts';
import { isCounted } from '../machine-set/plan.ts';
import type { Pass } from '../runtime/pass.ts';
import type { DeploymentScope } from './scope.ts';

/** Steps record their writes here. */
export interface OwnedMachine {
  machine: Machine;
  node: Node | undefined;
}

export function setNameOf({ machine }: OwnedMachine): string | undefined {
  return controllerOf(machine)?.name;
}

export async function listMachines({ pass, deployment, sets, machines }: DeploymentScope): Promise<readonly Machine[]> {
  if (machines) return machines;
  // A machine need only have the labels that its own set selects, and an adopted set may select fewer than we do.
  const shared = Object.entries(deployment.spec?.selector?.matchLabels ?? {}).filter(([key, value]) =>
    sets.every(({ spec }) => spec?.selector?.matchLabels?.[key] === value),
  );
  const labelSelector = formatSelector({ matchLabels: Object.fromEntries(shared) }) || undefined;
  const query = { namespace: deployment.metadata.namespace, labelSelector };
  const owners = new Set<string | undefined>(sets.map(({ metadata }) => metadata.uid));
  return (await pass.cluster.control.list(Machines, query)).filter((machine) => owners.has(controllerOf(machine)?.uid));
}

/** By name, without the machines that are being deleted. */
export async function readOwnedMachines(scope: DeploymentScope): Promise<OwnedMachine[]> {
  const { target } = scope.pass.cluster;
  if (!target) return [];
  const machines = (await listMachines(scope)).filter(isCounted);
  const nodeName = (machine: Machine): string => nodeNameOf(machine) ?? '';
  const nodes = await readNamed(target, Nodes, machines.map(nodeName).filter(Boolean));
  return machines
    .sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1))
    .map((machine) => ({ machine, node: nodes.get(nodeName(machine)) }));
}

/** Wakes the machine only if the change concerns it, which most of a rollout's marks do not. */
export async function editNode(pass: Pass, member: OwnedMachine, edit: Edit<Node>): Promise<void> {
  const { target } = pass.cluster;
  const before = member.node;
  if (!target || !before) return;
  member.node = await modify(target, Nodes, before, edit);
  if (member.node && nodeFingerprint(member.node) !== nodeFingerprint(before)) await pass.wake(keyOf(member.machine));
}

export async function editMachine({ cluster }: Pass, member: OwnedMachine, edit: Edit<Machine>): Promise<void> {
  const { machine } = member;
  // One that has vanished meanwhile belongs to no set.
  const ownerless = { ...machine, metadata: { ...machine.metadata, ownerReferences: [] } };
  member.machine = (await modify(cluster.control, Machines, machine, edit)) ?? ownerless;
}
