#!/usr/bin/env node
import { Command } from 'commander';
import manifest from '../package.json' with { type: 'json' };
import { addCompletionCommand } from './completion.ts';
import { addHandOverCommands } from './hand-over/command.ts';
import { addHostCommands } from './hosts.ts';
import { addInspectCommands } from './inspect/command.ts';
import { addOrphansCommand } from './orphans/command.ts';
import { addPlanCommand } from './plan/command.ts';
import { addPreserveCommands } from './preserve/command.ts';
import { addProviderCommands } from './provider/command.ts';
import { addRolloutCommands } from './rollout/command.ts';
import { addSandboxCommand } from './sandbox.ts';

const program = new Command('millwright')
  .description(manifest.description)
  .version(manifest.version)
  .showHelpAfterError('Add --help to see the usage.');

program.commandsGroup('Run:');
addSandboxCommand(program);
addHostCommands(program);
program.commandsGroup('Operate:');
addInspectCommands(program);
addRolloutCommands(program);
addPreserveCommands(program);
addPlanCommand(program);
addOrphansCommand(program);
addHandOverCommands(program);
addProviderCommands(program);
addCompletionCommand(program);

// The reader of a pipe may stop early, as `head` does.
process.stdout.on('error', ({ code }: NodeJS.ErrnoException) => process.exit(code === 'EPIPE' ? 0 : 1));

await program.parseAsync().catch(({ message }: Error) => {
  console.error(`error: ${message}`);
  process.exit(1);
});
