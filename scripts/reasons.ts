import { readFile, writeFile } from 'node:fs/promises';
import { reasonFiles } from './reason-files.ts';

for (const [path, update] of Object.entries(reasonFiles)) await writeFile(path, update(await readFile(path, 'utf8')));
