/** Finding a set's machines. */

import { minute } from '../../kube/kinds/duration.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { MachineSets, Machines } from '../../kube/kinds/resources.ts';
import { isDeleting } from '../../kube/rules/metadata.ts';
import { formatSelector } from '../../kube/rules/selector.ts';
import { selectorFault } from '../../kube/rules/validation.ts';
import type { Pass } from '../runtime/pass.ts';
import { scanNamespace } from './machine-cap.ts';
import { claim, judgeClaim } from './ownership.ts';

const noteLifetime = 10 * minute;
const noteName = (set: MachineSet): string => `roster/${set.metadata.uid}`;

/**
 * A list by selector misses a machine that was relabelled and must be released. So each pass notes the live machines,
 * and the next lists the whole namespace instead only if one of them is missing or the note is lost.
 */
export async function claimMachines(pass: Pass, set: MachineSet): Promise<Machine[] | undefined> {
  const { namespace } = set.metadata;
  const selector = set.spec?.selector;
  const labelSelector = selector && !selectorFault(set.spec) ? formatSelector(selector) : undefined;
  const [selected, noted] = await Promise.all([
    pass.cluster.control.list(Machines, { namespace, labelSelector }),
    pass.notes.get(noteName(set)),
  ]);

  const names = new Set(selected.map(({ metadata }) => metadata.name));
  const nobodyLeft = noted?.split(',').every((name) => name === '' || names.has(name));
  const strays = nobodyLeft || isDeleting(set) ? [] : await findStrays(pass, set, names);
  return claim(pass, [MachineSets, set], [Machines, [...selected, ...strays]]);
}

async function findStrays(pass: Pass, set: MachineSet, known: ReadonlySet<string>): Promise<Machine[]> {
  const strays: Machine[] = [];
  for (const seen of await scanNamespace(pass)) {
    if (known.has(seen.metadata.name) || judgeClaim(set, seen) !== 'release') continue;
    const machine = await pass.cluster.control.get(Machines, seen.metadata);
    if (machine) strays.push(machine);
  }
  return strays;
}

export async function noteKnownMachines(pass: Pass, set: MachineSet, machines: readonly Machine[]): Promise<void> {
  const live = machines.filter((machine) => !isDeleting(machine)).map(({ metadata }) => metadata.name);
  const names = live.sort().join(',');
  // An unchanged note is left to expire, so that even a stray that was never on it is found in the end.
  if (names !== (await pass.notes.get(noteName(set)))) await pass.notes.set(noteName(set), names, noteLifetime);
}
