/** The ways to name an object on the command line. */
import type { RowKind } from '../../inspect/fleet/rows.ts';
import { printable } from '../../inspect/fleet/wording.ts';
import { machineGroup } from '../../kube/kinds/resources.ts';
import { keyFor, parseKey } from '../../kube/rules/key.ts';

export interface Reference {
  /** Those that it could be, likeliest first. */
  readonly kinds: readonly RowKind[];
  readonly namespace: string | undefined;
  readonly name: string;
}

const spellings: Readonly<Record<RowKind, readonly string[]>> = {
  Machine: ['machine', 'machines', 'mc'],
  MachineDeployment: ['machinedeployment', 'machinedeployments', 'mcd', 'deployment'],
  MachineSet: ['machineset', 'machinesets', 'mcs', 'set'],
  MachineClass: ['machineclass', 'machineclasses', 'mcc', 'class'],
  MachineDisruptionBudget: ['machinedisruptionbudget', 'machinedisruptionbudgets', 'mdb', 'budget'],
};

/** NAME, KIND/NAME as `kubectl get -o name` prints it, or a key. Words may stand apart instead. */
export function parseReference(words: readonly string[]): Reference {
  const parts = words.join('/').split('/');
  const name = parts.pop() ?? '';
  const [kind, namespace, ...surplus] = parts;
  if (surplus.length > 0 || !parseKey(keyFor('Machine', namespace ?? 'default', name))) {
    throw new Error(
      `"${printable(words.join(' ').slice(0, 300))}" is not a name. Give NAME, KIND/NAME or KIND/NAMESPACE/NAME.`,
    );
  }
  const spelt = kind?.toLowerCase().replace(`.millwright.${machineGroup}`, '').replace(`.${machineGroup}`, '');
  const kinds = (Object.keys(spellings) as RowKind[]).filter(
    (each) => spelt === undefined || spellings[each].includes(spelt),
  );
  if (kinds.length === 0) {
    throw new Error(
      `"${printable(kind ?? '')}" is not one of machine, machineset, machinedeployment, machineclass and machinedisruptionbudget.`,
    );
  }
  return { kinds, namespace, name };
}
