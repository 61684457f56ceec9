/** What would make a take-over go wrong later, though no pass would write anything for it now. */
import { secretNamesOf } from '../../functions/cloud/class-secrets.ts';
import type { Clusters } from '../../functions/runtime/clusters.ts';
import type { MachineClass } from '../../kube/kinds/machine-class.ts';
import { MachineClasses, Machines, Nodes } from '../../kube/kinds/resources.ts';
import { nodeNameOf, phaseOf } from '../../kube/rules/machine-state.ts';
import { describeProblems } from '../../kube/rules/validation.ts';
import { checkClass } from '../../providers/class-check.ts';
import type { Remark } from './plan.ts';

const wrongTarget =
  'No running machine has its Node in the target cluster, so all of them would fail and be replaced. ' +
  'Is --target-kubeconfig right?';

export async function findWarnings(clusters: Clusters, providers: readonly string[]): Promise<Remark[]> {
  const remarks: Remark[] = [];
  for (const [name, nodeNames] of await runningNodes(clusters)) {
    if (await lacksAll(clusters, name, nodeNames)) remarks.push({ kind: 'Namespace', name, message: wrongTarget });
  }
  for (const machineClass of await clusters.listServed(MachineClasses)) {
    const { namespace, name } = machineClass.metadata;
    const faults = faultsOf(machineClass, providers);
    remarks.push(...faults.map((message) => ({ kind: machineClass.kind, namespace, name, message })));
  }
  return remarks;
}

/** By namespace. */
async function runningNodes(clusters: Clusters): Promise<Map<string, Set<string>>> {
  const found = new Map<string, Set<string>>();
  for (const machine of await clusters.listServed(Machines)) {
    const { namespace } = machine.metadata;
    const name = nodeNameOf(machine);
    if (name && phaseOf(machine) === 'Running') found.set(namespace, (found.get(namespace) ?? new Set()).add(name));
  }
  return found;
}

/** False where the Nodes cannot be read, which the machines' own passes report. */
async function lacksAll(clusters: Clusters, namespace: string, nodeNames: ReadonlySet<string>): Promise<boolean> {
  const targeting = await clusters.targetOf(namespace).catch(() => undefined);
  const nodes = targeting?.kind === 'target' && (await targeting.target.api.list(Nodes).catch(() => undefined));
  return !!nodes && !nodes.some(({ metadata }) => nodeNames.has(metadata.name));
}

function faultsOf(machineClass: MachineClass, providers: readonly string[]): string[] {
  const { problems, warnings } = checkClass(machineClass, providers);
  const usable = secretNamesOf(machineClass);
  const foreign = [machineClass.secretRef, machineClass.credentialsSecretRef]
    .filter((reference) => reference?.name && !usable.includes(reference.name))
    .map(
      (reference) => `the Secret ${reference?.namespace}/${reference?.name} is in another namespace, so it is not read`,
    );
  return [...(problems.length > 0 ? [describeProblems(problems)] : []), ...warnings, ...foreign];
}
