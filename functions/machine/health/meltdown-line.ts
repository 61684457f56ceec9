/** Which machine of a deployment may be failed for ill health. When many are ill, the cause is rarely in the machines. */
import type { Machine } from '../../../kube/kinds/machine.ts';
import type { MachineSet } from '../../../kube/kinds/machine-set.ts';
import { Label } from '../../../kube/kinds/wire-keys.ts';
import { phaseOf } from '../../../kube/rules/machine-state.ts';
import { isControlledBy, isDeleting, labelOf } from '../../../kube/rules/metadata.ts';
import { ailmentOf } from '../../../kube/rules/node-health.ts';
import { expiryOf } from '../../../kube/rules/preservation.ts';
import type { Settings } from '../../runtime/settings.ts';
import { healthDeadline } from '../timeouts.ts';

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

/** Between a machine's removal and its replacement's creation, no member is there to keep the gate shut. */
export function blockageBySet(set: MachineSet, members: readonly Machine[]): string | undefined {
  if (isDeleting(set) || labelOf(set, Label.scaleUpDisabled) === 'true') return undefined;
  const { replicas = 0, fullyLabeledReplicas = 0 } = set.status ?? {};
  const outsideTheGroup = Math.max(0, replicas - fullyLabeledReplicas);
  const present = members.filter((member) => isControlledBy(member, set)).length + outsideTheGroup;
  return present < (set.spec?.replicas ?? 0) ? `MachineSet ${set.metadata.name} has a machine to create` : undefined;
}

/** The members whose health timeout is running or has run out, earliest first. `self` is known to be one of them. */
export function lineOf(
  members: readonly Machine[],
  settings: Settings,
  reachableSince: number,
  self?: string,
): Place[] {
  const isIll = (member: Machine): boolean =>
    member.metadata.name === self ||
    phaseOf(member) === 'Unknown' ||
    (phaseOf(member) === 'InPlaceUpdateFailed' &&
      ailmentOf(member.status?.conditions, member, settings.nodeConditions) !== undefined);
  return members
    .filter((member) => isIll(member) && !isDeleting(member))
    .flatMap((member) => {
      const dueAt = healthDeadline(member, settings, reachableSince);
      return dueAt === undefined ? [] : [{ name: member.metadata.name, dueAt }];
    })
    .sort((a, b) => a.dueAt - b.dueAt || (a.name < b.name ? -1 : 1));
}
