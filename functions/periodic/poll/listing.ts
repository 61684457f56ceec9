/** Lists the four kinds so that trouble with one namespace costs no other. */
import pMap from 'p-map';
import type { KubeApi } from '../../../kube/client/api.ts';
import type { NamespacedObject } from '../../../kube/kinds/meta.ts';
import { machineResources, Namespaces } from '../../../kube/kinds/resources.ts';

interface Sink {
  add(object: NamespacedObject): void;
}

export interface Listing<T> {
  readonly sink: T;
  /** The namespaces that could not be listed. Nothing of theirs was added. */
  readonly unread: string[];
}

const namespacesAtOnce = 4;

/** Pool-wide where the roles allow; else, or if that fails, for each namespace by itself. Undefined is all of them. */
export async function listMachineObjects<T extends Sink>(
  control: KubeApi,
  namespaces: readonly string[] | undefined,
  newSink: () => T,
): Promise<Listing<T>> {
  if (namespaces?.length !== 1) {
    const served = namespaces && new Set(namespaces);
    const sink = newSink();
    const add = (object: NamespacedObject): unknown =>
      served?.has(object.metadata.namespace) === false || sink.add(object);
    const [{ status }] = await Promise.allSettled([scanInto({ add }, control, undefined)]);
    if (status === 'fulfilled') return { sink, unread: [] };
  }

  const names =
    namespaces ?? (await control.list(Namespaces, { metadataOnly: true })).map(({ metadata }) => metadata.name);
  const sink = newSink();
  if (names.length === 1) return scanInto(sink, control, names[0]).then(() => ({ sink, unread: [] }));
  const failures = new Map<string, unknown>();
  const listOne = async (namespace: string): Promise<void> => {
    const objects: NamespacedObject[] = [];
    await scanInto({ add: (object) => objects.push(object) }, control, namespace);
    for (const object of objects) sink.add(object);
  };
  await pMap(names, (name) => listOne(name).catch((error) => failures.set(name, error)), {
    concurrency: namespacesAtOnce,
  });
  if (failures.size > 0 && failures.size === names.length) throw failures.values().next().value;
  return { sink, unread: [...failures.keys()] };
}

async function scanInto(sink: Sink, control: KubeApi, namespace: string | undefined): Promise<void> {
  for (const resource of machineResources) {
    for await (const object of control.scan(resource, { namespace })) sink.add(object as NamespacedObject);
  }
}
