import type { Machine } from '../../../../kube/kinds/machine.ts';
import { MachineDeployments, Machines } from '../../../../kube/kinds/resources.ts';
import { Annotation } from '../../../../kube/kinds/wire-keys.ts';
import { isStray } from '../chronicle.ts';
import { nameOf, namesIn, phaseOf, sizeOf } from '../fleet.ts';
import { beginsDeletion, type Judge } from '../judge.ts';
import { hasOwnReason } from './sets.ts';

/** As long as nobody but the autoscaler edits or deletes anything, a machine that it names costs no other. */
export function judgeAutoscaler(judge: Judge): void {
  const named = new Set<string>();
  /** Made by a worker that had lost its lock, and so one too many from the start. */
  const late = new Set<string>();
  let isAlone = true;

  judge.onChange(MachineDeployments, ({ before, after }, request) => {
    if (!before || request) return;
    const name = namesIn(after, Annotation.triggerDeletion).at(-1);
    const isRequest = name && !named.has(name) && sizeOf(after) === sizeOf(before) - 1;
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
