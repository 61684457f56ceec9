/**
 * Takes one guard out at a time, to show that the simulation would notice its loss. The product has no switches for
 * that: each removal stands between the reconcilers and their ports, and undoes what the guard does there.
 */

import type { Services } from '../../../functions/runtime/services.ts';
import type { KubeApi } from '../../../kube/client/api.ts';
import type { KubeObject } from '../../../kube/kinds/meta.ts';
import { MachineDeployments, MachineSets, Machines, Pods, type Resource } from '../../../kube/kinds/resources.ts';
import { Annotation, Finalizer, OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { removeFinalizer, setAnnotation } from '../../../kube/rules/metadata.ts';
import type { Driver } from '../../../providers/driver.ts';
import { DriverError } from '../../../providers/errors.ts';
import type { Process } from '../world/process.ts';
import type { World } from '../world.ts';
import { isAutoPreserved, phaseOf, sizeOf } from './fleet.ts';

export type Removal = (world: World, services: Services, worker: Process) => Services;

const onControl =
  (overrides: (api: KubeApi, world: World, worker: Process) => Partial<KubeApi>): Removal =>
  (world, services, worker) => {
    const { control } = services.connections;
    const connections = { ...services.connections, control: { ...control, ...overrides(control, world, worker) } };
    return { ...services, connections };
  };

const onDriver =
  (overrides: (driver: Driver, world: World) => Partial<Driver>): Removal =>
  (world, services) => ({
    ...services,
    async drivers(provider) {
      const driver = await services.drivers(provider);
      return driver && { ...driver, ...overrides(driver, world) };
    },
  });

/** What `erase` takes from an object is never stored, though the writer is told that it was. */
const neverStoring = (erase: (object: KubeObject) => void): Removal =>
  onControl((api) => ({
    async update(resource, object) {
      const poorer = structuredClone(object);
      erase(poorer);
      const { resourceVersion, generation } = (await api.update(resource, poorer)).metadata;
      return { ...object, metadata: { ...object.metadata, resourceVersion, generation } };
    },
  }));

/** Lists of one kind give what `distort` makes of them. */
function distorting<T extends KubeObject>(api: KubeApi, { kind }: Resource<T>, distort: (all: T[]) => T[]): KubeApi {
  const list: KubeApi['list'] = async (resource, query) => {
    const objects: KubeObject[] = await api.list(resource, query);
    return (resource.kind === kind ? distort(objects as T[]) : objects) as never;
  };
  return {
    ...api,
    list,
    async *scan(resource, query) {
      yield* await list(resource, query);
    },
  };
}

/** Only for the passes over objects of the `reader`'s kind. */
const misreading = <T extends KubeObject>(
  reader: Resource,
  resource: Resource<T>,
  distort: (all: T[]) => T[],
): Removal =>
  onControl((api, _world, worker) =>
    distorting(api, resource, (all) => (worker.job.key.startsWith(`${reader.kind}/`) ? distort(all) : all)),
  );

/** Sends each write with the UID and version that the object has when the write arrives. */
const withoutPreconditions = (verbs: readonly string[]): Removal => {
  const tampered = new WeakSet<World>();
  return (world, services) => {
    if (tampered.has(world)) return services;
    tampered.add(world);
    for (const verb of verbs as readonly ('update' | 'updateStatus' | 'delete')[]) {
      const usual = world.control[verb].bind(world.control);
      world.control[verb] = (resource, object) => {
        const { uid, resourceVersion } = (world.control.peek(resource, object.metadata) ?? object).metadata;
        return usual(resource, { ...object, metadata: { ...object.metadata, uid, resourceVersion } }) as typeof object;
      };
    }
    return services;
  };
};

export const removals = {
  'conditional-updates': withoutPreconditions(['update', 'updateStatus']),
  'conditional-deletes': withoutPreconditions(['delete']),
  'lock-check'(world, services) {
    world.pool.checksLocks = false;
    return services;
  },
  'machine-finalizer': neverStoring(
    (object) => object.kind === 'Machine' && removeFinalizer(object, Finalizer.manager),
  ),
  'create-attempt-note': neverStoring((object) => setAnnotation(object, OwnAnnotation.createAttempt, undefined)),
  'idempotency-token': onDriver((driver, world) => ({
    create: (request) => driver.create({ ...request, token: String(world.random.fraction()) }),
  })),
  'read-lag-allowance': onDriver((driver) => ({
    traits: async (request) => ({ ...(await driver.traits(request)), readLagMs: 0 }),
  })),
  'orphan-sweep': onDriver(() => ({ list: () => Promise.reject(new DriverError('Unimplemented', 'no list')) })),
  'failed-read-is-not-empty': onControl((api) => ({
    get: (resource, ref) => api.get(resource, ref).catch(() => undefined),
    list: (resource, query) => api.list(resource, query).catch(() => []),
  })),
  'derived-machine-names': onControl((api, world) => ({
    create(resource, draft) {
      const name = resource.kind === 'Machine' ? `${draft.metadata.name}${world.random.between(0, 9999)}` : undefined;
      return api.create(resource, name ? { ...draft, metadata: { ...draft.metadata, name } } : draft);
    },
  })),
  'meltdown-gate': misreading(Machines, Machines, (machines) => {
    for (const machine of machines.filter((each) => phaseOf(each) !== 'Unknown')) {
      machine.status = { currentStatus: { phase: 'Running' } };
      Reflect.deleteProperty(machine.metadata, 'deletionTimestamp');
    }
    return machines;
  }),
  'preserved-count': misreading(MachineSets, Machines, (machines) => {
    for (const machine of machines.filter(isAutoPreserved)) setAnnotation(machine, Annotation.preserve, 'now');
    return machines;
  }),
  'available-count': misreading(MachineDeployments, MachineSets, (sets) =>
    sets.map((set) => ({ ...set, status: { ...set.status, availableReplicas: sizeOf(set) } })),
  ),
  'draining-count': misreading(MachineDeployments, MachineSets, (sets) =>
    sets.map((set) => ({ ...set, status: { ...set.status, replicas: sizeOf(set) } })),
  ),
  drain(_world, services) {
    const { defaultTarget: target } = services.connections;
    if (typeof target !== 'object') return services;
    const defaultTarget = { ...target, api: distorting(target.api, Pods, () => []) };
    return { ...services, connections: { ...services.connections, defaultTarget } };
  },
  'named-removals': onControl((api) => ({
    async get(resource, ref) {
      const object = await api.get(resource, ref);
      if (object?.kind === 'MachineDeployment') setAnnotation(object, Annotation.triggerDeletion, undefined);
      return object;
    },
  })),
  poll: (_world, services, worker) => ({
    ...services,
    waker: {
      wake: async (wakeUps) => (worker.job.key.startsWith('Poll/-') ? undefined : services.waker.wake(wakeUps)),
    },
  }),
} satisfies Record<string, Removal>;

export type Guard = keyof typeof removals;
