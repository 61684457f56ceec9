/** When many Nodes are silent or missing at once, the cause is hardly in their machines. */
import type { Node } from '../kinds/core.ts';
import type { Machine } from '../kinds/machine.ts';
import type { MachineClass } from '../kinds/machine-class.ts';
import type { MachineSet } from '../kinds/machine-set.ts';
import { Finalizer, Label } from '../kinds/wire-keys.ts';
import { hadJoined, nodeNameOf, phaseOf } from './machine-state.ts';
import { controllerOf, hasFinalizer, isDeleting, labelOf } from './metadata.ts';
import { isNodeOf } from './node-claims.ts';
import { conditionOf } from './node-conditions.ts';

export type NodesByName = ReadonlyMap<string, Node>;

/** The objects of one namespace, and the Nodes of its target. */
export interface ClusterObjects {
  readonly machines: readonly Machine[];
  readonly sets: readonly MachineSet[];
  readonly classes: readonly MachineClass[];
  readonly nodes: NodesByName;
}

export interface SharedFailure {
  /** Such as `zone eu-1a`. */
  readonly group: string;
  readonly size: number;
  /** The names of its silent machines. */
  readonly silent: readonly string[];
}

function nodeOf(machine: Machine, nodes: NodesByName): Node | undefined {
  const node = nodes.get(nodeNameOf(machine) ?? '');
  return node && isNodeOf(machine, node) ? node : undefined;
}

/** The machines whose Nodes the right target should have. One that we have let go has lost its Node to us. */
export function joinedMachines(machines: readonly Machine[]): Machine[] {
  return machines.filter((each) => hadJoined(each) && (!isDeleting(each) || hasFinalizer(each, Finalizer.manager)));
}

/** Whether the target may be the wrong cluster. `machines` are all those of one namespace. */
export function isTargetSuspect(machines: readonly Machine[], nodes: NodesByName): boolean {
  const joined = joinedMachines(machines);
  return joined.length >= 2 && !joined.some((machine) => nodeOf(machine, nodes));
}

/** A kubelet that reports ill health is at least alive and connected. */
export function isSilent(node: Node | undefined): boolean {
  return !node || conditionOf(node, 'Ready')?.status === 'Unknown';
}

/** The groups in which two or more, and more than half, of the machines are silent. The largest comes first. */
export function sharedFailures({ machines, sets, classes, nodes }: ClusterObjects): SharedFailure[] {
  const owners = new Map(sets.map((set) => [set.metadata.uid, controllerOf(set)?.name]));
  const zones = new Map(classes.map(({ metadata, nodeTemplate }) => [metadata.name, nodeTemplate?.zone]));
  const groups = new Map<string, { group: string; size: number; silent: string[] }>();
  for (const machine of machines) {
    if (!hadJoined(machine) || isDeleting(machine) || phaseOf(machine) === 'Failed') continue;
    const node = nodeOf(machine, nodes);
    const zone = zones.get(machine.spec?.class?.name ?? '') || (node && labelOf(node, Label.zone));
    const deployment = owners.get(controllerOf(machine)?.uid ?? '');
    for (const group of ['the cluster', zone && `zone ${zone}`, deployment && `deployment ${deployment}`]) {
      if (!group) continue;
      const tally = groups.get(group) ?? { group, size: 0, silent: [] };
      tally.size++;
      if (isSilent(node)) tally.silent.push(machine.metadata.name);
      groups.set(group, tally);
    }
  }
  return [...groups.values()]
    .filter(({ size, silent }) => silent.length >= 2 && silent.length > size / 2)
    .sort((a, b) => b.size - a.size);
}
