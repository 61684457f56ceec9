import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve, sep } from 'node:path';
import type { ExecConfig } from './exec-plugin.ts';
import { type Access, KubeConfig, type Section } from './identity.ts';
import { parseYaml } from './yaml-file.ts';

export type { Access, KubeConfig };

interface Document {
  readonly content: Section | undefined;
  /** Where its relative paths start, if it came from a file. */
  readonly directory?: string;
}

const pathKeys = ['certificate-authority', 'client-certificate', 'client-key', 'tokenFile'];

/**
 * Without a path, looks where kubectl would, and then for the pod's own credentials. The library's own search is not
 * used: of several files it takes the last one's context where kubectl takes the first, and so another cluster.
 */
export function loadKubeconfig(path?: string, context?: string): KubeConfig {
  const { KUBECONFIG, KUBERNETES_SERVICE_HOST } = process.env;
  const named = path ? [path] : KUBECONFIG?.split(delimiter).filter(Boolean);
  const candidates = named?.length ? named : [join(homedir(), '.kube/config')];
  const files = candidates.filter(existsSync);
  if (files.length === 0) {
    if (KUBERNETES_SERVICE_HOST && !named?.length && !context) return inClusterKubeconfig();
    throw new Error(`found no kubeconfig at ${candidates.join(' or ')}; name one or set KUBECONFIG`);
  }
  const documents = files.map((file) => ({ ...parseDocument(readFileSync(file), file), directory: dirname(file) }));
  return toKubeConfig(currentAccess(documents, files.join(delimiter), context));
}

export function inClusterKubeconfig(): KubeConfig {
  if (!process.env.KUBERNETES_SERVICE_HOST) throw new Error('inClusterConfig only works inside a pod');
  const config = new KubeConfig();
  config.loadFromCluster();
  return config;
}

export function parseKubeconfig(bytes: Uint8Array, source: string): KubeConfig {
  return toKubeConfig(readAccess(bytes, source));
}

export function readAccess(bytes: Uint8Array, source: string): Access {
  return currentAccess([parseDocument(bytes, source)], source);
}

function parseDocument(bytes: Uint8Array, source: string): Document {
  return { content: parseYaml(bytes, source)[0] as Section | undefined };
}

/** The first document to give a value wins. */
function currentAccess(documents: readonly Document[], source: string, chosen?: string): Access {
  const named = (section: 'context' | 'cluster' | 'user', name: unknown): Section => {
    for (const { content, directory } of documents) {
      const items = content?.[`${section}s`];
      const found: unknown = Array.isArray(items) ? items.find((item) => item?.name === name)?.[section] : undefined;
      if (typeof found === 'object' && found !== null) return withAbsolutePaths(found as Section, directory);
    }
    if (section === 'context' && chosen) throw new Error(`${source}: there is no context ${JSON.stringify(chosen)}`);
    const reference = section === 'context' ? 'current-context' : `the current context's ${section}`;
    throw new Error(`${source}: ${reference} names no entry of ${section}s`);
  };
  const context = named(
    'context',
    chosen || documents.map(({ content }) => content?.['current-context']).find(Boolean),
  );
  const cluster = named('cluster', context.cluster);
  if (typeof cluster.server !== 'string' || !URL.canParse(cluster.server)) {
    throw new Error(`${source}: cluster.server is not a URL`);
  }
  return { cluster, user: context.user ? named('user', context.user) : {}, namespace: context.namespace };
}

function withAbsolutePaths(section: Section, directory: string | undefined): Section {
  if (!directory) return section;
  const paths = pathKeys.filter((key) => section[key]).map((key) => [key, resolve(directory, String(section[key]))]);
  const exec = section.exec as ExecConfig | undefined;
  // A bare command is looked for on the PATH.
  const plugin = exec?.command?.includes(sep) && { exec: { ...exec, command: resolve(directory, exec.command) } };
  return { ...section, ...Object.fromEntries(paths), ...plugin };
}

export function toKubeConfig(access: Access): KubeConfig {
  return new KubeConfig(access);
}
