import tab from '@bomb.sh/tab/commander';
import type { Command } from 'commander';

/** The library's own script needs the package bash-completion, and passes the typed words through `eval`. */
const bashScript = `__millwright_complete() {
  local IFS=$'\\n'
  COMPREPLY=($(millwright complete -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null | cut -f1 | grep -v '^:'))
}
complete -o default -F __millwright_complete millwright`;

/** Call it last: it completes the commands and flags that the program has by then. */
export function addCompletionCommand(program: Command): void {
  const completion = tab(program, { completionCommandName: 'completion' });
  program.commands
    .find((command) => command.name() === 'completion')
    ?.description('print the script that completes commands and flags in a shell')
    .addHelpText('after', '\nExample:\n  source <(millwright completion bash)')
    .action((shell) =>
      shell === 'bash' ? console.log(bashScript) : completion.setup('millwright', 'millwright', shell),
    );
}
