import type { Command, Option } from 'commander';
import { redisFlags } from '../../hosts/flags/redis-flags.ts';
import { allNamespacesFlag, contextFlag, kubeconfigFlag, namespaceFlag, outputFlag } from '../kubectl-flags.ts';

const queueActions = (): Promise<typeof import('./queue.ts')> => import('./queue.ts');

function subcommand(parent: Command, usage: string, description: string, flags: readonly Option[]): Command {
  const command = parent.command(usage).description(description);
  for (const flag of [...flags, outputFlag(), ...redisFlags()]) command.addOption(flag);
  return command;
}

export function addInspectCommands(program: Command): void {
  const clusterFlags = (): Option[] => [namespaceFlag(), allNamespacesFlag(), kubeconfigFlag(), contextFlag()];

  subcommand(program, 'status', 'show deployments, sets and machines as a tree', clusterFlags())
    .option('-w, --watch', 'keep showing it as it changes')
    .option('--all', 'name every machine, healthy ones too')
    .option('--exit-code', 'exit with 2 unless everything is healthy and nothing is paused')
    .action(async (values) => (await import('./status.ts')).showStatus(values));

  subcommand(program, 'why', 'say what an object is waiting for, or why it went', clusterFlags())
    .argument('<name...>', 'NAME, KIND NAME, KIND/NAME, or a key as in "queue list"')
    .addHelpText(
      'after',
      '\nExamples:\n  millwright why workers-5b7f9-x2k4p\n  millwright why mcd/workers -n shoot--dev',
    )
    .action(async (words, values) => (await import('./why.ts')).showWhy(words, values));

  const queue = program.command('queue').description('inspect, wake or pause the work queue');
  const filterFlags = (): Option[] => [namespaceFlag('only this namespace'), allNamespacesFlag('the default')];

  subcommand(queue, 'list', 'list the active, waiting and delayed jobs', filterFlags())
    .alias('ls')
    .action(async (values) => (await queueActions()).list(values));
  subcommand(queue, 'stats', 'show the depth of the queues, and the live workers', []).action(async (values) =>
    (await queueActions()).stats(values),
  );
  subcommand(queue, 'locks', 'list the passes under way, with their workers', filterFlags()).action(async (values) =>
    (await queueActions()).locks(values),
  );
  subcommand(queue, 'wake', 'ask for a pass now', [])
    .argument('<key...>', 'such as Machine/default/workers-5b7f9-x2k4p')
    .action(async (keys, values) => (await queueActions()).wake(keys, values));
  subcommand(queue, 'pause', 'change nothing more, in every served namespace or in one', [
    namespaceFlag('pause only this namespace'),
    allNamespacesFlag('the default'),
    kubeconfigFlag(),
    contextFlag(),
  ])
    .option('--reason <text>', 'shown wherever the pause is')
    .action(async (values) => (await import('./pause.ts')).pause(values));
  subcommand(queue, 'resume', 'lift the pause of the whole pool, or of one namespace', [
    namespaceFlag("lift this namespace's pause"),
    allNamespacesFlag('lift every pause'),
    kubeconfigFlag(),
    contextFlag(),
  ]).action(async (values) => (await import('./pause.ts')).resume(values));
}
