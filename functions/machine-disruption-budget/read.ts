/** Reading a namespace's budgets, and what they are judged by. */
import { isUnserved } from '../../kube/client/errors.ts';
import { hour } from '../../kube/kinds/duration.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import type { MachineDeployment } from '../../kube/kinds/machine-deployment.ts';
import type { MachineDisruptionBudget } from '../../kube/kinds/machine-disruption-budget.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { MachineDeployments, MachineDisruptionBudgets, MachineSets, Machines } from '../../kube/kinds/resources.ts';
import { keyFor } from '../../kube/rules/key.ts';
import type { Pass } from '../runtime/pass.ts';

/** Lets the passes of one step share a review. */
const reviewDelayMs = 500;

/** By name, which is also the order in which they are written. Without the CRD there are none. */
export async function listBudgets({ cluster, key }: Pass): Promise<MachineDisruptionBudget[]> {
  try {
    const budgets = await cluster.control.list(MachineDisruptionBudgets, { namespace: key.scope });
    return budgets.sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));
  } catch (error) {
    if (isUnserved(error)) return [];
    throw error;
  }
}

export interface Snapshot {
  readonly deployments: readonly MachineDeployment[];
  readonly sets: readonly MachineSet[];
  readonly machines: readonly Machine[];
}

/** Call it after `listBudgets`, so that whatever a recorded grant has led to is seen. */
export async function readSnapshot({ cluster: { control }, key }: Pass): Promise<Snapshot> {
  const query = { namespace: key.scope };
  const [deployments, sets] = await Promise.all([
    control.list(MachineDeployments, query),
    control.list(MachineSets, query),
  ]);
  return { deployments, sets, machines: await control.list(Machines, query) };
}

const noteName = ({ key }: Pass): string => `budgets/${key.scope}`;

/** The namespace's budgets as their own passes last saw them: a text that changes with any of their specs. */
export async function knownBudgets(pass: Pass): Promise<string> {
  return (await pass.notes.get(noteName(pass))) ?? '';
}

export function noteBudgets(pass: Pass, budgets: readonly MachineDisruptionBudget[]): Promise<void> {
  const text = budgets.map(({ metadata }) => `${metadata.name}/${metadata.uid}/${metadata.generation}`).join(',');
  return pass.notes.set(noteName(pass), text, 2 * pass.settings.minResyncPeriod + hour);
}

/** Nothing routes a deployment's changes to the budgets that count its machines, so its own pass does. */
export async function wakeBudgets(pass: Pass): Promise<void> {
  for (const [name] of (await knownBudgets(pass)).split(',').map((entry) => entry.split('/'))) {
    if (name) await pass.wake(keyFor('MachineDisruptionBudget', pass.key.scope, name), reviewDelayMs);
  }
}
