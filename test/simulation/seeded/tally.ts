import { explain, type Options, simulate } from './simulate.ts';

/** What a run of many seeds comes to. It is plain data, so that processes can share the seeds out. */
export interface Tally {
  readonly totals: Map<string, number>;
  readonly fired: Map<string, number>;
  readonly failures: { seed: number; kind: string; story: string }[];
}

export interface Share extends Options {
  readonly seeds: readonly number[];
}

const emptyTally = (): Tally => ({ totals: new Map(), fired: new Map(), failures: [] });

function addTo(sums: Map<string, number>, counts: Iterable<[string, number]>): void {
  for (const [what, count] of counts) sums.set(what, (sums.get(what) ?? 0) + count);
}

export async function tallyOf({ seeds, ...options }: Share): Promise<Tally> {
  const tally = emptyTally();
  for (const seed of seeds) {
    const result = await simulate(seed, options);
    const { world, violation, scenario, fired, reached } = result;
    const totals = { passes: world.pool.passes.length, requests: world.requests.length, VMs: world.cloud.vms.length };
    addTo(tally.totals, [...Object.entries(totals), ...reached, [`seeds of ${options.script ?? scenario.name}`, 1]]);
    addTo(tally.fired, fired);
    if (!violation) continue;
    const story = tally.failures.length === 0 ? explain(result, 40) : '';
    tally.failures.push({ seed, kind: `"${violation.promise}" in ${options.script ?? scenario.name}`, story });
  }
  return tally;
}

export function combine(tallies: readonly Tally[]): Tally {
  const all = emptyTally();
  for (const { totals, fired, failures } of tallies) {
    addTo(all.totals, totals);
    addTo(all.fired, fired);
    all.failures.push(...failures);
  }
  all.failures.sort((a, b) => a.seed - b.seed);
  return all;
}
