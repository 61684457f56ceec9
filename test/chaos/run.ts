/** One run: the stages in order on a sandbox of real processes, with a fault after each step. */
import { setTimeout as sleep } from 'node:timers/promises';
import { Dice } from '../simulation/world/dice.ts';
import { isAlive } from '../support/processes.ts';
import { startSandbox } from '../support/sandbox.ts';
import { deal, faults } from './faults.ts';
import { judge } from './ledger.ts';
import { joinMs, openPool, stages } from './stages.ts';
import { busiest } from './workers.ts';

export interface ChaosOptions {
  /** Fixes the order, timing and length of the faults, and the cloud's quirks. Real processes still race as they will. */
  readonly seed: number;
  readonly machines: number;
  readonly workers: number;
  /** How many faults strike in each stage. */
  readonly steps: number;
  readonly kinds?: object;
  /** For the controller. */
  readonly flags?: readonly string[];
  readonly report: (line: string) => void;
}

/** The sweep runs all the time, so that it meets every half-made machine. */
const eagerSweep = '--machine-safety-orphan-vms-period=3s';

/** Gives the broken promises, the faults that struck, the seconds from each death to resumed work, and the VMs made. */
export async function runChaos(
  t,
  { seed, machines, workers, steps, kinds = faults, flags = [], report }: ChaosOptions,
) {
  const dice = new Dice(seed);
  const deck = deal(kinds, dice.fork());
  const sandbox = await startSandbox(t, { workers, flags: [eagerSweep, ...flags] });
  const ns = await openPool(sandbox, dice, machines);
  const names = Array.from({ length: workers }, (_, index) => `worker-${index + 1}`);
  const resumptions = [];
  const mending = new Map();
  const struck = [];

  async function stepAndStrike(step) {
    const [fault, { needs, strike }] = deck.next().value;
    await Promise.all(needs.map((need) => mending.get(need)));
    await step();
    await sleep(dice.between(0, 600));
    const worker = await busiest(sandbox, names);
    const mended = (await strike({ sandbox, worker, resumptions, report }, dice.fraction()))();
    // Its failure is met when it is awaited.
    mended.catch(() => {});
    for (const need of needs) mending.set(need, mended);
    struck.push(fault);
    report(`  ${fault} (${(await ns.liveVms()).length} VMs live)`);
  }

  const accounts = new Map();
  for (const [name, begin] of Object.entries(stages)) {
    report(name);
    const from = Date.now();
    const stage = await begin({ sandbox, ns, machines, steps, dice });
    for (let step = 0; step < steps; step++) await stepAndStrike(() => stage.step(step));
    accounts.set(name, { ...(await stage.finish()), from });
  }
  await Promise.all(mending.values());

  // Each account runs until the next begins, and the last one for ever, so that no entry of the ledger goes unjudged.
  const vms = await ns.vms();
  const starts = [...accounts.values()].map(({ from }) => from);
  const violations = [...accounts].flatMap(([name, account], index) => {
    const to = (starts[index + 1] ?? Number.MAX_SAFE_INTEGER) - 1;
    return judge(vms, { ...account, to }, joinMs).map((violation) => `${name}: ${violation}`);
  });
  violations.push(
    ...(await ns.leftovers()).map((leftover) => `${leftover} is left`),
    ...[...names, 'serve', 'relay'].filter((name) => !isAlive(sandbox.pidOf(name))).map((name) => `${name} crashed`),
  );
  return { violations, struck, resumptions, vms: vms.length, longestGap: longestGap(vms) };
}

/** In seconds, between one VM's creation or deletion and the next. */
function longestGap(vms) {
  const times = vms.flatMap(({ createdAt, deletedAt }) => [createdAt, deletedAt ?? createdAt].map(Date.parse));
  return Math.max(...times.sort((a, b) => a - b).map((at, index) => at - (times[index - 1] ?? at))) / 1000;
}
