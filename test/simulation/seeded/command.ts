/** `npm run simulate`. */

import { Command, InvalidArgumentError, Option } from 'commander';
import { removals } from './guards.ts';
import { Runner } from './runner.ts';
import { seedsWhere, stories } from './scenario.ts';
import { scripts } from './scripts.ts';
import { explain, type Options, simulate } from './simulate.ts';
import { combine, type Share, type Tally } from './tally.ts';

function count(text: string): number {
  if (!/^[1-9]\d{0,6}$/.test(text)) throw new InvalidArgumentError('Expected a whole number from 1 to 9999999.');
  return Number(text);
}

const { seeds, from, seed, jobs, story, ...options } = new Command('npm run simulate --')
  .description(
    'Runs the reconcilers through seeded scenarios and faults, and checks the guarantees after every effect.',
  )
  .option('--seeds <count>', 'how many seeds to run', count, 1000)
  .option('--from <seed>', 'the first seed', count, 1)
  .option('--jobs <count>', 'how many processes share the seeds', count, 1)
  .option('--seed <seed>', 'run one seed, and print its whole trace', count)
  .addOption(new Option('--story <names...>', 'count only the seeds of these stories').choices(Object.keys(stories)))
  .addOption(new Option('--without <guard>', 'take a guard out').choices(Object.keys(removals)))
  .addOption(new Option('--script <name>', 'play a written scenario').choices(Object.keys(scripts)))
  .parse()
  .opts<{ seeds: number; from: number; jobs: number; seed?: number; story?: string[] } & Options>();

async function runOne(seed: number): Promise<boolean> {
  const result = await simulate(seed, options);
  console.log(explain(result));
  return !result.violation;
}

function delegate(share: Share): Promise<Tally> {
  const runner = new Runner();
  return runner.run(share).finally(() => runner.stop());
}

async function runMany(): Promise<boolean> {
  const all = [...seedsWhere(({ name }) => story?.includes(name) ?? true, seeds, from)];
  const shares = Array.from({ length: Math.min(jobs, seeds) }, (_, job) => all.filter((_, at) => at % jobs === job));
  const { totals, fired, failures } = combine(
    await Promise.all(shares.map((seeds) => delegate({ seeds, ...options }))),
  );

  const list = (counts: Iterable<[string, number]>): string =>
    [...counts].map(([what, n]) => `${what} ${n}`).join(', ');
  if (failures[0]) console.log(`${failures[0].story}\n`);
  console.log(`Ran ${seeds} seeds in ${Math.round(process.uptime())} s: ${list([...totals].sort())}.`);
  console.log(`Faults that struck: ${list([...fired].sort())}.`);
  for (const kind of [...new Set(failures.map(({ kind }) => kind))].sort()) {
    const broken = failures.filter((each) => each.kind === kind).map(({ seed }) => seed);
    console.log(`${broken.length} break ${kind}: ${broken.slice(0, 8).join(' ')}`);
  }
  if (failures.length === 0) console.log('No violation.');
  return failures.length === 0;
}

process.exitCode = (await (seed === undefined ? runMany() : runOne(seed))) ? 0 : 1;
