import type { Command } from 'commander';
import { keepHeapSmall } from '../hosts/heap.ts';
import { addHostFlags, readHostOptions } from '../hosts/options.ts';
import type { Role } from '../hosts/process.ts';
import type { Link } from '../queue/redis/link.ts';

export function addHostCommands(program: Command): void {
  const add = <B extends Link>(name: string, description: string, load: () => Promise<{ role: Role<B> }>): void => {
    const command = addHostFlags(program.command(name).description(description));
    command.action(async () => {
      const options = readHostOptions(command);
      keepHeapSmall();
      const { runProcess } = await import('../hosts/process.ts');
      await runProcess(options, (await load()).role);
    });
  };

  add('run', 'be serve, relay and a worker in one process', () => import('../hosts/run.ts'));
  add('serve', 'answer the webhooks, and show the fleet and its metrics', () => import('../hosts/serve.ts'));
  add('worker', 'reconcile what the queue holds; run as many as you like', () => import('../hosts/worker.ts'));
  add('relay', 'watch the clusters, and post their changes to serve', () => import('../hosts/relay.ts'));
}
