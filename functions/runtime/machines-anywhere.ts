import type { Query } from '../../kube/client/api.ts';
import { KubeError } from '../../kube/client/errors.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import { Machines } from '../../kube/kinds/resources.ts';
import type { Pass } from './pass.ts';

/**
 * Before something without an owner is deleted, this looks for one in every namespace that we may read. Another
 * controller may be at work in those that we do not serve.
 */
export async function machinesAnywhere(pass: Pass, query?: Query): Promise<Machine[]> {
  const all = await listIfAllowed(pass, query);
  if (all) return all;
  const refusals: unknown[] = [];
  const served = await pass.listServed(Machines, query, async (_namespace, error) => {
    if (!isForbidden(error)) throw error;
    refusals.push(error);
  });
  // An API server that has just started refuses everyone. Only after an answer does a refusal mean what it says.
  if (refusals.length > 0 && refusals.length === pass.settings.namespaces?.length) throw refusals[0];
  return (await listIfAllowed(pass, query)) ?? served;
}

const isForbidden = (error: unknown): boolean => error instanceof KubeError && error.status === 403;

async function listIfAllowed({ cluster }: Pass, query: Query | undefined): Promise<Machine[] | undefined> {
  try {
    return await cluster.control.list(Machines, query);
  } catch (error) {
    if (isForbidden(error)) return undefined;
    throw error;
  }
}
