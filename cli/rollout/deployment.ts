/** Finds the deployment that a `rollout` command names, and its revisions. */
import type { KubeApi } from '../../kube/client/api.ts';
import type { MachineTemplate } from '../../kube/kinds/machine.ts';
import type { MachineDeployment } from '../../kube/kinds/machine-deployment.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { MachineDeployments, MachineSets } from '../../kube/kinds/resources.ts';
import { Annotation, Label } from '../../kube/kinds/wire-keys.ts';
import { controllerOf } from '../../kube/rules/metadata.ts';
import { integerAnnotation } from '../../kube/rules/replication.ts';
import { parseReference } from '../inspect/reference.ts';
import { withAdvice } from '../inspect/sources.ts';
import { type KubectlValues, openControlCluster } from '../kubectl-flags.ts';

export interface Revision {
  readonly revision: number;
  readonly set: MachineSet;
  /** As the deployment had it. */
  readonly template: MachineTemplate;
}

export async function withDeployment(
  words: readonly string[],
  values: KubectlValues,
  use: (deployment: MachineDeployment, api: KubeApi) => Promise<void>,
): Promise<void> {
  const { kinds, name, ...reference } = parseReference(words);
  if (!kinds.includes('MachineDeployment')) throw new Error(`only a MachineDeployment has rollouts, not a ${kinds[0]}`);
  const { api, namespace } = await openControlCluster({
    ...values,
    namespace: reference.namespace ?? values.namespace,
  });
  try {
    const deployment = await api.get(MachineDeployments, { namespace, name });
    if (deployment) return await use(deployment, api);
    const others = (await api.list(MachineDeployments, { namespace, limit: 10 })).map(({ metadata }) => metadata.name);
    const hint = others.length > 0 ? `It has: ${others.join(', ')}` : 'Name another namespace with -n.';
    throw new Error(`there is no MachineDeployment "${name}" in namespace ${namespace}. ${hint}`);
  } catch (error) {
    withAdvice(error);
  } finally {
    await api.close();
  }
}

/** Oldest first. */
export async function revisionsOf(api: KubeApi, { metadata }: MachineDeployment): Promise<Revision[]> {
  const sets = await api.list(MachineSets, { namespace: metadata.namespace });
  return sets
    .filter((set) => controllerOf(set)?.uid === metadata.uid)
    .map((set) => {
      const template = structuredClone(set.spec?.template ?? {});
      delete template.metadata?.labels?.[Label.templateHash];
      return { revision: integerAnnotation(set, Annotation.revision) ?? 0, set, template };
    })
    .sort((a, b) => a.revision - b.revision);
}

export function findRevision(revisions: readonly Revision[], wanted: number): Revision {
  const found = revisions.find(({ revision }) => revision === wanted);
  if (found) return found;
  const known = revisions.map(({ revision }) => revision).join(', ') || 'none';
  throw new Error(`there is no revision ${wanted}. The revisions are: ${known}`);
}
