/** A class's Secret, as the body of a Keystone login. No `OS_*` variable or `clouds.yaml` is ever read. */
import { createSecureContext } from 'node:tls';
import type { SecretData } from '../driver.ts';
import { DriverError } from '../errors.ts';
import { requireSecretValue, secretValue } from '../shared/secret-keys.ts';
import { parseServiceUrl } from './addresses.ts';

export interface Credentials {
  /** Ends in `/v3`. */
  readonly keystone: string;
  readonly auth: object;
  readonly tls: {
    readonly ca: string | undefined;
    readonly cert: string | undefined;
    readonly key: string | undefined;
    readonly rejectUnauthorized: boolean;
  };
}

const invalid = (problem: string): DriverError => new DriverError('InvalidArgument', `the class's Secret ${problem}`);

/** By the key `PREFIXName`, or else `PREFIXID`. */
function reference(secret: SecretData, prefix: string): { name: string } | { id: string } {
  const name = secretValue(secret, `${prefix}Name`);
  return name ? { name } : { id: requireSecretValue(secret, `${prefix}Name`, `${prefix}ID`) };
}

function userOf(secret: SecretData): object {
  const domain = reference(secret, secretValue(secret, 'userDomainName', 'userDomainID') ? 'userDomain' : 'domain');
  return { name: requireSecretValue(secret, 'username'), domain };
}

function readAuth(secret: SecretData): object {
  const password = secretValue(secret, 'password');
  const applicationSecret = secretValue(secret, 'applicationCredentialSecret');
  if (!password === !applicationSecret) throw invalid('needs exactly one of password and applicationCredentialSecret');
  if (password) {
    const project = reference(secret, 'tenant');
    return {
      identity: { methods: ['password'], password: { user: { ...userOf(secret), password } } },
      scope: { project: 'id' in project ? project : { ...project, domain: reference(secret, 'domain') } },
    };
  }
  // An application credential has its project built in, and Keystone refuses a scope beside it.
  const id = secretValue(secret, 'applicationCredentialID');
  const credential = id
    ? { id }
    : {
        name: requireSecretValue(secret, 'applicationCredentialID', 'applicationCredentialName'),
        user: userOf(secret),
      };
  return {
    identity: {
      methods: ['application_credential'],
      application_credential: { ...credential, secret: applicationSecret },
    },
  };
}

export function readCredentials(secret: SecretData): Credentials {
  const url = parseServiceUrl("authURL in the class's Secret", requireSecretValue(secret, 'authURL'));
  const insecure = secretValue(secret, 'insecure') ?? 'false';
  if (insecure !== 'true' && insecure !== 'false') throw invalid('has a value for insecure that is not true or false');
  const cert = secretValue(secret, 'clientCert');
  const key = cert && requireSecretValue(secret, 'clientKey');
  return {
    keystone: `${url.replace(/\/v[23](\.\d+)?$/, '')}/v3`,
    auth: readAuth(secret),
    tls: { ca: secretValue(secret, 'caCert'), cert, key, rejectUnauthorized: insecure === 'false' },
  };
}

/** Apart from reading, since it is too slow for every call. */
export function checkCertificates({ ca, cert, key }: Credentials['tls']): void {
  if (ca && !ca.includes('-----BEGIN ')) throw invalid('has a caCert that is not PEM');
  try {
    if (cert) createSecureContext({ cert, key });
  } catch {
    throw invalid('has a clientCert and clientKey that are not a pair in PEM');
  }
}
