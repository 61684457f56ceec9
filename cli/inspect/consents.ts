/** Reads the state of namespaces as a worker would, for a command that has none of the workers' flags. */
import { Command } from 'commander';
import { ConsentReader, type ConsentReading } from '../../functions/runtime/consent-reader.ts';
import type { Services } from '../../functions/runtime/services.ts';
import { defaultSettings } from '../../functions/runtime/settings.ts';
import { readSettings, type SettingValues, settingFlags } from '../../hosts/flags/setting-flags.ts';
import type { ServingSettings } from '../../inspect/snapshot.ts';
import type { KubeApi } from '../../kube/client/api.ts';

/** What a worker would take from the variables that this process has. */
export function settingsFromEnvironment(): ServingSettings & { readonly namesNamespaces: boolean } {
  const command = new Command();
  for (const option of settingFlags()) command.addOption(option);
  const values = command.parse([], { from: 'user' }).opts<SettingValues>();
  const namesNamespaces = values.allNamespaces || values.gardener || values.namespace !== undefined;
  return { ...readSettings(values), namesNamespaces };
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
