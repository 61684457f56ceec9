import { copyOf, sameJson } from '../kinds/json.ts';
import type { KubeObject } from '../kinds/meta.ts';
import type { Resource } from '../kinds/resources.ts';
import type { KubeApi } from './api.ts';
import { isConflict, isNotFound } from './errors.ts';

/** Changes a private copy in place. After a conflict it runs again on the fresh object, so it must check its own premise. */
export type Edit<T> = (draft: T) => void;

const attempts = 5;

/** Applies an edit to metadata or spec. Writes nothing if nothing changes, and gives undefined if the object is gone. */
export function modify<T extends KubeObject>(
  api: KubeApi,
  resource: Resource<T>,
  object: T,
  edit: Edit<T>,
): Promise<T | undefined> {
  return rewrite(api, resource, object, edit, 'update');
}

/** As `modify`, but a conflict is thrown: for a pass whose decisions rest on the very version that it read. */
export async function modifyAsRead<T extends KubeObject>(
  api: KubeApi,
  resource: Resource<T>,
  object: T,
  edit: Edit<T>,
): Promise<T> {
  const draft = edited(object, edit);
  return draft ? api.update(resource, draft) : object;
}

/** As `modify`, for the status. */
export function modifyStatus<T extends KubeObject>(
  api: KubeApi,
  resource: Resource<T>,
  object: T,
  edit: Edit<T>,
): Promise<T | undefined> {
  return rewrite(api, resource, object, edit, 'updateStatus');
}

async function rewrite<T extends KubeObject>(
  api: KubeApi,
  resource: Resource<T>,
  object: T,
  edit: Edit<T>,
  write: 'update' | 'updateStatus',
): Promise<T | undefined> {
  let current: T | undefined = object;
  // A namesake under a new UID is another object, and the edit was not meant for it.
  for (let attempt = 1; current?.metadata.uid === object.metadata.uid; attempt++) {
    const draft: T | undefined = edited(current, edit);
    if (!draft) return current;
    try {
      return await api[write](resource, draft);
    } catch (error) {
      if (isNotFound(error)) return undefined;
      if (!isConflict(error) || attempt === attempts) throw error;
    }
    current = await api.get(resource, object.metadata);
  }
  return undefined;
}

/** Undefined if the edit changes nothing. */
function edited<T extends KubeObject>(object: T, edit: Edit<T>): T | undefined {
  const draft = copyOf(object);
  edit(draft);
  return sameJson(draft, object) ? undefined : draft;
}
