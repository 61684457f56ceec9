import type { KubeApi, Query } from '../../kube/client/api.ts';
import type { KubeObject } from '../../kube/kinds/meta.ts';
import type { Resource } from '../../kube/kinds/resources.ts';

/** A list of a machine's neighbours. Unlike `list`, it stays out of the pass's digest. */
export async function scanAll<T extends KubeObject>(api: KubeApi, resource: Resource<T>, query: Query): Promise<T[]> {
  const objects: T[] = [];
  for await (const object of api.scan(resource, query)) objects.push(object);
  return objects;
}
