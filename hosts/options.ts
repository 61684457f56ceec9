/** Every host takes every flag, so that one set of variables configures a whole installation. */
import { Command, type Option } from 'commander';
import type { Settings } from '../functions/runtime/settings.ts';
import type { RedisAccess } from '../queue/redis/connection.ts';
import {
  type ClusterValues,
  clusterFlags,
  type ListenerValues,
  type LogValues,
  listenerFlags,
  logFlags,
} from './flags/host-flags.ts';
import {
  type ProviderOptions,
  type ProviderValues,
  providerFlags,
  readProviderOptions,
} from './flags/provider-flags.ts';
import { type RedisValues, readRedisAccess, redisFlags } from './flags/redis-flags.ts';
import { readRetired, retiredFlags } from './flags/retired-flags.ts';
import { readSettings, type SettingValues, settingFlags } from './flags/setting-flags.ts';

export interface HostOptions extends ClusterValues, ListenerValues, LogValues {
  readonly settings: Settings;
  readonly redis: RedisAccess;
  readonly drivers: ProviderOptions;
  /** Upstream's flags that were given and have no effect. */
  readonly retired: readonly string[];
}

type Values = ClusterValues & ListenerValues & LogValues & RedisValues & SettingValues & ProviderValues;

export function addHostFlags(command: Command): Command {
  const groups: Record<string, Option[]> = {
    'Clusters:': clusterFlags(),
    'Redis:': redisFlags(),
    'Providers:': providerFlags(),
    'HTTP:': listenerFlags(),
    'Machines:': [...settingFlags(), ...retiredFlags()],
    'Logs:': logFlags(),
  };
  for (const [heading, options] of Object.entries(groups)) {
    for (const option of options) command.addOption(option.helpGroup(heading));
  }
  return command;
}

export function readHostOptions(command: Command): HostOptions {
  const values = { ...command.opts<Values>(), ...overruledScope(command) };
  if (values.targetKubeconfig === 'none' && !values.controlKubeconfig) {
    throw new Error('--target-kubeconfig=none needs --control-kubeconfig');
  }
  for (const [name, url] of Object.entries({ 'reconcile-url': values.reconcileUrl, 'sink-url': values.sinkUrl })) {
    if (url && !/^https?:$/.test(URL.parse(url)?.protocol ?? '')) throw new Error(`--${name} must be an HTTP URL`);
  }
  return {
    ...values,
    settings: readSettings(values),
    retired: readRetired(command),
    drivers: readProviderOptions(values),
    redis: readRedisAccess(values),
  };
}

/** A flag beats a variable, also where the two ways of choosing namespaces meet. */
function overruledScope(command: Command): Partial<Values> {
  const [some, all] = ['namespace', 'allNamespaces'].map((name) => command.getOptionValueSource(name));
  if (some === 'cli' && all === 'env') return { allNamespaces: false };
  return some === 'env' && all === 'cli' && command.getOptionValue('allNamespaces') ? { namespace: undefined } : {};
}

/** For hosts without a command line of their own. Variables apply as usual, and a bad value throws. */
export function parseHostOptions(argv: readonly string[] = []): HostOptions {
  const command = addHostFlags(new Command('millwright').exitOverride().configureOutput({ writeErr() {} }));
  return readHostOptions(command.parse(argv, { from: 'user' }));
}
