import { readFile, stat } from 'node:fs/promises';
import { isOwnTokenFile } from '../../kube/client/token-dir.ts';
import type { ClassRequest } from '../driver.ts';
import { DriverError } from '../errors.ts';
import { secretValue } from './secret-keys.ts';

/** More than any issuer sends. */
const longestTokenBytes = 20_000;

/**
 * The token that a cloud exchanges for credentials. Gardener keeps it fresh in the Secret itself, and `file` is only
 * where it mounts that key into upstream's pod. Any other file must lie in the namespace's own folder.
 */
export async function readIdentityToken(
  { secret, machineClass }: Omit<ClassRequest, 'signal'>,
  file: string,
  tokenDir: string | undefined,
): Promise<string> {
  const token = secretValue(secret, 'token');
  if (token) return token;
  const { namespace } = machineClass.metadata;
  const stats = isOwnTokenFile(file, tokenDir, namespace) ? await stat(file) : undefined;
  if (stats?.isFile() && stats.size <= longestTokenBytes) return (await readFile(file, 'utf8')).trim();
  const message = `workload identity needs the key token in the class's Secret, or a token file under --token-dir/${namespace}`;
  throw new DriverError('PermissionDenied', message);
}
