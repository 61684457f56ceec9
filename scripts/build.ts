import { cp, rm, writeFile } from 'node:fs/promises';
import { type BuildOptions, build } from 'esbuild';

const common: BuildOptions = {
  bundle: true,
  // Commands and cloud SDKs are imported on demand, so that each process loads only what it runs.
  splitting: true,
  platform: 'node',
  target: 'node20',
  format: 'esm',
  mainFields: ['module', 'main'],
  minifyWhitespace: true,
  minifySyntax: true,
  // One character outside Latin-1 in a licence would double the memory that its whole file takes.
  legalComments: 'external',
  banner: { js: "import{createRequire as __require_}from'node:module';const require=__require_(import.meta.url);" },
  logLevel: 'warning',
};

/** A directory that is a whole deployment package. */
async function buildFunction(name: string): Promise<void> {
  const outdir = `dist/functions/${name}`;
  await build({ ...common, entryPoints: { index: `hosts/lambda-${name}.ts` }, outdir });
  await writeFile(`${outdir}/package.json`, '{ "type": "module" }\n');
}

await rm('dist', { recursive: true, force: true });
await Promise.all([
  build({ ...common, entryPoints: { millwright: 'cli/millwright.ts' }, outdir: 'dist' }),
  buildFunction('webhooks'),
  buildFunction('worker'),
]);
await cp('inspect/pages/assets', 'dist/assets', { recursive: true });
await cp('node_modules/@bull-board/ui/dist', 'dist/bull-board/dist', { recursive: true });
