import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { lock } from 'proper-lockfile';
import which from 'which';

/** The conda-forge package that holds each program. */
export const sandboxPackages = {
  etcd: 'etcd',
  'kube-apiserver': 'kubernetes-server=1.34.3',
  kubectl: 'kubernetes-client=1.34.3',
  'redis-server': 'redis-server',
} as const;

/** They come in the same package as the API server. */
export const controllerPackages = {
  'kube-controller-manager': sandboxPackages['kube-apiserver'],
  'kube-scheduler': sandboxPackages['kube-apiserver'],
} as const;

export type Programs = Record<keyof typeof sandboxPackages, string>;

export interface Search {
  readonly signal?: AbortSignal | undefined;
  readonly report?: (message: string) => void;
}

/** Gives each program's path: from KUBEBUILDER_ASSETS or PATH, else from a cache that is filled from conda-forge. */
export async function findPrograms<Name extends string>(
  packages: Readonly<Record<Name, string>>,
  search: Search = {},
): Promise<Record<Name, string>> {
  const path = [process.env.KUBEBUILDER_ASSETS, process.env.PATH].filter(Boolean).join(delimiter);
  const wanted = Object.entries<string>(packages).map(([name, spec]) => {
    const given = which.sync(name, { path, nothrow: true });
    return { name, spec, given, cached: join(prefixOf(spec), 'bin', name) };
  });

  const missing = wanted.filter(({ given, spec }) => !given && !isInstalled(spec));
  if (missing.length > 0) {
    const installer = ['micromamba', 'mamba', 'conda'].map((name) => which.sync(name, { nothrow: true })).find(Boolean);
    if (!installer) throw new Error(adviceFor(missing.map(({ name }) => name)));
    for (const { spec } of missing) await install(installer, spec, search);
  }
  return Object.fromEntries(wanted.map(({ name, given, cached }) => [name, given ?? cached])) as Record<Name, string>;
}

const cacheDir = (): string => join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'millwright');
const prefixOf = (spec: string): string => join(cacheDir(), spec.replace(/[^\w.]+/g, '-'));
/** Written last, so that an interrupted install is never taken for a whole one. */
const markerOf = (spec: string): string => join(prefixOf(spec), '.complete');
const isInstalled = (spec: string): boolean => existsSync(markerOf(spec));

function adviceFor(names: readonly string[]): string {
  return [
    `Cannot find ${names.join(', ')}. Do one of these, and run the command again:`,
    '  - Install micromamba (https://mamba.readthedocs.io), mamba or conda. What is missing is then fetched for you.',
    '  - Put the programs on PATH, or in the directory that KUBEBUILDER_ASSETS names. `setup-envtest use 1.34 -p path`',
    '    gives etcd, kube-apiserver and kubectl; `apt install redis-server` or `brew install redis` gives Redis.',
    "    Kubernetes' own server archive has the two that --full adds.",
  ].join('\n');
}

async function install(installer: string, spec: string, search: Search): Promise<void> {
  const release = await lockCache(search);
  try {
    if (isInstalled(spec)) return;
    const prefix = prefixOf(spec);
    search.report?.(`Fetching ${spec} from conda-forge into ${cacheDir()} (first run only)`);
    await rm(prefix, { recursive: true, force: true });
    const args = ['create', '--yes', '--prefix', prefix, '--override-channels', '--channel', 'conda-forge', spec];
    // On a terminal the installer draws its own progress bars.
    const output = search.report && process.stderr.isTTY ? process.stderr : 'ignore';
    const child = spawn(installer, args, {
      stdio: ['ignore', output, process.stderr],
      signal: search.signal,
      killSignal: 'SIGKILL',
    });
    const [code] = await once(child, 'exit');
    if (code !== 0) throw new Error(`${installer} could not install ${spec}. Install it yourself and put it on PATH.`);
    await writeFile(markerOf(spec), '');
  } finally {
    await release();
  }
}

async function lockCache({ signal, report }: Search): Promise<() => Promise<void>> {
  await mkdir(cacheDir(), { recursive: true });
  for (let attempt = 0; ; attempt++) {
    try {
      return await lock(cacheDir(), { lockfilePath: join(cacheDir(), '.lock'), stale: 30_000 });
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ELOCKED') throw error;
    }
    if (attempt === 0) report?.('Waiting for another sandbox to finish its download');
    await sleep(500, undefined, { signal });
  }
}
