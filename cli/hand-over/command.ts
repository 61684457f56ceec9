import { type Command, Option } from 'commander';
import { placeholderImageFlag } from '../../hosts/flags/gardener-flags.ts';
import { tokenDirFlag } from '../../hosts/flags/host-flags.ts';
import { providerFlags } from '../../hosts/flags/provider-flags.ts';
import { durationFlag, flag } from '../../hosts/flags/values.ts';
import { minute } from '../../kube/kinds/duration.ts';
import { kubeconfigFlag, namespaceFlag } from '../kubectl-flags.ts';
import { addPlanOptions } from '../plan/command.ts';
import type { HandBackValues } from './hand-back.ts';
import type { TakeOverValues } from './take-over.ts';

export function addHandOverCommands(program: Command): void {
  const add = (name: string, summary: string, description: string): Command =>
    program
      .command(name)
      .summary(summary)
      .description(`${description} It is safe to interrupt, and to run again.`)
      .addOption(new Option('-y, --yes', 'do not ask').default(false))
      .addOption(new Option('--dry-run', 'only say what would be done').default(false))
      .addOption(durationFlag('--timeout', 'how long to wait', 10 * minute));

  const takeOver = add(
    'take-over',
    'replace machine-controller-manager in a namespace',
    "Runs plan, turns upstream's Deployment into the placeholder, and waits until the workers are at work there.",
  ).addOption(placeholderImageFlag());
  addPlanOptions(takeOver).action(async (values: TakeOverValues) => (await import('./take-over.ts')).takeOver(values));

  const handBack = add(
    'hand-back',
    'give a namespace back to machine-controller-manager',
    "Stops the workers there, waits for what they have begun, takes our finalizer off the Nodes, and restores upstream's Deployment.",
  )
    .option('--stop-only', 'do all but restore the Deployment, so that you can start upstream yourself', false)
    .addOption(namespaceFlag())
    .addOption(kubeconfigFlag())
    .addOption(flag('--target-kubeconfig <file>', 'the cluster that Nodes join, or none (default: as the workers)'))
    .addOption(tokenDirFlag())
    .action(async (values: HandBackValues) => (await import('./hand-back.ts')).handBack(values));
  for (const option of providerFlags()) handBack.addOption(option.hideHelp());
}
