/**
 * Lets the machines of one deployment fail for ill health one at a time.
 *
 * Safety comes from one consistent list and a conditional write. A note says whose turn it is, so that only that member
 * lists the group; losing the note costs a few lists.
 */
import { second } from '../../../kube/kinds/duration.ts';
import type { Machine } from '../../../kube/kinds/machine.ts';
import { MachineSets, Machines } from '../../../kube/kinds/resources.ts';
import { Label } from '../../../kube/kinds/wire-keys.ts';
import { keyFor } from '../../../kube/rules/key.ts';
import { labelOf } from '../../../kube/rules/metadata.ts';
import type { Waiting } from '../../../queue/ports.ts';
import { readApiHealth } from '../../runtime/api-health.ts';
import { settled, waiting } from '../../runtime/outcome.ts';
import type { Pass } from '../../runtime/pass.ts';
import { retryDelay } from '../../runtime/settings.ts';
import type { MachineScope, Progress } from '../scope.ts';
import { blockageBy, blockageBySet, lineOf, type Place } from './meltdown-line.ts';

const turnLasts = 30 * second;
const reason = 'meltdown-gate';

const turnNote = ({ key }: Pass, group: string): string => `meltdown-turn/${key.scope}/${group}`;

/** Calls `fail` if the machine, which is overdue, may fail now. */
export async function passGate(
  scope: MachineScope,
  reachableSince: number,
  trouble: string,
  fail: () => Promise<void>,
): Promise<Progress> {
  const { pass, machine } = scope;
  const { name } = machine.metadata;
  const group = labelOf(machine, Label.deploymentName);
  if (group === undefined) return fail().then(() => settled);

  const hold = async (why: string, forMs: number): Promise<Waiting> => {
    const message = `${trouble}, and the health timeout has passed. The machines of ${group} fail one at a time, and ${why}.`;
    if (pass.previous?.reason !== reason) await pass.events.warn(machine, 'ReplacementDelayed', message);
    return waiting(reason, message, pass.clock.now() + forMs);
  };
  const queueUp = (first = 'another'): Promise<Waiting> =>
    hold(`${first} is ahead of this one`, pass.settings.pollPeriod);

  const note = turnNote(pass, group);
  const holder = (await pass.notes.claim(note, name, turnLasts)) ? name : await pass.notes.get(note);
  if (holder !== name) return queueUp(holder);
  const members = await membersOf(pass, group);
  const line = lineOf(members, pass.settings, reachableSince, name);
  if (line[0]?.name !== name) {
    await giveTurn(pass, group, line[0]);
    return queueUp(line[0]?.name);
  }

  const others = members.filter((member) => member.metadata.name !== name);
  const blockage = others.map(blockageBy).find(Boolean) ?? (await unfilledSet(pass, group, members));
  if (blockage) {
    await pass.notes.set(note, name, turnLasts);
    return hold(`this one is next, but ${blockage}`, retryDelay.short);
  }
  await fail();
  await giveTurn(pass, group, line[1]);
  return settled;
}

/** For a machine that has just become `Running` or gone, which may open the gate, or free the turn that it held. */
export async function nudgeGate({ pass, machine }: MachineScope): Promise<void> {
  const group = labelOf(machine, Label.deploymentName);
  if (group === undefined) return;
  const holder = await pass.notes.get(turnNote(pass, group));
  if (holder === machine.metadata.name) {
    const { reachableSince } = await readApiHealth(pass);
    await giveTurn(pass, group, lineOf(await membersOf(pass, group), pass.settings, reachableSince)[0]);
  } else if (holder) {
    await pass.wake(keyFor('Machine', pass.key.scope, holder));
  }
}

/** A member that is not overdue yet has a timer of its own, and takes the turn when that fires. */
async function giveTurn(pass: Pass, group: string, next: Place | undefined): Promise<void> {
  if (!next || next.dueAt > pass.clock.now()) return pass.notes.remove(turnNote(pass, group));
  await pass.notes.set(turnNote(pass, group), next.name, turnLasts);
  await pass.wake(keyFor('Machine', pass.key.scope, next.name));
}

async function membersOf({ cluster, key }: Pass, group: string): Promise<Machine[]> {
  const members: Machine[] = [];
  const query = { namespace: key.scope, labelSelector: `${Label.deploymentName}=${group}` };
  for await (const member of cluster.control.scan(Machines, query)) members.push(member);
  return members;
}

async function unfilledSet(pass: Pass, group: string, members: readonly Machine[]): Promise<string | undefined> {
  for await (const set of pass.cluster.control.scan(MachineSets, { namespace: pass.key.scope })) {
    const inGroup = set.spec?.template?.metadata?.labels?.[Label.deploymentName] === group;
    const blockage = inGroup ? blockageBySet(set, members) : undefined;
    if (blockage) return blockage;
  }
  return undefined;
}
