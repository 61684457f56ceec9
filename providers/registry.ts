import type { Clock, Meter } from '../queue/ports.ts';
import { type AwsSettings, awsProvider } from './aws/settings.ts';
import type { Driver, Drivers } from './driver.ts';
import type { HttpProvider } from './http/driver.ts';
import type { Buckets } from './shared/rate-limit.ts';

export interface DriverOptions {
  readonly providers: readonly HttpProvider[];
  readonly aws?: AwsSettings | undefined;
  /** Without them, calls to a cloud are not rate-limited. */
  readonly buckets?: Buckets | undefined;
  readonly meter: Meter;
}

const clock: Clock = Date;

/** Each driver is imported on first use, so a process pays only for the SDKs that its classes name. */
export function createDrivers({ providers, aws: settings = {}, buckets, meter }: DriverOptions): Drivers {
  const loaders = new Map<string, () => Promise<Driver>>();
  loaders.set(
    awsProvider,
    async () => new (await import('./aws/driver.ts')).AwsDriver({ settings, buckets, meter, clock }),
  );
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
