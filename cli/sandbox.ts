import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { type Command, InvalidArgumentError, Option } from 'commander';
import type { EventSource, SandboxOptions } from '../sandbox/boot.ts';
import { variablesFor } from '../sandbox/environment.ts';

const eventSources: readonly EventSource[] = ['watch', 'admission'];
const mostWorkers = 64;

export function addSandboxCommand(program: Command): void {
  program
    .command('sandbox')
    .summary('run Millwright on a throwaway cluster and a virtual cloud')
    .description(
      'Starts etcd, kube-apiserver, Redis, a virtual cloud and Millwright on free loopback ports, applies the ' +
        'examples, and runs until Ctrl-C. When ready it writes DIR/sandbox.json. Every run starts afresh.',
    )
    .usage('[options] [-- controller flags]')
    .argument('[flags...]', 'flags for serve, worker and relay, such as --machine-health-timeout 30s')
    .option('--dir <dir>', 'where to keep data and logs', '.sandbox')
    .option('--empty', 'do not apply the examples', false)
    .option('--workers <n>', 'worker processes', parseWorkers, 1)
    .addOption(
      new Option('--events <sources>', 'watch, admission, both with a comma, or none to leave only the poll')
        .argParser(parseEvents)
        .default(eventSources, eventSources.join(',')),
    )
    .option('--crds <dir>', 'install these CustomResourceDefinitions in place of ours', parseDirectory)
    .option(
      '--full',
      'also run kube-controller-manager and kube-scheduler, so that pods are placed and budgets count',
      false,
    )
    .option('--gardener', 'be a Gardener extension, with its CRD and the mutating webhook', false)
    .action(async (flags: string[], options: Omit<SandboxOptions, 'variables'>) => {
      const variables = variablesFor(options.gardener ? [...flags, '--gardener'] : flags);
      const stop = new AbortController();
      for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(name, () => stop.abort());
      const { runSandbox } = await import('../sandbox/run.ts');
      const gardener = variables.MILLWRIGHT_GARDENER === 'true';
      await runSandbox({ ...options, gardener, dir: resolve(options.dir), variables }, stop.signal);
    });
}

function parseWorkers(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= mostWorkers) return Number(text);
  throw new InvalidArgumentError(`Give a whole number from 0 to ${mostWorkers}.`);
}

function parseEvents(text: string): EventSource[] {
  if (text === 'none') return [];
  return text.split(',').map((word) => {
    const source = eventSources.find((known) => known === word.trim());
    if (source) return source;
    throw new InvalidArgumentError('Give watch, admission, watch,admission or none.');
  });
}

function parseDirectory(path: string): string {
  if (existsSync(path)) return resolve(path);
  throw new InvalidArgumentError('There is no such directory.');
}
