import { once } from 'node:events';
import { mkdir, readdir, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { lock } from 'proper-lockfile';
import { boot, type SandboxOptions } from './boot.ts';
import { Children } from './children.ts';
import { findPrograms, sandboxPackages } from './programs.ts';
import { followExample, nextSteps } from './progress.ts';
import { prepareShell } from './shell.ts';

const ownLog = /^(etcd|apiserver|controller-manager|scheduler|redis|cloud|serve|relay|worker-\d+)\.log$/;

/** Runs a sandbox until the signal fires. */
export async function runSandbox(options: SandboxOptions, signal: AbortSignal): Promise<void> {
  const { dir } = options;
  const report = (message: string): void => console.log(message);
  const infoFile = join(dir, 'sandbox.json');
  const shellFile = join(dir, 'env.sh');
  const withdraw = (): Promise<unknown> => Promise.all([infoFile, shellFile].map((file) => rm(file, { force: true })));
  const release = await claim(dir);
  const children = new Children(dir, signal);
  try {
    await withdraw();
    const stateDir = await forgetLastRun(dir);
    const programs = await findPrograms(sandboxPackages, { signal, report });
    const info = await boot(options, { stateDir, programs, children, signal, report });

    const commands = Object.fromEntries(children.all.map(({ name, command }) => [name, command]));
    await publish(join(dir, 'commands.json'), commands);
    await writeFile(shellFile, await prepareShell(info, join(stateDir, 'bin')), { mode: 0o600 });
    await publish(infoFile, info);
    for (const { name, ended, logFile } of children.all) {
      void ended.then((how) => signal.aborted || report(`${name} has ended (${how}), and stays down. See ${logFile}`));
    }

    if (!options.empty && options.workers > 0) await followExample(info.kubeconfig, report, signal);
    report(nextSteps(info, options));
    if (!signal.aborted) await once(signal, 'abort');
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    await children.stop();
    await withdraw();
    await release();
  }
}

async function claim(dir: string): Promise<() => Promise<void>> {
  await mkdir(dir, { recursive: true });
  try {
    // The lock only spares a running sandbox its files, so losing it, as when a laptop sleeps, is no reason to stop.
    const release = await lock(dir, { lockfilePath: join(dir, 'sandbox.lock'), onCompromised: () => {} });
    return () => release().catch(() => {});
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ELOCKED') throw error;
    throw new Error(`A sandbox is running in ${dir}, or was killed a few seconds ago. Stop it, or give another --dir.`);
  }
}

/** The directory may hold files of the user's own, so only ours are removed. */
async function forgetLastRun(dir: string): Promise<string> {
  const stateDir = join(dir, 'sandbox-state');
  await rm(stateDir, { recursive: true, force: true });
  await mkdir(stateDir, { mode: 0o700 });
  for (const name of await readdir(dir)) if (ownLog.test(name)) await rm(join(dir, name));
  return stateDir;
}

/** Scripts wait for the file to appear, so it must appear whole. */
async function publish(path: string, content: object): Promise<void> {
  await writeFile(`${path}.new`, `${JSON.stringify(content, null, 2)}\n`, { mode: 0o600 });
  await rename(`${path}.new`, path);
}
