import type { Command } from 'commander';
import { addHostFlags, readHostOptions } from '../functions/hosts/options.ts';
import type { Role } from '../functions/hosts/process.ts';

export function addHostCommands(program: Command): void {
  const add = (name: string, description: string, load: () => Promise<Role>): void => {
    const command = addHostFlags(program.command(name).description(description));
    command.action(async () => {
      const options = readHostOptions(command);
      const { runProcess } = await import('../functions/hosts/process.ts');
      await runProcess(options, await load());
    });
  };

  add('serve', 'answer the webhooks, and show the fleet and its metrics', async () => ({
    start: (await import('../functions/hosts/serve.ts')).startServe,
    listens: true,
  }));
  add('worker', 'reconcile what the queue holds; run as many as you like', async () => ({
    start: (await import('../functions/hosts/worker.ts')).startWorker,
    listens: false,
  }));
  add('relay', 'watch the clusters, and post their changes to serve', async () => ({
    start: (await import('../functions/hosts/relay.ts')).startRelay,
    listens: false,
  }));
}
