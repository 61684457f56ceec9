import { cp, rm } from 'node:fs/promises';
import { build } from 'esbuild';

await rm('dist', { recursive: true, force: true });
await build({
  entryPoints: { millwright: 'cli/millwright.ts' },
  outdir: 'dist',
  bundle: true,
  // Commands and cloud SDKs are imported on demand, so that each process loads only what it runs.
  splitting: true,
  platform: 'node',
  target: 'node20',
  format: 'esm',
  mainFields: ['module', 'main'],
  minifyWhitespace: true,
  minifySyntax: true,
  banner: { js: "import{createRequire as __require_}from'node:module';const require=__require_(import.meta.url);" },
  logLevel: 'warning',
});
await cp('webhooks/pages/assets', 'dist/assets', { recursive: true });
await cp('node_modules/@bull-board/ui/dist', 'dist/bull-board/dist', { recursive: true });
