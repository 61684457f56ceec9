import type { Option } from 'commander';
import { defaultSettings as defaults, type Settings } from '../../functions/runtime/settings.ts';
import { countFlag, durationFlag, expect, flag, listFlag, switchFlag } from './values.ts';

export type SettingValues = Omit<Settings, 'namespaces' | 'gardener'> & {
  namespace?: string[];
  allNamespaces: boolean;
  gardener: boolean;
};

export function settingFlags(): Option[] {
  return [
    listFlag('--namespace <name>', 'a namespace to serve; may be repeated (default: default)', namespaceName),
    switchFlag('--all-namespaces', 'serve every namespace'),
    switchFlag('--gardener', 'be a Gardener extension, and serve the shoots that opt in'),
    countFlag('--max-machines', 'the most Machines in a namespace; 0 for no limit', defaults.maxMachines),
    durationFlag('--poll-period', 'how often to look for changes that no event announced', defaults.pollPeriod),
    durationFlag('--min-resync-period', 'how often an unchanged object gets a pass', defaults.minResyncPeriod),
    durationFlag('--take-over-delay', "how long upstream's Leases must lie unrenewed", defaults.takeOverDelay),

    durationFlag('--machine-creation-timeout', 'time to join before a machine fails', defaults.machineCreationTimeout),
    durationFlag('--machine-health-timeout', 'time unhealthy before a machine fails', defaults.machineHealthTimeout),
    durationFlag('--machine-drain-timeout', 'time draining before deletion is forced', defaults.machineDrainTimeout),
    durationFlag(
      '--machine-inplace-update-timeout',
      'time for an in-place update',
      defaults.machineInplaceUpdateTimeout,
    ),
    durationFlag('--machine-preserve-timeout', 'how long preservation lasts', defaults.machinePreserveTimeout),
    countFlag('--machine-max-evict-retries', 'evictions to try before deleting a pod', defaults.machineMaxEvictRetries),
    durationFlag('--machine-pv-detach-timeout', "wait for a pod's volumes to detach", defaults.machinePvDetachTimeout),
    durationFlag('--machine-pv-reattach-timeout', 'wait for them to attach again', defaults.machinePvReattachTimeout),
    flag('--node-conditions <types>', 'Node conditions that signal ill health').default(defaults.nodeConditions),
    flag('--bootstrap-token-auth-extra-groups <groups>', 'extra groups for bootstrap tokens').default(''),
    durationFlag('--resource-exhausted-retry', 'wait after the cloud ran out', defaults.resourceExhaustedRetry),
    durationFlag(
      '--failed-join-replacement-hold',
      'wait before replacing a machine that never joined',
      defaults.failedJoinReplacementHold,
    ),
    switchFlag('--autoscaler-scaledown-annotation-during-rollout', 'shield Nodes from scale-down in a rollout', true),

    countFlag('--safety-up', 'machines tolerated above the expected count before a freeze', defaults.safetyUp),
    countFlag('--safety-down', 'distance below the freeze limit at which a set thaws', defaults.safetyDown),
    durationFlag(
      '--machine-safety-overshooting-period',
      'how often a frozen set is checked',
      defaults.machineSafetyOvershootingPeriod,
    ),
    durationFlag(
      '--machine-safety-orphan-vms-period',
      'how often to look for VMs without a Machine',
      defaults.machineSafetyOrphanVmsPeriod,
    ),
    durationFlag(
      '--machine-safety-apiserver-statuscheck-period',
      'how often to probe the API servers',
      defaults.machineSafetyApiserverStatuscheckPeriod,
    ),
    durationFlag(
      '--machine-safety-apiserver-statuscheck-timeout',
      'outage after which machines are frozen',
      defaults.machineSafetyApiserverStatuscheckTimeout,
    ),
  ];
}

/** A period of zero would have its periodic job run without a break. */
const shortestPeriodMs = 100;

export function readSettings(values: SettingValues): Settings {
  if (values.allNamespaces && values.namespace) throw new Error('give --namespace or --all-namespaces, not both');
  if (values.machineSafetyApiserverStatuscheckPeriod < values.machineSafetyApiserverStatuscheckTimeout) {
    throw new Error(
      '--machine-safety-apiserver-statuscheck-period must not be shorter than --machine-safety-apiserver-statuscheck-timeout',
    );
  }
  const tunables = Object.keys(defaults).map((name) => {
    const value = values[name as keyof SettingValues];
    return [name, name.endsWith('Period') ? Math.max(shortestPeriodMs, Number(value)) : value];
  });
  return {
    ...(Object.fromEntries(tunables) as Settings),
    namespaces:
      values.allNamespaces || values.gardener ? undefined : [...new Set(values.namespace ?? defaults.namespaces)],
    gardener: values.gardener ? { alsoServed: values.allNamespaces ? undefined : (values.namespace ?? []) } : undefined,
    minResyncPeriod: values.minResyncPeriod || defaults.minResyncPeriod,
    resourceExhaustedRetry: values.resourceExhaustedRetry || defaults.resourceExhaustedRetry,
  };
}

export function namespaceName(text: string): string {
  expect(/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/.test(text), 'That is not the name of a namespace.');
  return text;
}
