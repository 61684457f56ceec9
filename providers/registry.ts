import type { Meter } from '../queue/ports.ts';
import type { Driver, Drivers } from './driver.ts';
import type { HttpProvider } from './http/driver.ts';

export interface DriverOptions {
  readonly providers: readonly HttpProvider[];
  readonly meter: Meter;
}

export function createDrivers({ providers, meter }: DriverOptions): Drivers {
  const loaders = new Map<string, () => Promise<Driver>>();
  for (const provider of providers) {
    loaders.set(provider.name, async () => new (await import('./http/driver.ts')).HttpDriver(provider, meter));
  }
  const loaded = new Map<string, Promise<Driver>>();
  return async (name) => {
    const driver = loaded.get(name) ?? loaders.get(name)?.();
    if (driver) loaded.set(name, driver);
    return driver;
  };
}
