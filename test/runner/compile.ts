/** Compiles all test files at once. Under a loader, each would spend a second on compiling the same sources again. */
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { build, type Plugin } from 'esbuild';

const repository = fileURLToPath(new URL('../..', import.meta.url));

/** Code that looks for files beside itself must go on looking beside its source. */
const sourceLocations: Plugin = {
  name: 'source-locations',
  setup: ({ onLoad }) =>
    onLoad({ filter: /\.ts$/ }, async ({ path }) => {
      const meta = { url: pathToFileURL(path).href, filename: path, dirname: dirname(path) };
      const contents = (await readFile(path, 'utf8')).replace(/import\.meta\.(url|filename|dirname)/g, (_, field) =>
        JSON.stringify(meta[field as keyof typeof meta]),
      );
      return { contents, loader: 'ts' };
    }),
};

/** Takes paths within the repository, and gives the function that says where each one's compiled form is. */
export async function compile(files: readonly string[]): Promise<(file: string) => string> {
  // Only from within the repository can the compiled files find `node_modules`.
  mkdirSync(join(repository, '.tap'), { recursive: true });
  const outdir = mkdtempSync(join(repository, '.tap/compiled-'));
  process.once('exit', () => rmSync(outdir, { recursive: true }));
  await build({
    entryPoints: [...files],
    absWorkingDir: repository,
    outbase: '.',
    outdir,
    bundle: true,
    splitting: true,
    packages: 'external',
    platform: 'node',
    target: 'node20',
    format: 'esm',
    sourcemap: true,
    sourcesContent: false,
    plugins: [sourceLocations],
    logLevel: 'error',
  });
  return (file) => join(outdir, file.replace(/\.ts$/, '.js'));
}
