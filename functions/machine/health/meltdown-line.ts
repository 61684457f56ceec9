/** Which machine of a deployment may be failed for ill health. When many are ill, the cause is rarely in the machines. */

import type { Machine } from '../../../kube/kinds/machine.ts';
import type { MachineSet } from '../../../kube/kinds/machine-set.ts';
import { Label } from '../../../kube/kinds/wire-keys.ts';
import { failedJoinCount, haltsRollout } from '../../../kube/rules/failed-joins.ts';
import { phaseOf, phaseSince } from '../../../kube/rules/machine-state.ts';
import { controllerOf, isControlledBy, isDeleting, labelOf } from '../../../kube/rules/metadata.ts';
import { ailmentOf } from '../../../kube/rules/node-health.ts';
import { expiryOf } from '../../../kube/rules/preservation.ts';
import { readApiHealth } from '../../runtime/api-health.ts';
import type { Pass } from '../../runtime/pass.ts';
import { healthTimeout } from '../timeouts.ts';
import { knownOutages, type Outages } from './outages.ts';

export interface Place {
  readonly name: string;
  readonly dueAt: number;
}

/** Says how a member keeps the gate shut for the others, if it does. */
export function blockageBy(member: Machine): string | undefined {
  const phase = phaseOf(member);
  const { name } = member.metadata;
  if (isDeleting(member) || phase === 'Terminating') return `machine ${name} is being deleted`;
  if (phase === 'Running' || phase === 'Unknown' || phase === 'InPlaceUpdateFailed') return undefined;
  return expiryOf(member) === undefined ? `machine ${name} is ${phase ?? 'being created'}` : undefined;
}

/**
 * Without the set of a halted rollout. That is for ever short or waiting for a machine, and replaces no ill one, unless
 * an in-place update bars the older sets from doing so.
 */
export function replacingSets(sets: readonly MachineSet[]): MachineSet[] {
  const ownerOf = (set: MachineSet): string | undefined => controllerOf(set)?.uid;
  const barred = new Set(sets.filter((set) => labelOf(set, Label.scaleUpDisabled) === 'true').map(ownerOf));
  const isHalted = (set: MachineSet): boolean =>
    haltsRollout(failedJoinCount(set, set.status?.preservedFailedReplicas ?? 0));
  return sets.filter((set) => !isHalted(set) || barred.has(ownerOf(set)));
}

/** Between a machine's removal and its replacement's creation, no member is there to keep the gate shut. */
export function blockageBySet(set: MachineSet, members: readonly Machine[]): string | undefined {
  if (isDeleting(set) || labelOf(set, Label.scaleUpDisabled) === 'true') return undefined;
  const present = members.filter((member) => isControlledBy(member, set)).length;
  return present < (set.spec?.replicas ?? 0) ? `MachineSet ${set.metadata.name} has a machine to create` : undefined;
}

/** Time in which the cluster was stopped, unreachable or suspect, or the machine's trouble was shared, does not count. */
export async function healthDeadlines(pass: Pass, outages: Outages): Promise<(machine: Machine) => number> {
  const { reachableSince } = await readApiHealth(pass);
  const since = Math.max(reachableSince, pass.cluster.activeSince, outages.trustedSince);
  const releasedAt = new Map(Object.entries(outages.releasedAt));
  return (machine) =>
    Math.max(since, phaseSince(machine), releasedAt.get(machine.metadata.name) ?? 0) +
    healthTimeout(machine, pass.settings);
}

/** The members whose health timeout is running or has run out, earliest first. `self` is known to be one of them. */
export async function lineOf(pass: Pass, members: readonly Machine[], self?: string): Promise<Place[]> {
  const outages = await knownOutages(pass);
  const deadlineOf = await healthDeadlines(pass, outages);
  // One that a shared failure holds would never take its turn, and so would hold up the rest.
  const held = new Set(outages.failures.flatMap(({ silent }) => silent));
  const isIll = (member: Machine): boolean =>
    phaseOf(member) === 'Unknown' ||
    (phaseOf(member) === 'InPlaceUpdateFailed' &&
      ailmentOf(member.status?.conditions, member, pass.settings.nodeConditions) !== undefined);
  return members
    .filter((member) => !isDeleting(member) && !member.spec?.disableHealthTimeout)
    .filter((member) => member.metadata.name === self || (isIll(member) && !held.has(member.metadata.name)))
    .map((member) => ({ name: member.metadata.name, dueAt: deadlineOf(member) }))
    .sort((a, b) => a.dueAt - b.dueAt || (a.name < b.name ? -1 : 1));
}
