/** Editing a class replaces no machine. These are the ones that still run what it said before. */
import { type MachineRow, type Row, rowsOfKind } from './rows.ts';
import { counted } from './wording.ts';

/**
 * A machine that upstream made does not record its class's version, and a take-over must not write to every machine. So
 * the poll notes the first version that it sees, which stands for all such machines that existed while it held.
 */
export interface Baseline {
  readonly namespace: string;
  readonly className: string;
  readonly version: string;
  /** When the class was last seen at that version. */
  readonly until: number;
}

const idOf = (namespace: string, className: string | undefined): string => `${namespace}/${className}`;

/** Keeps one for each class that has such machines. Those of the `unread` namespaces stay as they are. */
export function renewBaselines(
  known: readonly Baseline[],
  rows: readonly Row[],
  unread: readonly string[],
  now: number,
): Baseline[] {
  const unrecorded = rowsOfKind(rows, 'Machine').filter(({ classVersion, providerID }) => providerID && !classVersion);
  const needed = new Set(unrecorded.map((machine) => idOf(machine.namespace, machine.class?.name)));
  const earlier = new Map(known.map((each) => [idOf(each.namespace, each.className), each]));
  const renewed = rowsOfKind(rows, 'MachineClass').flatMap(({ namespace, name: className, version }) => {
    const baseline = earlier.get(idOf(namespace, className));
    if (!version || !needed.has(idOf(namespace, className))) return [];
    return baseline && baseline.version !== version ? baseline : { namespace, className, version, until: now };
  });
  return [...renewed, ...known.filter(({ namespace }) => unread.includes(namespace))];
}

/** For the rows and baselines of one namespace. */
export function olderClassTest(
  rows: readonly Row[],
  baselines: readonly Baseline[] = [],
): (machine: MachineRow) => boolean {
  const versions = new Map(rowsOfKind(rows, 'MachineClass').map(({ name, version }) => [name, version]));
  return ({ class: reference, classVersion, createdAt, providerID, deletingSince }) => {
    const current = versions.get(reference?.name ?? '');
    const madeFrom =
      classVersion ??
      baselines.find(({ className, until }) => className === reference?.name && createdAt <= until)?.version;
    return !!madeFrom && !!current && madeFrom !== current && !!providerID && deletingSince === undefined;
  };
}

type Owner = { readonly name: string; readonly rollout?: unknown };

export function olderClassText(count: number, namespace: string, deployments: readonly Owner[]): string {
  const [were, their, them] = count === 1 ? ['was', 'its', 'it'] : ['were', 'their', 'them'];
  const finding = `${counted(count, 'machine')} ${were} made from an older version of ${their} class.`;
  if (deployments.length === 0) return `${finding} No deployment is there for "rollout restart", so delete ${them}.`;
  const commands = deployments.flatMap(({ name, rollout }) =>
    rollout ? [] : `millwright rollout restart ${name} -n ${namespace}`,
  );
  return `${finding} ${commands.length > 0 ? `To replace ${them}: ${commands.join('; ')}` : 'A rollout is under way.'}`;
}
