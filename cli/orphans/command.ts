import type { Command } from 'commander';
import { tokenDirFlag } from '../../hosts/flags/host-flags.ts';
import { providerFlags } from '../../hosts/flags/provider-flags.ts';
import { redisFlags } from '../../hosts/flags/redis-flags.ts';
import { settingFlags } from '../../hosts/flags/setting-flags.ts';
import { flag } from '../../hosts/flags/values.ts';
import { allNamespacesFlag, kubeconfigFlag, namespaceFlag, outputFlag } from '../kubectl-flags.ts';
import type { OrphansValues } from './run.ts';

export function addOrphansCommand(program: Command): void {
  const command = program
    .command('orphans')
    .description('list the VMs without a Machine that the sweep spares, and why')
    .addOption(namespaceFlag())
    .addOption(allNamespacesFlag())
    .addOption(kubeconfigFlag())
    .addOption(outputFlag())
    .option('--delete', 'delete the VMs that are shown, without draining their Nodes')
    .option('-y, --yes', 'do not ask before deleting')
    .action(async (values: OrphansValues) => (await import('./run.ts')).runOrphans(values));

  const asWorkers = [
    flag('--target-kubeconfig <file>', 'the cluster that Nodes join, or none'),
    tokenDirFlag(),
    ...settingFlags().filter(({ long }) => long === '--take-over-delay' || long === '--gardener'),
    ...providerFlags(),
    ...redisFlags(),
  ];
  for (const option of asWorkers) command.addOption(option.helpGroup('As the workers have them:'));
}
