import { LRUCache } from 'lru-cache';
import { minute } from '../../kube/kinds/duration.ts';
import { DriverError } from '../errors.ts';
import type { Kind, OpenStack } from './api.ts';
import type { NetworkSpec } from './provider-spec.ts';

/** The ids of what a class gives by name, kept briefly so that a scale-up asks once. */
export class Names {
  readonly #ids = new LRUCache<string, string>({ max: 5000, ttl: minute });

  async idOf(api: OpenStack, kind: Kind, name: string): Promise<string> {
    const key = `${api.scope}:${kind}:${name}`;
    const known = this.#ids.get(key);
    if (known) return known;
    const filter = kind === 'flavor' ? {} : { name, ...(kind === 'image' && { status: 'active' }) };
    const [found, ...others] = await api.list<{ id: string; name: string }>(kind, filter, (each) => each.name === name);
    const what = `${kind.replace('_', ' ')} named ${name}`;
    // A flavor that one region lacks is, to the autoscaler, a reason to try another pool.
    if (!found && kind === 'flavor') throw new DriverError('ResourceExhausted', `error resolving flavor: no ${what}`);
    if (!found) throw new DriverError('NotFound', `there is no ${what}`);
    if (others.length > 0) throw new DriverError('OutOfRange', `there is more than one ${what}`);
    this.#ids.set(key, found.id);
    return found.id;
  }

  async networkIds(api: OpenStack, networks: readonly NetworkSpec[]): Promise<string[]> {
    const ids: string[] = [];
    for (const { id, name = '' } of networks) ids.push(id ?? (await this.idOf(api, 'network', name)));
    return ids;
  }
}
