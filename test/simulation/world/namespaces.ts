/** Kubernetes' part in a Namespace's life. Whatever is stored gets its Namespace, so that tests need not make one. */
import { Namespaces } from '../../../kube/kinds/resources.ts';
import type { ApiServer } from './api-server.ts';

const finalizer = 'kubernetes';

export function keepNamespaces(server: ApiServer): void {
  server.watch(({ before, after, object: { metadata } }) => {
    const name = metadata.namespace;
    if (!name || (before && after)) return;
    if (!after) releaseIfEmpty(server, name);
    else if (!server.peek(Namespaces, { name })) server.put(Namespaces, { metadata: { name } });
  });
}

/** Deletes everything in it, and the Namespace itself once the last finalizer has let go. */
export function deleteNamespace(server: ApiServer, name: string): void {
  const namespace = server.edit(Namespaces, { name }, ({ metadata }) => {
    metadata.finalizers = [finalizer];
  });
  if (!namespace) throw new Error(`there is no Namespace ${name} to delete`);
  server.delete(Namespaces, namespace);
  for (const [resource, object] of server.contentsOf(name)) server.delete(resource, object);
  releaseIfEmpty(server, name);
}

function releaseIfEmpty(server: ApiServer, name: string): void {
  if (!server.peek(Namespaces, { name })?.metadata.deletionTimestamp || server.contentsOf(name).length > 0) return;
  server.edit(Namespaces, { name }, ({ metadata }) => {
    metadata.finalizers = undefined;
  });
}
