import tab from '@bomb.sh/tab/commander';
import type { Command } from 'commander';

/** Call it last: it completes the commands and flags that the program has by then. */
export function addCompletionCommand(program: Command): void {
  tab(program, { completionCommandName: 'completion' });
  program.commands
    .find((command) => command.name() === 'completion')
    ?.description('print the script that completes commands and flags in a shell')
    .addHelpText('after', '\nExample:\n  source <(millwright completion bash)');
}
