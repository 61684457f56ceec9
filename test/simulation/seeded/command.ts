/** `npm run simulate`. */
import { Command, InvalidArgumentError, Option } from 'commander';
import { removals } from './guards.ts';
import { explain, simulate } from './simulate.ts';

function count(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError('Expected a whole number.');
  return Number(text);
}

const options = new Command('npm run simulate --')
  .description(
    'Runs the reconcilers through seeded scenarios and faults, and checks the guarantees after every effect.',
  )
  .option('--seeds <count>', 'how many seeds to run', count, 1000)
  .option('--from <seed>', 'the first seed', count, 1)
  .option('--seed <seed>', 'run one seed, and print its whole trace', count)
  .addOption(new Option('--without <guard>', 'take a guard out').choices(Object.keys(removals)))
  .parse()
  .opts<{ seeds: number; from: number; seed?: number; without?: keyof typeof removals }>();
const removal = options.without && removals[options.without];

async function runOne(seed: number): Promise<boolean> {
  const result = await simulate(seed, removal);
  console.log(explain(result));
  return !result.violation;
}

async function runMany(from: number, seeds: number): Promise<boolean> {
  const fired = new Map<string, number>();
  const broken = new Map<string, number[]>();
  const totals = { passes: 0, requests: 0, VMs: 0 };
  for (let seed = from; seed < from + seeds; seed++) {
    const result = await simulate(seed, removal);
    const { world, violation, scenario } = result;
    for (const [fault, times] of result.fired) fired.set(fault, (fired.get(fault) ?? 0) + times);
    totals.passes += world.pool.passes.length;
    totals.requests += world.requests.length;
    totals.VMs += world.cloud.vms.length;
    if (!violation) continue;
    if (broken.size === 0) console.log(`${explain(result, 40)}\n`);
    const kind = `"${violation.promise}" in ${scenario.name}`;
    broken.set(kind, [...(broken.get(kind) ?? []), seed]);
  }

  const { user, system } = process.cpuUsage();
  const list = (counts: Iterable<[string, number]>): string =>
    [...counts].map(([what, n]) => `${what} ${n}`).join(', ');
  console.log(
    `Ran ${seeds} seeds at ${Math.round((user + system) / 1000 / seeds)} ms of CPU each: ${list(Object.entries(totals))}.`,
  );
  console.log(`Faults that struck: ${list([...fired].sort())}.`);
  for (const [kind, all] of [...broken].sort())
    console.log(`${all.length} break ${kind}: ${all.slice(0, 8).join(' ')}`);
  if (broken.size === 0) console.log('No violation.');
  return broken.size === 0;
}

const isSound = await (options.seed === undefined ? runMany(options.from, options.seeds) : runOne(options.seed));
process.exitCode = isSound ? 0 : 1;
