/**
 * Lets the machines of one deployment, or of a set without one, fail for ill health one at a time.
 *
 * Safety comes from one consistent list and a conditional write. A note says whose turn it is, so that only that member
 * lists the group; losing the note costs a few lists.
 */

import { minute, second } from '../../../kube/kinds/duration.ts';
import type { Machine } from '../../../kube/kinds/machine.ts';
import type { MachineSet } from '../../../kube/kinds/machine-set.ts';
import { MachineSets, Machines } from '../../../kube/kinds/resources.ts';
import { keyFor } from '../../../kube/rules/key.ts';
import { hadJoined } from '../../../kube/rules/machine-state.ts';
import { controllerOf, isControlledBy, isDeleting } from '../../../kube/rules/metadata.ts';
import { isFailed, isPreservedFailed } from '../../../kube/rules/preservation.ts';
import { formatSelector, selectorProblem } from '../../../kube/rules/selector.ts';
import type { Waiting } from '../../../queue/ports.ts';
import { waiting } from '../../runtime/outcome.ts';
import type { Pass } from '../../runtime/pass.ts';
import { retryDelay } from '../../runtime/settings.ts';
import { scanAll } from '../scan-all.ts';
import type { MachineScope, Progress } from '../scope.ts';
import { blockageBy, blockageBySet, lineOf, type Place, replacingSets } from './meltdown-line.ts';

const turnLasts = 30 * second;
const groupKeptFor = 10 * minute;
const reason = 'meltdown-gate';

const turnNote = ({ key }: Pass, group: string): string => `meltdown-turn/${key.scope}/${group}`;
/** Holds the name of a set's group while its gate is in use, so that a machine that joins or goes need not read its set. */
const groupNote = (setUid: string): string => `meltdown-group/${setUid}`;
const groupOf = (set: MachineSet): string => controllerOf(set)?.name ?? `MachineSet ${set.metadata.name}`;

/** Calls `fail` if the machine, which is overdue, may fail now. */
export async function passGate(scope: MachineScope, trouble: string, fail: () => Promise<Progress>): Promise<Progress> {
  const { pass, machine } = scope;
  const { name, namespace } = machine.metadata;
  const owner = controllerOf(machine);
  const set =
    owner?.kind === MachineSets.kind && (await pass.cluster.control.get(MachineSets, { namespace, name: owner.name }));
  if (!set || !isControlledBy(machine, set)) return fail();
  const group = groupOf(set);

  const wait = async (why: string, forMs: number): Promise<Waiting> => {
    const message = `${trouble}, and the health timeout has passed. The machines of ${group} fail one at a time, and ${why}.`;
    if (pass.previous?.reason !== reason) await pass.events.warn(machine, 'ReplacementDelayed', message);
    return waiting(reason, message, pass.clock.now() + forMs);
  };
  const queueUp = (first = 'another'): Promise<Waiting> =>
    wait(`${first} is ahead of this one`, pass.settings.pollPeriod);

  const note = turnNote(pass, group);
  // The note may run out between the two calls, and nobody would then wake this machine.
  const holder = (await pass.notes.claim(note, name, turnLasts)) ? name : ((await pass.notes.get(note)) ?? name);
  if (holder !== name) return queueUp(holder);
  const { sets, members } = await readGroup(pass, group);
  const line = await lineOf(pass, members, name);
  if (line[0]?.name !== name) {
    await giveTurn(pass, group, line[0]);
    return queueUp(line[0]?.name);
  }

  const replacing = replacingSets(sets);
  const others = members.filter(
    (member) => member.metadata.name !== name && replacing.some((each) => isControlledBy(member, each)),
  );
  const blockage = [...others.map(blockageBy), ...replacing.map((each) => blockageBySet(each, members))].find(Boolean);
  if (blockage) {
    await pass.notes.set(note, name, turnLasts);
    return wait(`this one is next, but ${blockage}`, retryDelay.short);
  }
  const outcome = await fail();
  await giveTurn(pass, group, line[1]);
  return outcome;
}

/** For a machine that has just become `Running` or gone, which may open the gate, or free the turn that it held. */
export async function wakeGate({ pass, machine }: MachineScope): Promise<void> {
  const owner = controllerOf(machine);
  const group = owner && (await pass.notes.get(groupNote(owner.uid)));
  const holder = group && (await pass.notes.get(turnNote(pass, group)));
  if (!group || !holder) return;
  if (holder !== machine.metadata.name) return pass.wake(keyFor('Machine', pass.key.scope, holder));
  const [next] = await lineOf(pass, (await readGroup(pass, group)).members);
  await giveTurn(pass, group, next);
}

/** Whether this may be the one machine of its cluster that is replaced to see whether a replacement joins. */
export async function mayReplaceOnTrial({ pass, machine }: MachineScope): Promise<boolean> {
  const { name, namespace } = machine.metadata;
  if (!(await pass.notes.claim(`trial-replacement/${namespace}`, name, turnLasts))) return false;
  const living = (await scanAll(pass.cluster.control, Machines, { namespace })).filter((each) => !isDeleting(each));
  const sets = replacingSets(await scanAll(pass.cluster.control, MachineSets, { namespace }));
  // Nothing replaces a machine that has no set, so that one is tried only where no other can be.
  const owned = living.filter((each) => sets.some((set) => isControlledBy(each, set)));
  const candidates = owned.length > 0 ? owned : living;
  const isOnTrial = (each: Machine): boolean => !hadJoined(each) || (isFailed(each) && !isPreservedFailed(each));
  return (
    candidates.some((each) => each.metadata.name === name) &&
    !candidates.some(isOnTrial) &&
    !sets.some((set) => blockageBySet(set, living))
  );
}

/** A member that is not overdue yet has a timer of its own, and takes the turn when that fires. */
async function giveTurn(pass: Pass, group: string, next: Place | undefined): Promise<void> {
  if (!next || next.dueAt > pass.clock.now()) return pass.notes.remove(turnNote(pass, group));
  await pass.notes.set(turnNote(pass, group), next.name, turnLasts);
  await pass.wake(keyFor('Machine', pass.key.scope, next.name));
}

async function readGroup(pass: Pass, group: string): Promise<{ sets: MachineSet[]; members: Machine[] }> {
  const { control } = pass.cluster;
  const query = { namespace: pass.key.scope };
  const sets = (await scanAll(control, MachineSets, query)).filter((set) => groupOf(set) === group);
  for (const { metadata } of sets) await pass.notes.set(groupNote(metadata.uid), group, groupKeptFor);
  const members: Machine[] = [];
  for await (const machine of control.scan(Machines, { ...query, labelSelector: sharedSelector(sets) })) {
    if (sets.some((set) => isControlledBy(machine, set))) members.push(machine);
  }
  return { sets, members };
}

/** Spares the API server the machines of other groups. One that its set no longer selects is about to be released. */
function sharedSelector(sets: readonly MachineSet[]): string | undefined {
  const [first = {}, ...rest] = sets.map(({ spec }) => spec?.selector?.matchLabels ?? {});
  const shared = Object.entries(first).filter(([key, value]) => rest.every((labels) => labels[key] === value));
  const selector = { matchLabels: Object.fromEntries(shared) };
  return selectorProblem(selector) ? undefined : formatSelector(selector) || undefined;
}
