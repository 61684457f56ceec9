/** Editing a class replaces no machine. These are the ones that still run what it said before. */
import { type MachineRow, type Row, rowsOfKind } from './rows.ts';
import { counted } from './wording.ts';

/** For the rows of one namespace. A machine that does not say what it was made from is never counted. */
export function olderClassTest(rows: readonly Row[]): (machine: MachineRow) => boolean {
  const versions = new Map(rowsOfKind(rows, 'MachineClass').map(({ name, version }) => [name, version]));
  return ({ class: reference, classVersion, providerID, deletingSince }) => {
    const current = versions.get(reference?.name ?? '');
    return !!classVersion && !!current && classVersion !== current && !!providerID && deletingSince === undefined;
  };
}

export function olderClassText(count: number, namespace: string, deployments: readonly string[]): string {
  const commands = deployments.map((name) => `millwright rollout restart ${name} -n ${namespace}`);
  const [were, their, them] = count === 1 ? ['was', 'its', 'it'] : ['were', 'their', 'them'];
  const remedy =
    commands.length > 0
      ? `To replace ${them}: ${commands.join('; ')}`
      : `There is no deployment for "rollout restart" to act on, so delete ${them} instead.`;
  return `${counted(count, 'machine')} ${were} made from an older version of ${their} class. ${remedy}`;
}
