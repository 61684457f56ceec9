import type { Command } from 'commander';
import { addHostFlags, readHostOptions } from '../hosts/options.ts';
import type { Role } from '../hosts/process.ts';

export function addHostCommands(program: Command): void {
  const add = (name: string, description: string, load: () => Promise<Role>): void => {
    const command = addHostFlags(program.command(name).description(description));
    command.action(async () => {
      const options = readHostOptions(command);
      const { runProcess } = await import('../hosts/process.ts');
      await runProcess(options, await load());
    });
  };

  add('run', 'be serve, relay and a worker in one process', async () => ({
    start: (await import('../hosts/run.ts')).startAll,
    listens: true,
  }));
  add('serve', 'answer the webhooks, and show the fleet and its metrics', async () => ({
    start: (await import('../hosts/serve.ts')).startServe,
    listens: true,
  }));
  add('worker', 'reconcile what the queue holds; run as many as you like', async () => ({
    start: (await import('../hosts/worker.ts')).startWorker,
    listens: false,
  }));
  add('relay', 'watch the clusters, and post their changes to serve', async () => ({
    start: (await import('../hosts/relay.ts')).startRelay,
    listens: false,
  }));
}
