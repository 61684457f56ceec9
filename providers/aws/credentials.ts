/** Reads a class's Secret. There is no fallback: a shared worker's own identity would act in the wrong account. */
import { readFile, stat } from 'node:fs/promises';
import { isOwnTokenFile } from '../../kube/client/token-dir.ts';
import type { SecretData } from '../driver.ts';
import { DriverError } from '../errors.ts';

export interface StaticKeys {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
}

export interface WebIdentity {
  readonly tokenFile: string;
  readonly roleArn: string;
}

export function readCredentials(secret: SecretData): StaticKeys | WebIdentity {
  const firstOf = (...spellings: string[]): string => {
    const value = spellings.map((key) => secret[key]?.toString().trim()).find(Boolean);
    if (value) return value;
    throw new DriverError('InvalidArgument', `the class's Secret needs a value for ${spellings.join(' or ')}`);
  };
  if (secret.workloadIdentityTokenFile) {
    return { tokenFile: firstOf('workloadIdentityTokenFile'), roleArn: firstOf('roleARN') };
  }
  return {
    accessKeyId: firstOf('providerAccessKeyId', 'accessKeyID', 'accessKeyId'),
    secretAccessKey: firstOf('providerSecretAccessKey', 'secretAccessKey'),
  };
}

/** What STS accepts. */
const longestTokenBytes = 20_000;

export async function readWebToken(file: string, namespace: string, tokenDir: string | undefined): Promise<string> {
  const stats = isOwnTokenFile(file, tokenDir, namespace) ? await stat(file) : undefined;
  if (stats?.isFile() && stats.size <= longestTokenBytes) return (await readFile(file, 'utf8')).trim();
  const message = `workloadIdentityTokenFile must name a token file under --token-dir/${namespace}`;
  throw new DriverError('PermissionDenied', message);
}
