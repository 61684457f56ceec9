/** Work on many objects, cut so that one pass neither floods the API server nor outlasts its host. */

import pMap from 'p-map';
import type { KubeApi } from '../../kube/client/api.ts';
import { KubeError } from '../../kube/client/errors.ts';
import { second } from '../../kube/kinds/duration.ts';
import type { KubeObject } from '../../kube/kinds/meta.ts';
import type { Resource } from '../../kube/kinds/resources.ts';
import type { Reason } from '../../kube/reasons/table.ts';
import type { Waiting } from '../../queue/ports.ts';
import { waiting } from '../runtime/outcome.ts';
import type { Pass } from '../runtime/pass.ts';

export const writesPerPass = 100;
export const parallelRequests = 16;

/** Leaves time to write the status. */
export function hasTimeLeft(pass: Pass): boolean {
  return pass.clock.now() + second < pass.deadline;
}

/** Asks for another pass at once. */
export function requeue(pass: Pass, reason: Reason, message: string): Waiting {
  return waiting(reason, message, pass.clock.now());
}

interface BatchResult {
  /** How many items were not attempted. */
  readonly left: number;
  readonly errors: readonly KubeError[];
}

/** Acts on as many items as one pass should. An item that the API server refuses does not hold up the others. */
export async function inBatch<T>(
  pass: Pass,
  items: readonly T[],
  act: (item: T) => Promise<unknown>,
): Promise<BatchResult> {
  const errors: KubeError[] = [];
  let left = items.length;
  const attempt = async (item: T): Promise<void> => {
    if (!hasTimeLeft(pass)) return;
    left--;
    await act(item).catch((error: unknown) => errors.push(asKubeError(error)));
  };
  await pMap(items.slice(0, writesPerPass), attempt, { concurrency: parallelRequests });
  return { left, errors };
}

/** As `inBatch`, but the first refusal ends the pass. Gives how many items were not attempted. */
export async function allInBatch<T>(
  pass: Pass,
  items: readonly T[],
  act: (item: T) => Promise<unknown>,
): Promise<number> {
  const { left, errors } = await inBatch(pass, items, act);
  if (errors[0]) throw errors[0];
  return left;
}

/** Anything else, such as a lost lock, must end the pass. */
export function asKubeError(error: unknown): KubeError {
  if (error instanceof KubeError) return error;
  throw error;
}

/** Those of the named objects that exist. Past a few names, one paged list is cheaper than a request for each. */
export async function readNamed<T extends KubeObject>(
  api: KubeApi,
  resource: Resource<T>,
  names: readonly string[],
  namespace?: string,
): Promise<Map<string, T>> {
  const wanted = new Set(names);
  const found = new Map<string, T>();
  const keep = (object: T | undefined): void => {
    if (object && wanted.has(object.metadata.name)) found.set(object.metadata.name, object);
  };
  if (wanted.size > parallelRequests) for await (const object of api.scan(resource, { namespace })) keep(object);
  else await Promise.all([...wanted].map(async (name) => keep(await api.get(resource, { namespace, name }))));
  return found;
}
