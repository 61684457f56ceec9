import { readFileSync } from 'node:fs';
import { delimiter, dirname, resolve } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { parseYaml } from './yaml-file.ts';

export type { KubeConfig };

type Section = Record<string, unknown>;

/** The part of a kubeconfig that its current context uses. */
export interface Access {
  readonly cluster: Section;
  readonly user: Section;
  readonly namespace?: unknown;
}

/** Without a path, looks where kubectl would, and then for the pod's own credentials. */
export function loadKubeconfig(path: string | undefined = process.env.KUBECONFIG): KubeConfig {
  if (path && !path.includes(delimiter)) return toKubeConfig(readAccess(readFileSync(path), path), dirname(path));
  const config = new KubeConfig();
  config.loadFromDefault();
  if (config.getCurrentContext() === 'loaded-context')
    throw new Error('found no kubeconfig; name one or set KUBECONFIG');
  return config;
}

export function inClusterKubeconfig(): KubeConfig {
  if (!process.env.KUBERNETES_SERVICE_HOST) throw new Error('inClusterConfig only works inside a pod');
  const config = new KubeConfig();
  config.loadFromCluster();
  return config;
}

export function parseKubeconfig(bytes: Uint8Array, source: string): KubeConfig {
  return toKubeConfig(readAccess(bytes, source), '.');
}

export function readAccess(bytes: Uint8Array, source: string): Access {
  const [document] = parseYaml(bytes, source) as (Section | undefined)[];
  const named = (section: 'context' | 'cluster' | 'user', name: unknown): Section => {
    const items = document?.[`${section}s`];
    const found: unknown = Array.isArray(items) ? items.find((item) => item?.name === name)?.[section] : undefined;
    if (typeof found !== 'object' || found === null) throw new Error(`${source} lacks its current ${section}`);
    return found as Section;
  };
  const context = named('context', document?.['current-context']);
  const cluster = named('cluster', context.cluster);
  if (typeof cluster.server !== 'string' || !URL.canParse(cluster.server)) {
    throw new Error(`${source}: cluster.server is not a URL`);
  }
  return { cluster, user: context.user ? named('user', context.user) : {}, namespace: context.namespace };
}

/** Relative paths in `access` are taken from `directory`. */
export function toKubeConfig({ cluster, user, namespace }: Access, directory: string): KubeConfig {
  // The library ignores the standard `tokenFile` key, but re-reads a file named this way as its token rotates.
  const rotating = typeof user.tokenFile === 'string' && {
    'auth-provider': { name: 'tokenFile', config: { tokenFile: resolve(directory, user.tokenFile) } },
  };
  const config = new KubeConfig();
  config.loadFromString(
    JSON.stringify({
      'current-context': 'current',
      contexts: [{ name: 'current', context: { cluster: 'current', user: 'current', namespace } }],
      clusters: [{ name: 'current', cluster }],
      users: [{ name: 'current', user: { ...user, ...rotating } }],
    }),
  );
  config.makePathsAbsolute(directory);
  return config;
}
