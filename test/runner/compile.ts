/** Compiles all test files at once. Under a loader, each would spend a second on compiling the same sources again. */
import { readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { build, type Plugin } from 'esbuild';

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

/** Gives the function that says where a file's compiled form is. `outdir` must lie within reach of `node_modules`. */
export async function compile(files: readonly string[], outdir: string): Promise<(file: string) => string> {
  await build({
    entryPoints: [...files],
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
