import type { Query } from '../kube/client/api.ts';
import { KubeError } from '../kube/client/errors.ts';
import type { Machine } from '../kube/kinds/machine.ts';
import { Machines } from '../kube/kinds/resources.ts';
import type { Pass } from './pass.ts';

/**
 * Before something without an owner is deleted, this looks for one in every namespace that we may read. Another
 * controller may be at work in those that we do not serve.
 */
export async function machinesAnywhere(pass: Pass, query?: Query): Promise<Machine[]> {
  try {
    return await pass.control.list(Machines, query);
  } catch (error) {
    if (error instanceof KubeError && error.status === 403) return pass.listServed(Machines, query);
    throw error;
  }
}
