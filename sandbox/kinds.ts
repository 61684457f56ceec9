import { connect, type KubeClient } from '../kube/client/client.ts';
import { loadKubeconfig } from '../kube/client/kubeconfig.ts';
import { modifyStatus } from '../kube/client/modify.ts';
import { customResourceDefinitions } from '../kube/kinds/crds.ts';
import type { Condition } from '../kube/kinds/machine.ts';
import type { KubeObject } from '../kube/kinds/meta.ts';
import { machineGroup, machineResources, type Resource } from '../kube/kinds/resources.ts';
import type { Children } from './children.ts';
import type { ControlPlane } from './control-plane.ts';

interface Definition extends KubeObject {
  status?: { conditions?: Condition[] };
}

const Definitions: Resource<Definition> = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  plural: 'customresourcedefinitions',
  namespaced: false,
};

/** Installs the definitions in a directory, or else our own, and waits until the four kinds are served. */
export async function installKinds(plane: ControlPlane, children: Children, directory?: string): Promise<void> {
  const kube = connect(loadKubeconfig(plane.kubeconfigs.admin));
  try {
    if (directory) await plane.kubectl(['create', '--validate=false', `--filename=${directory}`]);
    else for (const definition of customResourceDefinitions()) await kube.create(Definitions, definition);

    for (const resource of machineResources) {
      const name = `${resource.plural}.${machineGroup}`;
      if (!(await kube.get(Definitions, { name }))) throw new Error(`${directory} does not define ${name}`);
      await children.ready(plane.apiserver, () => backdate(kube, name));
      await children.ready(plane.apiserver, () => kube.list(resource).then(() => true));
    }
  } finally {
    await kube.close();
  }
}

/**
 * For five seconds after a kind is established, the API server holds each create for two, so that its peers can catch
 * up. This one has no peers, and the first machines should not look slow. Gives false until the kind is established.
 */
async function backdate(kube: KubeClient, name: string): Promise<boolean> {
  const established = (definition: Definition | undefined): Condition | undefined =>
    definition?.status?.conditions?.find(({ type, status }) => type === 'Established' && status === 'True');
  const definition = await kube.get(Definitions, { name });
  if (!definition || !established(definition)) return false;
  await modifyStatus(kube, Definitions, definition, (draft) => {
    Object.assign(established(draft) ?? {}, { lastTransitionTime: '2000-01-01T00:00:00Z' });
  });
  return true;
}
