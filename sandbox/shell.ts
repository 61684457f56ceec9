/** What a second terminal needs to join the sandbox. */
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { SandboxInfo } from './boot.ts';

export function forShell(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}

/** Puts `kubectl` and `millwright` in `binDir`, and gives a script that sets the sandbox's variables and that PATH. */
export async function prepareShell({ env, kubectl }: SandboxInfo, binDir: string): Promise<string> {
  const commands = {
    kubectl: [kubectl],
    millwright: [process.execPath, ...process.execArgv, ...process.argv.slice(1, 2)],
  };
  await mkdir(binDir);
  for (const [name, words] of Object.entries(commands)) {
    await writeFile(join(binDir, name), `#!/bin/sh\nexec ${words.map(forShell).join(' ')} "$@"\n`, { mode: 0o700 });
  }
  const exports = Object.entries(env).map(([name, value]) => `export ${name}=${forShell(value)}\n`);
  return `${exports.join('')}export PATH=${forShell(binDir)}:"$PATH"\n`;
}
