/**
 * Whether a cluster's target is suspect, and which of its machines have failed together. Finding out takes a list of
 * all Machines and Nodes, so only a machine in trouble asks, and those that ask at about the same time share a note.
 */

import type { KubeApi } from '../../../kube/client/api.ts';
import type { Node } from '../../../kube/kinds/core.ts';
import { hour, second } from '../../../kube/kinds/duration.ts';
import type { Machine } from '../../../kube/kinds/machine.ts';
import { MachineClasses, MachineSets, Machines, Nodes } from '../../../kube/kinds/resources.ts';
import { hadJoined, nodeNameOf, phaseOf } from '../../../kube/rules/machine-state.ts';
import {
  isSilent,
  isTargetSuspect,
  joinedMachines,
  type SharedFailure,
  sharedFailures,
} from '../../../kube/rules/node-outages.ts';
import type { Pass } from '../../runtime/pass.ts';
import { scanAll } from '../scan-all.ts';
import type { MachineScope } from '../scope.ts';

export interface Outages {
  readonly checkedAt: number;
  readonly isTargetSuspect: boolean;
  /** When the target was last found to be no longer suspect. */
  readonly trustedSince: number;
  readonly failures: readonly SharedFailure[];
  /** By name: when a shared failure stopped holding a machine that has not recovered since. */
  readonly releasedAt: Readonly<Record<string, number>>;
}

/** How old an answer may be, by what rests on it. */
export const maxAge = {
  waiting: 15 * second,
  /** Thousands of machines can time out or be deleted at once before they have joined, and none of them runs a pod. */
  unjoined: 2 * second,
  destroying: 0,
} as const;

const none: Outages = { checkedAt: 0, isTargetSuspect: false, trustedSince: 0, failures: [], releasedAt: {} };
const keptFor = 24 * hour;
const noteOf = ({ key }: Pass): string => `outages/${key.scope}`;

export async function knownOutages(pass: Pass): Promise<Outages> {
  const note = await pass.notes.get(noteOf(pass));
  return note ? JSON.parse(note) : none;
}

export async function readOutages({ pass, target, machine, node }: MachineScope, maxAgeMs: number): Promise<Outages> {
  if (!target) return none;
  const known = await knownOutages(pass);
  // A machine that has its Node proves the target right, and is in no shared failure while that Node reports.
  const provesTarget = node !== undefined && hadJoined(machine);
  if (provesTarget && known.isTargetSuspect) return checkCluster(pass, target);
  if (provesTarget && !isSilent(node) && known.failures.length === 0) return known;
  return Math.abs(pass.clock.now() - known.checkedAt) < maxAgeMs ? known : checkCluster(pass, target);
}

export function failureHolding({ failures }: Outages, { metadata }: Machine): SharedFailure | undefined {
  return failures.find(({ silent }) => silent.includes(metadata.name));
}

async function checkCluster(pass: Pass, target: KubeApi): Promise<Outages> {
  const { control } = pass.cluster;
  const query = { namespace: pass.key.scope };
  const machines = await scanAll(control, Machines, query);
  const joined = joinedMachines(machines);
  const nodes = joined.length >= 2 ? await nodesOf(target, joined) : new Map<string, Node>();
  const maySharedFail = joined.filter((machine) => isSilent(nodes.get(nodeNameOf(machine) ?? ''))).length >= 2;
  const sets = maySharedFail ? await scanAll(control, MachineSets, { ...query, metadataOnly: true }) : [];
  const classes = maySharedFail ? await scanAll(control, MachineClasses, query) : [];
  const failures = sharedFailures({ machines, sets, classes, nodes });

  const before = await knownOutages(pass);
  const now = pass.clock.now();
  const heldBefore = new Set(before.failures.flatMap(({ silent }) => silent));
  const held = new Set(failures.flatMap(({ silent }) => silent));
  const releasedAt = joined.flatMap((machine) => {
    const { name } = machine.metadata;
    const at = heldBefore.has(name) ? now : before.releasedAt[name];
    return typeof at === 'number' && !held.has(name) && phaseOf(machine) !== 'Running' ? [[name, at]] : [];
  });
  const isSuspect = isTargetSuspect(machines, nodes);
  const outages: Outages = {
    checkedAt: now,
    isTargetSuspect: isSuspect,
    trustedSince: before.isTargetSuspect && !isSuspect ? now : before.trustedSince,
    failures,
    releasedAt: Object.fromEntries(releasedAt),
  };
  await pass.notes.set(noteOf(pass), JSON.stringify(outages), keptFor);
  return outages;
}

/** Without the bulk of their status, such as the list of images. */
async function nodesOf(target: KubeApi, machines: readonly Machine[]): Promise<Map<string, Node>> {
  const names = new Set(machines.map(nodeNameOf));
  const nodes = new Map<string, Node>();
  for await (const node of target.scan(Nodes)) {
    const { name } = node.metadata;
    if (names.has(name)) nodes.set(name, { ...node, status: { conditions: node.status?.conditions ?? [] } });
  }
  return nodes;
}
