/** The objects that the extension makes in a shoot's namespace. One that somebody else has made is left as it is. */
import type { KubeApi } from '../../kube/client/api.ts';
import { modify } from '../../kube/client/modify.ts';
import { extensionType } from '../../kube/kinds/gardener.ts';
import type { Draft, KubeObject, Ref } from '../../kube/kinds/meta.ts';
import type { Resource } from '../../kube/kinds/resources.ts';
import { labelOf } from '../../kube/rules/metadata.ts';

const managedBy = 'app.kubernetes.io/managed-by';

const isOurs = (object: KubeObject): boolean => labelOf(object, managedBy) === extensionType;

type Wanted<T extends KubeObject> = Draft<T> & { metadata: Ref };

/** Gives the object that was there already, if any. */
export async function createOwned<T extends KubeObject>(
  api: KubeApi,
  resource: Resource<T>,
  wanted: Wanted<T>,
): Promise<T | undefined> {
  const found = await api.get(resource, wanted.metadata);
  const labels = { ...wanted.metadata.labels, [managedBy]: extensionType };
  if (!found) await api.create(resource, { ...wanted, metadata: { ...wanted.metadata, labels } });
  return found;
}

export async function applyOwned<T extends KubeObject>(
  api: KubeApi,
  resource: Resource<T>,
  wanted: Wanted<T>,
): Promise<void> {
  const { metadata: _, ...content } = wanted;
  const found = await createOwned(api, resource, wanted);
  if (found && isOurs(found)) await modify(api, resource, found, (draft) => void Object.assign(draft, content));
}

export async function deleteOwned(api: KubeApi, resource: Resource, ref: Ref): Promise<void> {
  const found = await api.get(resource, ref);
  if (found && isOurs(found)) await api.delete(resource, found);
}
