/** A tenant writes its own kubeconfig, so that must not reach the worker's files, programs or identity. */
import { impersonationKeys } from './identity.ts';
import { type KubeConfig, readAccess, toKubeConfig } from './kubeconfig.ts';
import { isOwnTokenFile } from './token-dir.ts';

const largestBytes = 256 * 1024;

const refused = {
  cluster: ['certificate-authority'],
  user: ['exec', 'auth-provider', 'client-certificate', 'client-key', 'token-file'],
};

// Only these are passed on, so that a key which the library learns later cannot open a new way in.
const allowed = {
  cluster: ['server', 'certificate-authority-data', 'insecure-skip-tls-verify', 'tls-server-name', 'proxy-url'],
  user: [
    'token',
    'tokenFile',
    'client-certificate-data',
    'client-key-data',
    'username',
    'password',
    ...impersonationKeys,
  ],
};

export function parseTenantKubeconfig(bytes: Uint8Array, namespace: string, tokenDir: string | undefined): KubeConfig {
  if (bytes.length > largestBytes) throw new Error(`the kubeconfig is larger than ${largestBytes / 1024} KiB`);
  const access = readAccess(bytes, 'the kubeconfig');
  const vetted = (section: 'cluster' | 'user'): Record<string, unknown> => {
    const offender = refused[section].find((key) => access[section][key]);
    if (offender) throw new Error(`the kubeconfig may name no command or file, but has ${section}.${offender}`);
    return Object.fromEntries(allowed[section].map((key) => [key, access[section][key] || undefined]));
  };
  const cluster = vetted('cluster');
  const user = vetted('user');
  if (access.user.token === '' && Object.values(user).every((value) => value === undefined)) {
    throw new Error('its token is empty, as it is until Gardener has issued one');
  }
  if (user.tokenFile !== undefined && !isOwnTokenFile(String(user.tokenFile), tokenDir, namespace)) {
    throw new Error(`the kubeconfig's user.tokenFile must be a file under --token-dir/${namespace}`);
  }
  return toKubeConfig({ cluster, user });
}
