/** `--max-machines`: a mistyped replica count must not fill a cloud account. */
import { minute, second } from '../../kube/kinds/duration.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import type { KubeObject } from '../../kube/kinds/meta.ts';
import { MachineSets, Machines } from '../../kube/kinds/resources.ts';
import { Annotation } from '../../kube/kinds/wire-keys.ts';
import { controllerOf } from '../../kube/rules/metadata.ts';
import { integerAnnotation, sizeOf, sum } from '../../kube/rules/replication.ts';
import { waiting } from '../runtime/outcome.ts';
import type { Pass } from '../runtime/pass.ts';
import { writesPerPass } from './batch.ts';
import type { SetScope } from './scope.ts';

/** While the sets' sizes stay this far below the cap, nobody needs to count the machines. */
const margin = 5 * writesPerPass;
const lifetime = { standalone: 10 * minute, lock: 30 * second };

const standaloneNote = ({ key }: Pass): string => `standalone-machines/${key.scope}`;
const lockNote = ({ key }: Pass): string => `creating-machines/${key.scope}`;

/** Reads every Machine's metadata, and notes how many belong to no set, which the sets' sizes cannot tell. */
export async function scanNamespace(pass: Pass): Promise<KubeObject[]> {
  const all = await pass.cluster.control.list(Machines, { namespace: pass.key.scope, metadataOnly: true });
  const standalone = all.filter((machine) => controllerOf(machine)?.kind !== MachineSets.kind);
  await pass.notes.set(standaloneNote(pass), String(standalone.length), lifetime.standalone);
  return all;
}

/** The deployment's replicas count too, or a rollout would grow a small set towards them one machine at a time. */
export function asksTooMuch(scope: SetScope): boolean {
  const { maxMachines } = scope.pass.settings;
  const asked = Math.max(sizeOf(scope.set), integerAnnotation(scope.set, Annotation.desiredReplicas) ?? 0);
  if (maxMachines === 0 || asked <= maxMachines) return false;
  refuse(
    scope,
    `${asked} replicas are more than the ${maxMachines} Machines that a namespace may have (--max-machines), so the set does not grow`,
  );
  return true;
}

/** Calls `create` with as many of the wanted machines as the namespace has room for. `sets` are all that it has. */
export async function withinCap(
  scope: SetScope,
  sets: readonly MachineSet[],
  wanted: number,
  create: (count: number) => Promise<void>,
): Promise<void> {
  const { pass, concerns } = scope;
  const { maxMachines } = pass.settings;
  if (maxMachines === 0 || (await isFarBelowCap(pass, sets))) return create(wanted);

  // Two sets that counted at the same time would both take the last places.
  if (!(await pass.notes.claim(lockNote(pass), '1', lifetime.lock))) {
    concerns.push(waiting('creating-machines', 'Another set is creating machines first.', pass.clock.now() + second));
    return;
  }
  try {
    const room = Math.max(0, maxMachines - (await scanNamespace(pass)).length);
    await create(Math.min(wanted, room));
    if (room < wanted) refuse(scope, `the namespace has the ${maxMachines} Machines that it may have (--max-machines)`);
  } finally {
    await pass.notes.remove(lockNote(pass));
  }
}

async function isFarBelowCap(pass: Pass, sets: readonly MachineSet[]): Promise<boolean> {
  const standalone = await pass.notes.get(standaloneNote(pass));
  const inSets = sum(sets, (set) => Math.max(sizeOf(set), set.status?.replicas ?? 0));
  return standalone !== undefined && Number(standalone) + inSets + margin <= pass.settings.maxMachines;
}

function refuse(scope: SetScope, message: string): void {
  scope.failure ??= { reason: 'FailedCreate', message, isCapped: true };
}
