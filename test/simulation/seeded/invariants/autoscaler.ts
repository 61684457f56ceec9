import { minute } from '../../../../kube/kinds/duration.ts';
import type { Machine } from '../../../../kube/kinds/machine.ts';
import { MachineDeployments, Machines } from '../../../../kube/kinds/resources.ts';
import { Annotation } from '../../../../kube/kinds/wire-keys.ts';
import { isStray } from '../chronicle.ts';
import { nameOf, namesIn, phaseOf, sizeOf } from '../fleet.ts';
import { beginsDeletion, type Judge } from '../judge.ts';
import { clockSlack } from './consent.ts';
import { hasOwnReason } from './sets.ts';

/** As long as nobody but the autoscaler edits or deletes anything, a machine that it names costs no other. */
export function judgeAutoscaler(judge: Judge): void {
  const named = new Set<string>();
  /** Made by a worker that had lost its lock, and so one too many from the start. */
  const late = new Set<string>();
  const firstAskedAt = new Map<string | undefined, number>();
  const undone = new Set<string>();
  let isAlone = true;

  judge.onChange(MachineDeployments, ({ before, after }, request) => {
    if (!before) return;
    if (request) {
      // A request that is undone may be made again.
      const kept = namesIn(after, Annotation.triggerDeletion);
      if (sizeOf(after) > sizeOf(before)) for (const name of named) if (!kept.includes(name)) undone.add(name);
      return;
    }
    const name = namesIn(after, Annotation.triggerDeletion).at(-1);
    const isRequest = name && !named.has(name) && sizeOf(after) === sizeOf(before) - 1;
    const isRepeated = name && named.has(name) && !namesIn(before, Annotation.triggerDeletion).includes(name);
    const askedAt = firstAskedAt.get(name) ?? judge.world.now();
    firstAskedAt.set(name, askedAt);
    if (isRepeated && !undone.has(name) && judge.world.now() < askedAt + 2 * minute - clockSlack) {
      judge.object('the autoscaler cannot ask twice', `its entry for ${name} was dropped early`);
    }
    if (isRequest) named.add(name);
    else isAlone = false;
  });

  judge.onChange(Machines, (change, request) => {
    if (!change.before && request && isStray(request)) late.add(nameOf(change.object));
    const machine = change.before as Machine;
    if (!beginsDeletion(change) || named.has(nameOf(machine)) || late.has(nameOf(machine))) return;
    if (request && !hasOwnReason(judge, machine, request)) {
      const detail = `${nameOf(machine)} went for ${[...named]}`;
      if (isAlone && named.size > 0) judge.object('removing one machine costs no other', detail);
    } else if (!request || phaseOf(machine) !== 'Failed') isAlone = false;
  });
}
