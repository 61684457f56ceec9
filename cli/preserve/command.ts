import { type Command, InvalidArgumentError } from 'commander';
import { parseDuration, second } from '../../kube/kinds/duration.ts';
import { kubeconfigFlag, namespaceFlag } from '../kubectl-flags.ts';
import type { Order } from './annotate.ts';
import type { PreserveValues } from './run.ts';

export function addPreserveCommands(program: Command): void {
  const add = (name: string, description: string): Command =>
    program
      .command(name)
      .description(description)
      .argument('<machine>', 'its name, or machine/NAME', machineName)
      .addOption(namespaceFlag())
      .addOption(kubeconfigFlag())
      .option('--target-kubeconfig <file>', "the Node's cluster (default: where the workers look for it)");

  add('preserve', 'keep a machine and its VM for inspection, even if it fails')
    .option('--when-failed', 'start only when the machine fails')
    .option('--for <duration>', "how long, such as 90m or 48h (default: the machine's preserve timeout)", term)
    .action((name: string, values: PreserveValues & { whenFailed?: boolean; for?: number }) =>
      run(name, { value: values.whenFailed ? 'when-failed' : 'now', term: values.for }, values),
    );
  add('release', "end a machine's preservation; its set then replaces it if it has failed").action(
    (name: string, values: PreserveValues) => run(name, { value: 'false' }, values),
  );
}

async function run(name: string, order: Order, values: PreserveValues): Promise<void> {
  await (await import('./run.ts')).runOrder(name, order, values);
}

function machineName(text: string): string {
  const name = text.replace(/^(machines?(\.machine\.sapcloud\.io)?|mc)\//i, '');
  if (!/^[a-z0-9][-a-z0-9.]{0,252}$/.test(name)) throw new InvalidArgumentError('No Machine can have that name.');
  return name;
}

function term(text: string): number {
  const length = parseDuration(text) ?? 0;
  if (length < second) throw new InvalidArgumentError('Give a second or more, in h, m and s, such as 90m or 48h.');
  return length;
}
