/** What would make a take-over go wrong later, though no pass would write anything for it now. */
import { secretNamesOf } from '../../functions/runtime/cloud/class-secrets.ts';
import type { Clusters } from '../../functions/runtime/clusters.ts';
import { groupBy } from '../../inspect/fleet/tree.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import type { MachineClass } from '../../kube/kinds/machine-class.ts';
import { MachineClasses, Machines, Nodes } from '../../kube/kinds/resources.ts';
import { nodeNameOf } from '../../kube/rules/machine-state.ts';
import { isNodeOf } from '../../kube/rules/node-claims.ts';
import { joinedMachines } from '../../kube/rules/node-outages.ts';
import { describeProblems } from '../../kube/rules/validation.ts';
import { checkClass } from '../../providers/class-check.ts';
import type { Remark } from './plan.ts';

const wrongTarget =
  'The target has none of the Nodes of the machines that have joined, so it may be the wrong cluster. Several such ' +
  'machines would be left as they are, and a single one would fail and be replaced. Is --target-kubeconfig right?';

export async function findWarnings(clusters: Clusters, providers: readonly string[]): Promise<Remark[]> {
  const remarks: Remark[] = [];
  const joined = joinedMachines(await clusters.listServed(Machines));
  for (const [name, machines] of groupBy(joined, ({ metadata }) => metadata.namespace)) {
    if (await lacksAll(clusters, name, machines)) remarks.push({ kind: 'Namespace', name, message: wrongTarget });
  }
  for (const machineClass of await clusters.listServed(MachineClasses)) {
    const { namespace, name } = machineClass.metadata;
    const faults = faultsOf(machineClass, providers);
    remarks.push(...faults.map((message) => ({ kind: machineClass.kind, namespace, name, message })));
  }
  return remarks;
}

/** False where the Nodes cannot be read, which the machines' own passes report. */
async function lacksAll(clusters: Clusters, namespace: string, machines: readonly Machine[]): Promise<boolean> {
  const targeting = await clusters.targetOf(namespace).catch(() => undefined);
  const nodes = targeting?.kind === 'target' && (await targeting.target.api.list(Nodes).catch(() => undefined));
  if (!nodes) return false;
  const byName = new Map(nodes.map((node) => [node.metadata.name, node]));
  return !machines.some((machine) => {
    const node = byName.get(nodeNameOf(machine) ?? '');
    return node && isNodeOf(machine, node);
  });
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
