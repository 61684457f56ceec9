/** Reads what decides a namespace's consent. A read that fails throws, and the state is then unknown. */
import type { Lease } from '../kinds/core.ts';
import { type Extension, Extensions, extensionType } from '../kinds/gardener.ts';
import type { KubeObject } from '../kinds/meta.ts';
import { Deployments, Leases, Namespaces, type Resource } from '../kinds/resources.ts';
import { upstreamDeploymentName, upstreamLeaseNames } from '../kinds/wire-keys.ts';
import type { ConsentInputs, ConsentSettings } from '../rules/consent.ts';
import type { KubeApi } from './api.ts';

type Scope = Pick<ConsentSettings, 'gardener'>;

const isOurs = ({ spec }: Extension): boolean => spec?.type === extensionType;
const isUpstreams = ({ metadata }: Lease): boolean => upstreamLeaseNames.includes(metadata.name);

export async function readConsentInputs(api: KubeApi, name: string, { gardener }: Scope): Promise<ConsentInputs> {
  const [deployment, leases, extensions] = await Promise.all([
    api.get(Deployments, { namespace: name, name: upstreamDeploymentName }),
    api.list(Leases, { namespace: name }),
    gardener ? api.list(Extensions, { namespace: name }) : [],
  ]);
  // Read last: if the others went with the Namespace, it then shows that it is being deleted.
  const namespace = await api.get(Namespaces, { name });
  return { name, namespace, deployment, leases: leases.filter(isUpstreams), extension: extensions.find(isOurs) };
}

/** For every namespace, in a fixed number of requests. It needs cluster-wide roles. */
export async function listConsentInputs(api: KubeApi, { gardener }: Scope): Promise<Map<string, ConsentInputs>> {
  const named = <T extends KubeObject>(resource: Resource<T>, name: string): Promise<T[]> =>
    api.list(resource, { fieldSelector: `metadata.name=${name}` });
  const [deployments, extensions, ...leases] = await Promise.all([
    named(Deployments, upstreamDeploymentName).then(byNamespace),
    (gardener ? api.list(Extensions) : Promise.resolve([])).then((all) => byNamespace(all.filter(isOurs))),
    ...upstreamLeaseNames.map((name) => named(Leases, name).then(byNamespace)),
  ]);
  const inputs = new Map<string, ConsentInputs>();
  for await (const namespace of api.scan(Namespaces)) {
    const { name } = namespace.metadata;
    inputs.set(name, {
      name,
      namespace,
      deployment: deployments.get(name),
      leases: leases.flatMap((each) => each.get(name) ?? []),
      extension: extensions.get(name),
    });
  }
  return inputs;
}

function byNamespace<T extends KubeObject>(objects: readonly T[]): Map<string | undefined, T> {
  return new Map(objects.map((object) => [object.metadata.namespace, object]));
}
