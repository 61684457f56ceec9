/** Reads a class's Secret. There is no fallback: a shared worker's own identity would act in the wrong account. */
import { readFile, realpath, stat } from 'node:fs/promises';
import { isAbsolute, join, sep } from 'node:path';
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

/** A Secret names the file, so its author must not reach any but the namespace's own, nor learn which others exist. */
export async function readWebToken(file: string, namespace: string, tokenDir: string | undefined): Promise<string> {
  if (!tokenDir) throw new DriverError('PermissionDenied', 'workloadIdentityTokenFile needs the flag --token-dir');
  const home = join(tokenDir, namespace);
  const refusal = new DriverError('PermissionDenied', `workloadIdentityTokenFile must be a token file under ${home}`);
  try {
    const [realHome, realFile] = await Promise.all([realpath(home), realpath(file)]);
    const stats = await stat(realFile);
    if (isAbsolute(file) && realFile.startsWith(realHome + sep) && stats.isFile() && stats.size <= longestTokenBytes) {
      return (await readFile(realFile, 'utf8')).trim();
    }
  } catch {
    throw refusal;
  }
  throw refusal;
}
