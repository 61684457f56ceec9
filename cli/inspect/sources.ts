/** Where `status` and `why` get their facts: objects from the API server, and the rest from Redis if it is there. */
import type { RedisValues } from '../../hosts/flags/redis-flags.ts';
import type { LastPasses } from '../../inspect/fleet/concern.ts';
import { type Notice, noticesOf, type PoolState } from '../../inspect/fleet/notices.ts';
import { keysFor } from '../../inspect/fleet/overview.ts';
import { type Row, rowOf } from '../../inspect/fleet/rows.ts';
import { printable } from '../../inspect/fleet/wording.ts';
import type { Query } from '../../kube/client/api.ts';
import { KubeError } from '../../kube/client/errors.ts';
import type { NamespacedObject } from '../../kube/kinds/meta.ts';
import { machineResources, type Resource } from '../../kube/kinds/resources.ts';
import type { HistoryItem } from '../../queue/ports.ts';
import { readEntries, readStats } from '../../queue/redis/inspection.ts';
import { type ControlCluster, type Format, type KubectlValues, openControlCluster } from '../kubectl-flags.ts';
import { RedisLink } from './redis-link.ts';

export interface InspectValues extends KubectlValues, RedisValues {
  readonly allNamespaces?: boolean;
  readonly output: Format;
}

export interface QueueView {
  readonly passes: LastPasses;
  readonly pool: PoolState | undefined;
  readonly notices: readonly Notice[];
}

export async function withSources(values: InspectValues, use: (sources: Sources) => Promise<void>): Promise<void> {
  const redis = new RedisLink(values);
  const cluster = await openControlCluster(values);
  try {
    await use(new Sources(cluster, redis, values.allNamespaces ? undefined : cluster.namespace));
  } finally {
    await Promise.all([redis.close(), cluster.api.close()]);
  }
}

export class Sources {
  /** Undefined for all of them. */
  readonly namespace: string | undefined;
  readonly #api: ControlCluster['api'];
  readonly #redis: RedisLink;

  constructor({ api }: ControlCluster, redis: RedisLink, namespace: string | undefined) {
    this.namespace = namespace;
    this.#api = api;
    this.#redis = redis;
  }

  async rows(query: Query = {}, resources: readonly Resource[] = machineResources): Promise<Row[]> {
    const list = async (resource: Resource): Promise<Row[]> => {
      const rows: (Row | undefined)[] = [];
      for await (const object of this.#api.scan(resource, { namespace: this.namespace, ...query })) {
        rows.push(rowOf(object as NamespacedObject));
      }
      return rows.filter((row) => row !== undefined);
    };
    return (await Promise.all(resources.map(list)).catch(withAdvice)).flat();
  }

  async queue(rows: readonly Row[], namespace: string | undefined): Promise<QueueView> {
    try {
      const backend = await this.#redis.backend();
      const [passes, pool] = await Promise.all([readEntries(backend, keysFor(rows)), readStats(backend)]);
      return { passes, pool, notices: noticesOf(pool, namespace, Date.now()) };
    } catch (error) {
      const text = `${(error as Error).message}. Pauses, timers and history cannot be shown.`;
      return { passes: new Map(), pool: undefined, notices: [{ title: 'No Redis', text }] };
    }
  }

  /** Empty without Redis, of which `queue` gives notice. */
  history(key: string): Promise<HistoryItem[]> {
    return this.#redis
      .backend()
      .then(({ history }) => history.read(key))
      .catch(() => []);
  }
}

const adviceByStatus = new Map([
  [0, 'Is it running, and is this the right kubeconfig?'],
  [401, "Check the kubeconfig's credentials."],
  [403, 'Name a namespace that you may read with -n, or another kubeconfig with --kubeconfig.'],
  [404, 'This cluster has no machine API. Name the control cluster with --kubeconfig.'],
]);

export function withAdvice(error: unknown): never {
  if (!(error instanceof KubeError)) throw error;
  throw new Error(`${printable(error.message)}\n${adviceByStatus.get(error.status) ?? ''}`.trim(), { cause: error });
}
