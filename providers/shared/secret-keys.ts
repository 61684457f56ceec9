/** Reads a class's Secret. There is no fallback: a shared worker's own identity would act in the wrong account. */
import { createHash } from 'node:crypto';
import type { SecretData } from '../driver.ts';
import { DriverError } from '../errors.ts';

/** The first of the spellings that has a value, trimmed. */
export function secretValue(secret: SecretData, ...spellings: string[]): string | undefined {
  return spellings.map((key) => secret[key]?.toString().trim()).find(Boolean);
}

export function requireSecretValue(secret: SecretData, ...spellings: string[]): string {
  const value = secretValue(secret, ...spellings);
  if (value) return value;
  throw new DriverError('InvalidArgument', `the class's Secret needs a value for ${spellings.join(' or ')}`);
}

/** Stands for credentials in the key of a cache or a rate limit, without revealing them. */
export function fingerprintOf(credentials: unknown): string {
  return createHash('sha256').update(JSON.stringify(credentials)).digest('hex').slice(0, 32);
}
