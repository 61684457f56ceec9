/** `npm test` and the other tiers: each file runs in a process of its own, and only what needs attention is printed. */
import { execFile } from 'node:child_process';
import { readdirSync, writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join, relative } from 'node:path';
import { Argument, Command } from 'commander';
import pMap from 'p-map';
import { compile } from './compile.ts';
import { type Tier, tierOf, tiers } from './tiers.ts';
import { excerptOf, type Verdict, verdictOn } from './verdict.ts';

const command = new Command('npm test --')
  .addArgument(new Argument('<tier>').choices(tiers))
  .argument('[paths...]', 'run these files and folders instead, whatever their tier')
  .option('--jobs <count>', 'how many files run at once', Number, Math.min(availableParallelism() + 1, 8))
  .parse();
const [tier, paths] = command.processedArgs as [Tier, string[]];

const longestFileMs = 15 * 60_000;
const noteworthySeconds = 20;
// The tests start many API servers, and a lazier garbage collector saves them time.
const defaults = { GOGC: '400', TAP_TIMEOUT: '600' };
// Programs colour their output under either of these, and a test must read the same text everywhere.
const env = { ...defaults, ...process.env, CI: undefined, FORCE_COLOR: undefined };
const secondsSince = (time: number): number => Math.round((performance.now() - time) / 1000);

function findFiles(): string[] {
  const all = readdirSync('test', { recursive: true, encoding: 'utf8' })
    .filter((file) => file.endsWith('.test.ts'))
    .map((file) => `test/${file}`)
    .sort();
  if (paths.length === 0) return all.filter((file) => tierOf(file) === tier);
  const under = (path: string): string[] => {
    const found = all.filter((file) => `${file}/`.startsWith(`${relative('.', path)}/`));
    return found.length > 0 ? found : command.error(`There is no test file at ${path}.`);
  };
  return [...new Set(paths.flatMap(under))];
}

function run(file: string, compiled: string): Promise<Verdict> {
  const startedAt = performance.now();
  const options = { env, timeout: longestFileMs, maxBuffer: 2 ** 28 };
  return new Promise((resolve) => {
    const child = execFile(process.execPath, ['--enable-source-maps', compiled], options, (_error, stdout, stderr) => {
      const verdict = verdictOn(stdout, child.exitCode);
      if (verdict.failed > 0) {
        const log = join('.tap', `${file.replaceAll('/', '-')}.log`);
        writeFileSync(log, stdout + stderr);
        console.log(`FAILED ${file} (all of it: ${log})\n${excerptOf(stdout)}\n${stderr.slice(-3000)}`);
      } else if (secondsSince(startedAt) >= noteworthySeconds) console.log(`ok ${file} (${secondsSince(startedAt)} s)`);
      resolve(verdict);
    });
    child.stdin?.end();
  });
}

const files = findFiles();
if (files.length === 0) command.error(`The tier ${tier} has no test file.`);
const compiledOf = await compile(files);
const verdicts = await pMap(files, (file) => run(file, compiledOf(file)), { concurrency: command.opts().jobs });
const total = (field: keyof Verdict): number => verdicts.reduce((sum, verdict) => sum + verdict[field], 0);
const counts = `${total('passed')} passed, ${total('failed')} failed, ${total('skipped')} skipped`;
console.log(`${files.length} files in ${secondsSince(0)} s on Node ${process.versions.node}: ${counts}`);
process.exitCode = total('failed') === 0 ? 0 : 1;
