import { LRUCache } from 'lru-cache';
import { clouds } from './clouds.ts';
import type { CloudServices, CloudSettings } from './descriptor.ts';
import type { Driver, Drivers } from './driver.ts';
import type { HttpProvider } from './http/driver.ts';
import { CreateLimits } from './shared/create-limits.ts';

export interface ProviderOptions {
  /** One that has a built-in cloud's name replaces it. */
  readonly providers: readonly HttpProvider[];
  /** By provider name. A cloud that is left out has its defaults. */
  readonly clouds?: Readonly<Record<string, CloudSettings>>;
}

/** Each driver is imported on first use, so a process pays only for the SDKs that its classes name. */
export function createDrivers(options: ProviderOptions & Pick<CloudServices, 'meter' | 'buckets'>): Drivers {
  const { meter, buckets } = options;
  const loaders = new Map<string, () => Promise<Driver>>();
  for (const { name, limits, readLagMs, load } of clouds) {
    const settings = options.clouds?.[name] ?? { endpoints: {}, limits, readLagMs };
    loaders.set(name, async () => {
      const createLimits = buckets && new CreateLimits(buckets);
      const driver = await load({ settings, buckets, createLimits, meter, clock: Date });
      return Object.assign(driver, createLimits && { awaitTurn: createLimits.awaitTurn.bind(createLimits) });
    });
  }
  for (const provider of options.providers) {
    loaders.set(provider.name, async () => new (await import('./http/driver.ts')).HttpDriver(provider, meter));
  }
  // A load that fails is not kept, so the next call tries again.
  const loaded = new LRUCache<string, Driver>({ max: loaders.size, fetchMethod: (name) => loaders.get(name)?.() });
  return async (name) => (loaders.has(name) ? loaded.fetch(name) : undefined);
}
