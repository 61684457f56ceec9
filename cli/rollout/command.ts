import { type Command, Option } from 'commander';
import { countFlag, durationFlag, switchFlag } from '../../hosts/flags/values.ts';
import { contextFlag, kubeconfigFlag, namespaceFlag, outputFlag } from '../kubectl-flags.ts';

const edits = (): Promise<typeof import('./edits.ts')> => import('./edits.ts');

const dryRunFlag = (): Option => new Option('--dry-run', 'say what would be done, and change nothing');

/** These belong to one call, so no variable may set them. */
function withoutVariable(option: Option): Option {
  option.envVar = undefined;
  return option;
}

export function addRolloutCommands(program: Command): void {
  const rollout = program
    .command('rollout')
    .description("follow, undo, restart or pause a MachineDeployment's rollout");
  const subcommand = (name: string, description: string, ...flags: Option[]): Command => {
    const command = rollout.command(name).description(description).argument('<name...>', 'NAME, mcd NAME or mcd/NAME');
    for (const flag of [...flags.map(withoutVariable), namespaceFlag(), kubeconfigFlag(), contextFlag()])
      command.addOption(flag);
    return command;
  };

  subcommand(
    'status',
    'wait for the rollout; exit with 0 once it is complete, and 1 if it halts or time runs out',
    durationFlag('--timeout', 'give up after this long; 0 waits for ever', 0),
    switchFlag('--watch', 'with --watch=false, look once', true),
    new Option('-w').hideHelp(),
    countFlag('--revision', 'fail if the deployment has another revision'),
  ).action(async (words, values) => (await import('./status.ts')).followRollout(words, values));
  subcommand(
    'history',
    'list the revisions, and what changed in each',
    countFlag('--revision', "show this revision's template"),
    outputFlag(),
  ).action(async (words, values) => (await import('./history.ts')).showHistory(words, values));
  subcommand(
    'undo',
    'go back to an earlier revision',
    countFlag('--to-revision', '0 is the previous one', 0),
    dryRunFlag(),
  ).action(async (words, values) => (await edits()).undo(words, values));
  subcommand('restart', 'replace every machine, within the strategy and any disruption budget', dryRunFlag()).action(
    async (words, values) => (await edits()).restart(words, values),
  );
  subcommand('pause', 'hold the rollout where it is; scaling and repair go on').action(async (words, values) =>
    (await edits()).setPaused(words, values, true),
  );
  subcommand('resume', 'let a paused rollout go on').action(async (words, values) =>
    (await edits()).setPaused(words, values, false),
  );
}
