import type { Ref } from '../kinds/meta.ts';
import type { Resource } from '../kinds/resources.ts';

export type Parameters = Record<string, string | number | boolean | undefined>;

export function collectionPath(resource: Resource, namespace: string | undefined, parameters: Parameters = {}): string {
  const root = resource.apiVersion === 'v1' ? '/api' : '/apis';
  const scope = resource.namespaced && namespace !== undefined ? `/namespaces/${segment(namespace)}` : '';
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(parameters)) if (value !== undefined) query.set(name, String(value));
  return `${root}/${resource.apiVersion}${scope}/${resource.plural}${query.size > 0 ? `?${query}` : ''}`;
}

export function objectPath(resource: Resource, { namespace, name }: Ref): string {
  return `${collectionPath(resource, resource.namespaced ? (namespace ?? '') : undefined)}/${segment(name)}`;
}

/** Names come from labels and references that users write, and must not be able to address anything else. */
function segment(name: string): string {
  if (!name || name === '.' || name === '..' || /[/%]/.test(name)) {
    throw new Error(`${JSON.stringify(name)} cannot name a Kubernetes object`);
  }
  return encodeURIComponent(name);
}
