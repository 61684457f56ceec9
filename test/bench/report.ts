/** The benchmark's results beside their targets. */
import Table from 'cli-table3';
import { clusters } from './idle-clusters.ts';

const isOurs = ([name]) => /^(worker|serve|relay)/.test(name);
const ours = (byProcess) =>
  Object.entries(byProcess)
    .filter(isOurs)
    .map(([, value]) => value);
const sum = (values) => values.reduce((a, b) => a + b, 0);
const rounded = (value) => (value === undefined ? '' : String(Number(value.toPrecision(3))));

/** A figure that must not exceed `most`, or must reach `least`. */
const row = (name, value, unit, target = {}) => ({ name, value, unit, ...target });

function scaling(size, { up, down }, limit, targets) {
  return [
    row(`${size} up`, up.seconds, 's', { most: targets.seconds }),
    row(`${size} up, against the limit of ${rounded(limit.up)} s`, up.seconds / limit.up, '×', { most: targets.up }),
    row(`${size} down`, down.seconds, 's', { most: targets.seconds }),
    row(`${size} down, against the limit of ${rounded(limit.down)} s`, down.seconds / limit.down, '×', {
      most: targets.down,
    }),
  ];
}

const rowsOf = {
  one: (result, limits) => scaling('1', result, limits[1], { seconds: 0.5 }),
  hundred: (result, limits) => scaling('100', result, limits[100], { up: 3.2 }),
  'same-requests': (result, limits) =>
    ['up', 'down'].map((way) =>
      row(`our requests for 1,000 ${way}, from a bare client`, result[way] / limits[1000][way], '×'),
    ),
  thousand: ({ up, down }, limits) => [
    ...scaling('1,000', { up, down }, limits[1000], { up: 2.3, down: 3.3 }),
    row('requests a machine, up', up.requests / 1000, '', { most: 9.5 }),
    row('requests a machine, down', down.requests / 1000, '', { most: 9 }),
    row('our CPU, 1,000 up', sum(ours(up.cpuSeconds)), 's'),
    row('our CPU, 1,000 down', sum(ours(down.cpuSeconds)), 's'),
    row("the worker's peak memory at 1,000", Math.max(up.peakMegabytes.worker1, down.peakMegabytes.worker1), 'MB', {
      most: 200,
    }),
  ],
  roll: ({ seconds, requests }, limits) => [
    row('requests a rolled machine', requests / 100, '', { most: 28 }),
    row('roll 100, surge 10', seconds, 's'),
    row('roll, against the limit for 100 up and down', seconds / (limits[100].up + limits[100].down), '×', {
      most: 8,
    }),
  ],
  'ten-thousand': ({ up, down }, _, { thousand }) => [
    row('10,000 up', up.seconds, 's'),
    row('10,000 down', down.seconds, 's'),
    thousand &&
      row(
        '10,000 up and down, against 1,000',
        (up.seconds + down.seconds) / (thousand.up.seconds + thousand.down.seconds),
        '×',
        { most: 12 },
      ),
    row('our largest process at 10,000', Math.max(...ours(up.peakMegabytes), ...ours(down.peakMegabytes)), 'MB', {
      most: 400,
    }),
  ],
  'idle-machines': ({ requestsPerMinute }) => [
    row('1,000 idle machines, requests a minute', requestsPerMinute, '', { most: 30 }),
  ],
  'idle-clusters': ({ requestsPerMinute, writes, peakMegabytes, longestPollGap, longestTargetGap }) => [
    row(`${clusters} idle clusters, requests a minute for each`, requestsPerMinute / clusters, '', { most: 3 }),
    row('their writes', writes, '', { most: 0 }),
    row('their memory, with Redis', sum(ours(peakMegabytes)) + peakMegabytes.redis, 'MB', { most: 1000 }),
    row('the longest time between polls', longestPollGap, 's', { most: 62 }),
    row("the longest between two lists of a target's Nodes", longestTargetGap, 's'),
  ],
  'small-cluster': ({ apart, together }) => [
    row('one small cluster: worker, relay, serve and Redis', sum(Object.values(apart)), 'MB', { most: 280 }),
    row('one small cluster: run and Redis', sum(Object.values(together)), 'MB', { most: 170 }),
  ],
  realistic: ({ idle, roll }) => [
    row('in use and idle, requests a minute', idle.requestsPerMinute, ''),
    row('in use and idle, our CPU', (1000 * sum(ours(idle.cpuSeconds))) / (60 * idle.minutes), 'millicores'),
    row(`in use, roll ${roll.machines}`, roll.seconds, 's'),
    row(`that roll, against the least of ${roll.leastSeconds} s`, roll.seconds / roll.leastSeconds, '×'),
  ],
  'long-creates': ({ seconds }) => [
    row('200 creates of two minutes, 1 worker with 10 slots', seconds, 's', { most: 180 }),
  ],
  'scale-out': ({ oneWorker, fourWorkers }) => [
    row('200 slow creates, 1 worker', oneWorker.seconds, 's'),
    row('200 slow creates, 4 workers', fourWorkers.seconds, 's'),
    row('speed-up from 1 to 4 workers', oneWorker.seconds / fourWorkers.seconds, '×', { least: 3.5 }),
  ],
  expiry: ({ seconds }) => [row("from a preservation's expiry to the VM's deletion", seconds, 's', { most: 3 })],
  'cold-start': ({ seconds }) => [row('function cold start, to first reply', seconds, 's', { most: 0.5 })],
};

export function summarise(results, limits) {
  return Object.entries(results)
    .flatMap(([name, result]) => rowsOf[name](result, limits, results))
    .filter(Boolean)
    .map((each) => ({
      ...each,
      met: (each.most ?? each.least) === undefined ? undefined : !(each.value > each.most || each.value < each.least),
    }));
}

export function formatTable(rows) {
  const table = new Table({
    head: ['Workload', 'Median', 'Target', ''],
    style: { head: [], border: [], compact: true },
  });
  for (const { name, value, unit, most, least, met } of rows) {
    const target = met === undefined ? '' : `${most === undefined ? `≥ ${least}` : `≤ ${most}`} ${unit}`;
    table.push([name, `${rounded(value)} ${unit}`, target, { true: 'met', false: 'MISSED' }[met] ?? '']);
  }
  return table.toString();
}
