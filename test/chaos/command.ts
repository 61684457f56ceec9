/** `npm run chaos`. */
import { randomInt } from 'node:crypto';
import { Command, InvalidArgumentError } from 'commander';
import { median, progress, seconds } from '../bench/figures.ts';
import { inScope } from '../bench/scope.ts';
import { runContainment } from './containment.ts';
import { runDepartures } from './departures.ts';
import { faults, hangs } from './faults.ts';
import { createWithLargeUserData } from './large-user-data.ts';
import { runChaos } from './run.ts';

const targetSeconds = 10;
const largeUserDataMebibytes = 400;
const containmentTargets = { slowdown: 2, shownSeconds: 60, mebibytes: 512 };

const atLeast = (least) => (text) => {
  if (/^\d{1,9}$/.test(text) && Number(text) >= least) return Number(text);
  throw new InvalidArgumentError(`Expected a whole number, at least ${least}.`);
};

const command = new Command('npm run chaos --')
  .description("Kills, freezes and restarts real processes while a pool changes, and judges by the cloud's ledger.")
  .argument('[flags...]', 'controller flags, after a second --')
  .option('--seed <seed>', 'picks the faults and their timing (default: at random)', atLeast(0))
  .option('--machines <count>', 'the size of the pool', atLeast(2), 100)
  .option('--workers <count>', 'worker processes', atLeast(2), 3)
  .option('--faults <count>', 'faults in each of the four stages', atLeast(1), Object.keys(faults).length)
  .option('--hangs', 'also freeze Redis, the API server, etcd and the webhooks, and make Redis full or read-only')
  .option('--containment', 'instead, time a healthy cluster beside a bad one, and with a Redis that stops working')
  .option('--departures <count>', 'instead, let this many clusters come and go', atLeast(1))
  .option('--large-user-data', 'instead, create all machines at once with 1 MB of user data each')
  .option('--keep-logs', "keep the processes' logs, as after a failure")
  .parse();
const {
  seed = randomInt(1e6),
  machines,
  workers,
  faults: steps,
  hangs: withHangs,
  keepLogs,
  containment,
  departures,
  largeUserData,
} = command.opts();
const kinds = withHangs ? { ...faults, ...hangs } : faults;

async function runAndReport(scope) {
  progress(`seed ${seed}: ${machines} machines, ${workers} workers`);
  const options = { seed, machines, workers, steps, kinds, flags: command.args, report: progress };
  let result;
  const took = await seconds(async () => {
    result = await runChaos(keepLogs ? { ...scope, passing: () => false } : scope, options);
  });
  const { violations, struck, resumptions, vms, longestGap } = result;
  console.log(`Seed ${seed}: ${struck.length} faults and ${vms} VMs in ${Math.round(took)} s.`);
  if (resumptions.length > 0) console.log(describeResumptions(resumptions));
  console.log(`The longest gap in the cloud's ledger was ${longestGap.toFixed(1)} s.`);
  // Throwing keeps the logs.
  if (violations.length > 0) throw new Error(violations.join('\n'));
  console.log('No violation.');
}

async function reportContainment(scope) {
  const { usual, faults, peaks, leftovers } = await runContainment(scope, {
    machines,
    rounds: 3,
    neighbours: 60,
    flags: command.args,
    report: progress,
  });
  const { slowdown, shownSeconds, mebibytes } = containmentTargets;
  console.log(`Peak memory in MiB: ${JSON.stringify(peaks)}`);
  const violations = [
    ...faults
      .filter(({ healthy }) => healthy > slowdown * usual)
      .map(({ fault }) => `${fault}: the healthy cluster was slowed`),
    ...faults.filter(({ shown }) => shown > shownSeconds).map(({ fault }) => `${fault}: it showed late`),
    ...Object.keys(peaks)
      .filter((name) => peaks[name] > mebibytes)
      .map((name) => `${name} passed its memory limit`),
    ...leftovers.map((leftover) => `${leftover} is left`),
  ];
  if (violations.length > 0) throw new Error(violations.join('\n'));
  console.log('No violation.');
}

async function reportDepartures(scope) {
  const added = await runDepartures(scope, { clusters: departures, report: progress });
  if (added.length > 0) throw new Error(`These are left:\n${added.slice(0, 20).join('\n')}`);
  console.log('No violation.');
}

async function reportLargeUserData(scope) {
  const peak = await createWithLargeUserData(scope, machines);
  console.log(`The worker's peak was ${peak} MiB.`);
  if (peak >= largeUserDataMebibytes) throw new Error(`That is not under ${largeUserDataMebibytes}.`);
}

function describeResumptions(all) {
  const [middle, worst] = [median(all), Math.max(...all)];
  const verdict = `the target of ${targetSeconds} s is ${worst <= targetSeconds ? 'met' : 'missed'}`;
  return `Work resumed ${middle.toFixed(1)} s after a worker's death (median of ${all.length}), and ${worst.toFixed(1)} s at worst: ${verdict}.`;
}

const other =
  (containment && reportContainment) || (departures && reportDepartures) || (largeUserData && reportLargeUserData);
try {
  await inScope(other || runAndReport);
  process.exit(0);
} catch (error) {
  console.error(`${other ? 'The run' : `Seed ${seed}`} failed:\n${error.message}`);
  process.exit(1);
}
