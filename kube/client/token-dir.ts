import { realpathSync } from 'node:fs';
import { isAbsolute, join, resolve, sep } from 'node:path';

/** A tenant may only name a token file under its own folder of `--token-dir`, wherever links and `..` lead. */
export function isOwnTokenFile(path: string, tokenDir: string | undefined, namespace: string): boolean {
  if (tokenDir === undefined || !isAbsolute(path) || resolve(path) !== path) return false;
  try {
    return realpathSync(path).startsWith(realpathSync(join(tokenDir, namespace)) + sep);
  } catch {
    // A file that is missing gets the same answer as one that is forbidden, so that a tenant cannot probe for files.
    return false;
  }
}
