import { connect, type KubeClient } from '../kube/client/client.ts';
import { loadKubeconfig } from '../kube/client/kubeconfig.ts';
import { modifyStatus } from '../kube/client/modify.ts';
import { customResourceDefinitions } from '../kube/kinds/crds.ts';
import { Extensions } from '../kube/kinds/gardener.ts';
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

/** Enough of Gardener's kind for the extension to run. */
const extensionDefinition = {
  metadata: { name: `${Extensions.plural}.extensions.gardener.cloud` },
  spec: {
    group: 'extensions.gardener.cloud',
    scope: 'Namespaced',
    names: { kind: Extensions.kind, plural: Extensions.plural, shortNames: ['ext'] },
    versions: [
      {
        name: 'v1alpha1',
        served: true,
        storage: true,
        subresources: { status: {} },
        additionalPrinterColumns: [
          { name: 'Type', type: 'string', jsonPath: '.spec.type' },
          { name: 'Status', type: 'string', jsonPath: '.status.lastOperation.state' },
        ],
        schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
      },
    ],
  },
};

/** Installs the definitions in a directory, then those of ours that it lacks, and waits until all are served. */
export async function installKinds(
  plane: ControlPlane,
  children: Children,
  directory?: string,
  withExtension = false,
): Promise<void> {
  const kube = connect(loadKubeconfig(plane.kubeconfigs.admin));
  try {
    if (directory) await plane.kubectl(['create', '--validate=false', `--filename=${directory}`]);
    const given = new Set((await kube.list(Definitions, { metadataOnly: true })).map(({ metadata }) => metadata.name));
    const absent = machineResources.map(({ plural }) => `${plural}.${machineGroup}`).find((name) => !given.has(name));
    if (directory && absent) throw new Error(`${directory} does not define ${absent}`);
    for (const definition of [...customResourceDefinitions(), ...(withExtension ? [extensionDefinition] : [])]) {
      if (!given.has(definition.metadata.name)) await kube.create(Definitions, definition);
    }

    for (const { metadata } of await kube.list(Definitions, { metadataOnly: true })) {
      await children.ready(plane.apiserver, () => backdate(kube, metadata.name));
    }
    for (const resource of [...machineResources, ...(withExtension ? [Extensions] : [])]) {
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
