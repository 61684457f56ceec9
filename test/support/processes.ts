import { execFile } from 'node:child_process';
import { mkdtempSync, readFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Children } from '../../sandbox/children.ts';

export const repository = fileURLToPath(new URL('../..', import.meta.url));
/** Made by `npm run build`, which `npm test` runs first. */
export const bundle = join(repository, 'dist/millwright.js');

/**
 * A temporary directory and a group of processes that log into it, both gone when the test ends.
 * After a failure the directory stays, for its logs.
 */
export function workspace(t) {
  // A file that is run by itself would get only 30 seconds, which a busy machine can spend on booting.
  for (let test = t; test; test = test.parent) test.setTimeout(600_000);
  const dir = mkdtempSync(join(tmpdir(), 'millwright-'));
  const children = new Children(dir);
  t.teardown(async () => {
    await children.stop();
    if (t.passing()) await rm(dir, { recursive: true, force: true, maxRetries: 5 });
    else console.error(`Logs are kept in ${dir}`);
  });
  return { dir, children };
}

/** Runs a program to its end and gives `{code, stdout, stderr}`. A failing exit is a result, not an error. */
export function run(program, args, { env, input, cwd, timeout = 120_000 } = {}) {
  return new Promise((resolve, reject) => {
    const options = { env: { ...process.env, ...env }, cwd, timeout, killSignal: 'SIGKILL', maxBuffer: 2 ** 28 };
    const child = execFile(program, args, options, (error, stdout, stderr) => {
      if (error && typeof error.code !== 'number') reject(error);
      else resolve({ code: error?.code ?? 0, stdout, stderr });
    });
    child.stdin.on('error', () => {}).end(input);
  });
}

export function millwright(args, options) {
  return run(process.execPath, [bundle, ...args], options);
}

/** The whole lines of a file that are JSON objects. */
export function jsonLines(file) {
  const lines = readFileSync(file, 'utf8').split('\n').slice(0, -1);
  return lines.filter((line) => line.startsWith('{')).map((line) => JSON.parse(line));
}

export function isAlive(pid) {
  try {
    process.kill(pid, 0);
    return true;
  } catch {
    return false;
  }
}
