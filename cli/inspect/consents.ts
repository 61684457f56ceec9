/** Reads the state of namespaces as a worker would, for a command that has none of the workers' flags. */
import { ConsentReader, type ConsentReading } from '../../functions/runtime/consent-reader.ts';
import type { Services } from '../../functions/runtime/services.ts';
import { defaultSettings } from '../../functions/runtime/settings.ts';
import type { ServingSettings } from '../../inspect/snapshot.ts';
import type { KubeApi } from '../../kube/client/api.ts';
import { parseDuration } from '../../kube/kinds/duration.ts';

/** What a worker would take from these variables. They are read leniently, since they only stand in for Redis's note. */
export function settingsFromEnvironment(env = process.env): ServingSettings & { readonly namesNamespaces: boolean } {
  const named = env.MILLWRIGHT_NAMESPACE?.match(/[^,\s]+/g) ?? [];
  const [isAll, isExtension] = [env.MILLWRIGHT_ALL_NAMESPACES, env.MILLWRIGHT_GARDENER].map((text) =>
    /^[1t]/i.test(text ?? ''),
  );
  return {
    namesNamespaces: isAll || isExtension || named.length > 0,
    namespaces: isAll || isExtension || named.length === 0 ? undefined : named,
    gardener: isExtension ? { alsoServed: isAll ? undefined : named } : undefined,
    takeOverDelay: parseDuration(env.MILLWRIGHT_TAKE_OVER_DELAY) ?? defaultSettings.takeOverDelay,
  };
}

/** Of every namespace that a pool with these settings serves. */
export async function readConsents(
  control: KubeApi,
  { namespaces, takeOverDelay, gardener }: ServingSettings,
  services: Partial<Pick<Services, 'clock' | 'isPaused'>> = {},
): Promise<Map<string, ConsentReading>> {
  const settings = { ...defaultSettings, namespaces, takeOverDelay, gardener };
  const reader = new ConsentReader({ settings, clock: Date, connections: { control }, ...services });
  const readings = await reader.ofAll();
  // A namespace that was asked for by name gets an answer even if it is not served.
  for (const name of namespaces ?? []) readings.set(name, readings.get(name) ?? (await reader.of(name)));
  return readings;
}
