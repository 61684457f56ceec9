/** A handle is `ZONE/OPERATION`. The zone keeps a creation in one place if its class is edited meanwhile. */
import { second } from '../../kube/kinds/duration.ts';
import { InProgress } from '../errors.ts';
import { withoutEffect } from '../shared/long-operation.ts';
import type { Compute, Operation } from './compute.ts';

const pollMs = 5 * second;

export function parseHandle(handle = ''): { readonly zone?: string; readonly operation?: string } {
  const [, zone, operation] = /^([a-z][a-z0-9-]{0,62})\/([a-z][\w-]{0,200})?$/.exec(handle) ?? [];
  return { zone, operation };
}

export function inProgress(message: string, { place }: Compute, operation?: Operation): InProgress {
  return new InProgress(message, `${place.zone}/${operation?.name ?? ''}`, pollMs);
}

/** The operation that a handle names, if Compute Engine still has it and it is this one. */
export async function resume(
  compute: Compute,
  handle: string | undefined,
  type: 'insert' | 'delete',
  instanceName: string,
): Promise<Operation | undefined> {
  const { operation: name } = parseHandle(handle);
  const operation = name ? await compute.operation(name).catch(withoutEffect) : undefined;
  const isOurs = operation?.operationType === type && operation.targetLink.endsWith(`/instances/${instanceName}`);
  return isOurs ? operation : undefined;
}
