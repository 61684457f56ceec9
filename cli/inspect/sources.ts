/** Where `status` and `why` get their facts: objects from the API server, and the rest from Redis if it is there. */
import type { RedisValues } from '../../hosts/flags/redis-flags.ts';
import type { LastPasses } from '../../inspect/fleet/concern.ts';
import type { ClusterFacts, FleetFacts, PoolState } from '../../inspect/fleet/facts.ts';
import { pausesOver } from '../../inspect/fleet/facts.ts';
import { type Notice, noticesOf } from '../../inspect/fleet/notices.ts';
import { overviewOf } from '../../inspect/fleet/overview.ts';
import { type Row, rowOf } from '../../inspect/fleet/rows.ts';
import { printable } from '../../inspect/fleet/wording.ts';
import { readPool } from '../../inspect/read-pool.ts';
import type { Query } from '../../kube/client/api.ts';
import { KubeError } from '../../kube/client/errors.ts';
import type { NamespacedObject } from '../../kube/kinds/meta.ts';
import { MachineDisruptionBudgets, machineResources, type Resource } from '../../kube/kinds/resources.ts';
import type { HistoryItem } from '../../queue/ports.ts';
import { type ControlCluster, type Format, type KubectlValues, openControlCluster } from '../kubectl-flags.ts';
import { readConsents, settingsFromEnvironment } from './consents.ts';
import { RedisLink } from './redis-link.ts';

export interface InspectValues extends KubectlValues, RedisValues {
  readonly allNamespaces?: boolean;
  readonly output: Format;
}

/** What is known beside the objects. */
interface Surroundings {
  readonly facts: FleetFacts;
  readonly passes: LastPasses;
  readonly pool: PoolState | undefined;
  readonly notices: readonly Notice[];
}

const shownResources = [...machineResources, MachineDisruptionBudgets];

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

  async rows(query: Query = {}, resources: readonly Resource[] = shownResources): Promise<Row[]> {
    const list = async (resource: Resource): Promise<Row[]> => {
      const rows: (Row | undefined)[] = [];
      for await (const object of this.#api.scan(resource, { namespace: this.namespace, ...query })) {
        rows.push(rowOf(object as NamespacedObject));
      }
      return rows.filter((row) => row !== undefined);
    };
    // The budgets' CRD need not be installed, and a role made for upstream does not cover it.
    const listIfAllowed = (resource: Resource): Promise<Row[]> =>
      list(resource).catch((error) => {
        if (resource === MachineDisruptionBudgets && [403, 404].includes(error.status)) return [];
        throw error;
      });
    return (await Promise.all(resources.map(listIfAllowed)).catch(withAdvice)).flat();
  }

  /** For the clusters of these rows, and for `namespace` even if it has none. */
  async surroundings(rows: readonly Row[], namespace: string | undefined): Promise<Surroundings> {
    const names = [...new Set([...rows.map((row) => row.namespace), ...(namespace ? [namespace] : [])])];
    const caveats: Notice[] = [];
    const reading = await this.#redis
      .backend()
      .then((backend) => readPool(backend, { rows }, names))
      .catch(({ message }: Error) => {
        caveats.push({ title: 'No Redis', text: `${message}. Timers and history cannot be shown.` });
        return undefined;
      });
    const { pool, serving, passes = new Map(), facts = new Map<string, ClusterFacts>() } = reading ?? {};
    const isPaused = async (name: string): Promise<boolean> => !!pool && pausesOver(pool, name).length > 0;
    // A namespace that the pool does not serve has no state, however active it would be.
    const served = names.filter((name) => serving?.namespaces?.includes(name) ?? true);
    if (namespace && !served.includes(namespace)) {
      caveats.push({ title: 'Not served', text: `The pool on this Redis does not serve namespace ${namespace}.` });
    }
    const settings = { ...(serving ?? settingsFromEnvironment()), namespaces: served };
    for (const [name, { consent }] of await readConsents(this.#api, settings, { isPaused })) {
      const noted = facts.get(name);
      // Our read is the newer, but the workers' roles decide whether they can tell, and ours whether we can.
      if (noted?.consent && [noted.consent.state, consent.state].includes('unknown')) continue;
      const stateSince = noted?.consent?.state === consent.state ? noted.stateSince : undefined;
      facts.set(name, { ...noted, consent, stateSince });
    }
    const { clusters } = overviewOf(rows, passes, { facts });
    const notices = [...caveats, ...noticesOf({ pool, passes, clusters, namespace, now: Date.now() })];
    return { pool, passes, facts, notices };
  }

  /** Empty without Redis, of which `surroundings` gives notice. */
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
