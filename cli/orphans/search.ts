/** Runs the sweep's own survey, and its own way of deleting, outside a worker. */
import { setTimeout as sleep } from 'node:timers/promises';
import { deleteOrphan, onceEach, sparedOf } from '../../functions/periodic/orphan-vms/collect.ts';
import { findOrphans, type Orphan } from '../../functions/periodic/orphan-vms/survey.ts';
import { openCloud } from '../../functions/runtime/cloud/cloud.ts';
import { Clusters } from '../../functions/runtime/clusters.ts';
import { namespaceGate } from '../../functions/runtime/consent-gate.ts';
import { openPass } from '../../functions/runtime/open-pass.ts';
import type { Pass } from '../../functions/runtime/pass.ts';
import type { Services } from '../../functions/runtime/services.ts';
import { defaultSettings } from '../../functions/runtime/settings.ts';
import { openConnections } from '../../hosts/connections.ts';
import { readProviderOptions } from '../../hosts/flags/provider-flags.ts';
import type { MachineClass } from '../../kube/kinds/machine-class.ts';
import { MachineClasses } from '../../kube/kinds/resources.ts';
import { periodicKey } from '../../kube/rules/key.ts';
import { Deferred, InProgress } from '../../providers/errors.ts';
import { createDrivers } from '../../providers/registry.ts';
import type { Backend } from '../../queue/redis/backend.ts';
import { findControlCluster } from '../kubectl-flags.ts';
import { servicesWithoutRedis } from '../services.ts';
import type { OrphansValues } from './run.ts';

export interface Found {
  readonly namespace: string;
  readonly orphan: Orphan;
  readonly pass: Pass;
}

export async function openSearch(values: OrphansValues, backend: Backend | undefined): Promise<Search> {
  const { config, namespace } = await findControlCluster(values);
  const namespaces = values.allNamespaces ? undefined : [namespace];
  const gardener = values.gardener ? { alsoServed: namespaces } : undefined;
  const settings = { ...defaultSettings, takeOverDelay: values.takeOverDelay, namespaces, gardener };
  const connections = openConnections({ ...values, settings, kubeApiBurst: 0 }, { control: config });
  const bare = servicesWithoutRedis();
  return new Search({
    ...{ ...bare, settings, connections, clock: Date },
    drivers: createDrivers({ ...readProviderOptions(values), meter: bare.meter }),
    ...(backend && { notes: backend.notes, waker: backend.jobs, isPaused: (name) => backend.pool.isPaused(name) }),
  });
}

class Search {
  readonly #services: Services;
  readonly #clusters: Clusters;

  constructor(services: Services) {
    this.#services = services;
    this.#clusters = new Clusters(services);
  }

  /** A class that cannot be listed is an error, and hides no other. */
  async find(): Promise<{ found: Found[]; errors: string[] }> {
    const classes = await this.#clusters.listServed(MachineClasses);
    const found: Found[] = [];
    const errors: string[] = [];
    for (const namespace of new Set(classes.map(({ metadata }) => metadata.namespace))) {
      const pass = await this.#openPass(namespace);
      const survey = async (machineClass: MachineClass): Promise<Orphan[]> =>
        patiently(async () => findOrphans(pass, await openCloud(pass, machineClass)));
      const orphans: Orphan[] = [];
      for (const machineClass of classes.filter(({ metadata }) => metadata.namespace === namespace)) {
        await survey(machineClass).then(
          (each) => orphans.push(...each),
          ({ message }: Error) => errors.push(`MachineClass ${namespace}/${machineClass.metadata.name}: ${message}`),
        );
      }
      for (const orphan of onceEach(orphans).filter(sparedOf)) found.push({ namespace, orphan, pass });
    }
    return { found, errors };
  }

  /** While the operator was making up their mind, Machines may have been restored. */
  async stillSpared(shown: readonly Found[]): Promise<Found[]> {
    const idOf = ({ namespace, orphan }: Found): string => `${namespace}/${orphan.vm.providerID}/${orphan.verdict}`;
    const ids = new Set(shown.map(idOf));
    const still = (await this.find()).found.filter((each) => ids.has(idOf(each)));
    if (still.length < shown.length) throw new Error('nothing was deleted, since the list has changed; look again');
    return still;
  }

  async remove({ namespace, orphan, pass }: Found): Promise<string> {
    const result = await patiently(() => deleteOrphan(pass, orphan, { kind: 'confirmed' })).then(
      () => 'deleted',
      (error) => (error instanceof InProgress ? 'is being deleted' : Promise.reject(error)),
    );
    const message = `Deleted the VM ${orphan.vm.providerID}, as an operator asked.`;
    await pass.events.inform(orphan.cloud.machineClass, 'OrphanVmDeleted', message);
    // The sweep renews the notice and the gauge.
    await pass.wake(periodicKey('OrphanVms', namespace));
    return result;
  }

  async #openPass(namespace: string): Promise<Pass> {
    const key = { kind: 'OrphanVms', scope: namespace, name: '-' } as const;
    const run = {
      key: periodicKey(key.kind, namespace),
      previous: undefined,
      deadline: Infinity,
      confirm: async () => {},
    };
    const [targeting, { consent }] = await Promise.all([
      this.#clusters.targetOf(namespace),
      this.#clusters.consent.of(namespace),
    ]);
    const gate = namespaceGate(this.#services, this.#clusters, namespace);
    return openPass(this.#services, this.#clusters, run, { key, targeting, gate, consent }).pass;
  }
}

/** Waits out the cloud's rate limit, for which a worker would set a timer. */
async function patiently<T>(call: () => Promise<T>, attempts = 10): Promise<T> {
  try {
    return await call();
  } catch (error) {
    if (!(error instanceof Deferred) || attempts === 1) throw error;
    await sleep(error.waitMs);
    return patiently(call, attempts - 1);
  }
}
