/** Ways to stand between the reconcilers and their ports. */
import type { Connections, Services, Target } from '../../../functions/runtime/services.ts';
import type { KubeApi } from '../../../kube/client/api.ts';
import type { KubeObject } from '../../../kube/kinds/meta.ts';
import type { Resource } from '../../../kube/kinds/resources.ts';
import type { Driver } from '../../../providers/driver.ts';
import type { Process } from '../world/process.ts';
import type { World } from '../world.ts';

export type Removal = (world: World, services: Services, worker: Process) => Services;

export const onControl =
  (overrides: (api: KubeApi, world: World, worker: Process) => Partial<KubeApi>): Removal =>
  (world, services, worker) => {
    const { control } = services.connections;
    const connections = { ...services.connections, control: { ...control, ...overrides(control, world, worker) } };
    return { ...services, connections };
  };

export const onDriver =
  (overrides: (driver: Driver, world: World) => Partial<Driver>): Removal =>
  (world, services) => ({
    ...services,
    async drivers(provider) {
      const driver = await services.drivers(provider);
      return driver && { ...driver, ...overrides(driver, world) };
    },
  });

/** What `erase` takes from an object is never stored, though the writer is told that it was. */
export const neverStoring = (erase: (object: KubeObject) => void): Removal =>
  onControl((api) => ({
    async update(resource, object) {
      const poorer = structuredClone(object);
      erase(poorer);
      const { resourceVersion, generation } = (await api.update(resource, poorer)).metadata;
      return { ...object, metadata: { ...object.metadata, resourceVersion, generation } };
    },
  }));

/** In the passes whose keys start like this, on every API server. */
export const onApis =
  (keyPrefix: string, overrides: (api: KubeApi, world: World) => Partial<KubeApi>): Removal =>
  (world, services, worker) => {
    const wrap = (api: KubeApi): KubeApi => {
      const replaced = Object.entries(overrides(api, world)).map(([verb, override]) => [
        verb,
        (...given: unknown[]) =>
          Reflect.apply(worker.job.key.startsWith(keyPrefix) ? override : api[verb as keyof KubeApi], api, given),
      ]);
      return { ...api, ...Object.fromEntries(replaced) };
    };
    const wrapTarget = (target: Target): Target => ({ ...target, api: wrap(target.api) });
    const { control, defaultTarget, connect } = services.connections;
    const connections: Connections = {
      control: wrap(control),
      defaultTarget: typeof defaultTarget === 'object' ? wrapTarget(defaultTarget) : defaultTarget,
      connect: (...given) => wrapTarget(connect(...given)),
    };
    return { ...services, connections };
  };

/** Lists of one kind give what `distort` makes of them. */
export const misreading = <T extends KubeObject>(
  keyPrefix: string,
  { kind }: Resource<T>,
  distort: (all: T[], world: World) => T[],
): Removal =>
  onApis(keyPrefix, (api, world) => {
    const list: KubeApi['list'] = async (resource, query) => {
      const objects: KubeObject[] = await api.list(resource, query);
      return (resource.kind === kind ? distort(objects as T[], world) : objects) as never;
    };
    return {
      list,
      async *scan(resource, query) {
        yield* await list(resource, query);
      },
    };
  });

/** Every read of an object of one kind gives it as `distort` leaves it. */
export const misreadingEach = <T extends KubeObject>(
  keyPrefix: string,
  resource: Resource<T>,
  distort: (object: T, world: World) => void,
): Removal =>
  together(
    misreading(keyPrefix, resource, (all, world) => {
      for (const object of all) distort(object, world);
      return all;
    }),
    onApis(keyPrefix, (api, world) => {
      const distorted = <O extends KubeObject | undefined>(object: O): O => {
        if (object?.kind === resource.kind) distort(object as KubeObject as T, world);
        return object;
      };
      return {
        get: (...given) => api.get(...given).then(distorted),
        update: (...given) => api.update(...given).then(distorted),
      };
    }),
  );

export const together =
  (...removals: Removal[]): Removal =>
  (world, services, worker) =>
    removals.reduce((soFar, removal) => removal(world, soFar, worker), services);

/** Sends each write with the UID and version that the object has when the write arrives. */
export const withoutPreconditions = (verbs: readonly string[]): Removal => {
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
