import type { SecretData } from '../driver.ts';
import { requireSecretValue } from '../shared/secret-keys.ts';

export interface StaticKeys {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
}

export interface WebIdentity {
  readonly tokenFile: string;
  readonly roleArn: string;
}

export function readCredentials(secret: SecretData): StaticKeys | WebIdentity {
  const firstOf = (...spellings: string[]): string => requireSecretValue(secret, ...spellings);
  if (secret.workloadIdentityTokenFile) {
    return { tokenFile: firstOf('workloadIdentityTokenFile'), roleArn: firstOf('roleARN') };
  }
  return {
    accessKeyId: firstOf('providerAccessKeyId', 'accessKeyID', 'accessKeyId'),
    secretAccessKey: firstOf('providerSecretAccessKey', 'secretAccessKey'),
  };
}
