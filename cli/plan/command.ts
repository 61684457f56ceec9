import type { Command } from 'commander';
import { tokenDirFlag } from '../../hosts/flags/host-flags.ts';
import { settingFlags } from '../../hosts/flags/setting-flags.ts';
import { flag, listFlag } from '../../hosts/flags/values.ts';
import { allNamespacesFlag, kubeconfigFlag, namespaceFlag, outputFlag } from '../kubectl-flags.ts';
import type { PlanValues } from './run.ts';

export function addPlanCommand(program: Command): void {
  const command = program
    .command('plan')
    .description('show what the workers would create, delete or change in a cluster; writes nothing')
    .addOption(allNamespacesFlag())
    .addOption(outputFlag())
    .action(async (values: PlanValues) => (await import('./run.ts')).runPlan(values));
  addPlanOptions(command);
}

/** What `planFor` reads. */
export function addPlanOptions(command: Command): Command {
  command
    .addOption(namespaceFlag())
    .addOption(kubeconfigFlag())
    .addOption(flag('--target-kubeconfig <file>', 'the cluster that Nodes join, or none (default: as the workers)'))
    .addOption(tokenDirFlag())
    .addOption(listFlag('--provider <name>', 'a provider that the workers will have; it is not called', String));
  for (const option of settingFlags().filter(({ long }) => !command.options.some((own) => own.long === long))) {
    command.addOption(option.helpGroup('Settings, as the workers will have them:'));
  }
  return command;
}
