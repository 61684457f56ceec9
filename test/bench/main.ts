import { writeFileSync } from 'node:fs';
import { cpus, loadavg, totalmem } from 'node:os';
import { Argument, Command } from 'commander';
import { drawChart } from './chart.ts';
import { progress } from './figures.ts';
import { measureLimits } from './limit.ts';
import { formatTable, summarise } from './report.ts';
import { workloads } from './workloads.ts';

// The test harness turns this on. A real etcd waits for its disk, and so must the one that is measured.
process.env.ETCD_UNSAFE_NO_FSYNC = 'false';

const command = new Command('npm run bench --')
  .addArgument(new Argument('[workloads...]', '(default: all)').choices(Object.keys(workloads)))
  .option('--runs <n>', 'runs to take the median of, where a run is short', Number, 3)
  .option('--json <file>', 'where to write every figure', 'bench.json')
  .option('--chart <file>', 'draw the ratios to the limit as an SVG file')
  .parse();
const { runs, json, chart } = command.opts();
const chosen = command.args.length > 0 ? command.args : Object.keys(workloads);

const machine = {
  cpu: cpus()[0].model,
  cores: cpus().length,
  gigabytes: Math.round(totalmem() / 2 ** 30),
  node: process.version,
  load: loadavg()[0],
};
const sizes = [...new Set(chosen.flatMap((name) => workloads[name].limits))];
const limits = sizes.length > 0 ? await measureLimits(sizes, runs) : {};
const results = {};
for (const name of chosen) {
  progress(`running ${name}`);
  results[name] = await workloads[name].run(runs);
  writeFileSync(json, JSON.stringify({ machine, summary: summarise(results, limits), limits, results }, null, 2));
}
if (chart) writeFileSync(chart, drawChart(results, limits));
console.log(formatTable(summarise(results, limits)));
console.log(`Requests by kind, and each process's CPU and memory, are in ${json}.`);
process.exit(0);
