/** A cluster is a control namespace and its target. This finds the served ones, and their targets. */

import pMap from 'p-map';
import type { Query } from '../../kube/client/api.ts';
import type { Secret } from '../../kube/kinds/core.ts';
import type { KubeObject } from '../../kube/kinds/meta.ts';
import { type Resource, Secrets } from '../../kube/kinds/resources.ts';
import { targetSecret } from '../../kube/kinds/wire-keys.ts';
import { namespaceOfTarget, secretTargetId } from '../../kube/rules/key.ts';
import { type ConsentNeeds, ConsentReader } from './consent-reader.ts';
import { RecentReads } from './recent-reads.ts';
import type { Services, Target } from './services.ts';

export interface Unusable {
  readonly kind: 'unusable';
  readonly reason: 'TargetMissing' | 'TargetRefused';
  readonly message: string;
  readonly secret?: Secret;
}

export type Targeting = { readonly kind: 'target'; readonly target: Target } | { readonly kind: 'none' } | Unusable;

export interface ListedTarget {
  readonly id: string;
  readonly secretVersion?: string;
}

const versionOf = ({ metadata }: Secret): string => `${metadata.uid}/${metadata.resourceVersion}`;

type Needs = ConsentNeeds & Pick<Services, 'connections'>;

export class Clusters {
  readonly reads: RecentReads;
  readonly consent: ConsentReader;
  readonly #services: Needs;

  constructor(services: Needs) {
    this.#services = services;
    this.consent = new ConsentReader(services);
    this.reads = new RecentReads(services.connections.control, services.clock);
  }

  serves(namespace: string): boolean {
    return this.#services.settings.namespaces?.includes(namespace) ?? true;
  }

  /** A namespace that cannot be listed is left out if `onError` does not throw. */
  async listServed<T extends KubeObject>(
    resource: Resource<T>,
    query?: Query,
    onError = (_namespace: string, error: unknown): Promise<void> => Promise.reject(error),
  ): Promise<T[]> {
    const { settings, connections } = this.#services;
    const list = (namespace?: string): Promise<T[]> => connections.control.list(resource, { ...query, namespace });
    if (!settings.namespaces) return list();
    const listOne = (namespace: string): Promise<T[]> =>
      list(namespace).catch((error) => onError(namespace, error).then(() => []));
    return (await pMap(settings.namespaces, listOne, { concurrency: 8 })).flat();
  }

  async targetOf(namespace: string): Promise<Targeting> {
    const secret = await this.reads.foundOrNot(Secrets, { namespace, name: targetSecret.name });
    if (secret) return this.#targetIn(secret);
    const { defaultTarget } = this.#services.connections;
    if (defaultTarget === 'none') return { kind: 'none' };
    if (defaultTarget) return { kind: 'target', target: defaultTarget };
    const message = `Namespace ${namespace} has no target cluster. Create the Secret ${targetSecret.name} there, with the key ${targetSecret.key}.`;
    return { kind: 'unusable', reason: 'TargetMissing', message };
  }

  #targetIn(secret: Secret): Targeting {
    const { namespace, name } = secret.metadata;
    try {
      const kubeconfig = secret.data?.[targetSecret.key];
      if (!kubeconfig) throw new Error(`it has no key ${targetSecret.key}`);
      const target = this.#services.connections.connect(
        Buffer.from(kubeconfig, 'base64'),
        namespace,
        versionOf(secret),
      );
      return { kind: 'target', target };
    } catch (error) {
      const message = `Secret ${namespace}/${name} is refused: ${(error as Error).message}. Machines are left as they are until it is mended.`;
      return { kind: 'unusable', reason: 'TargetRefused', message, secret };
    }
  }

  /** A caller that has just learnt the version of the target's Secret spares reading it again. */
  async targetById(id: string, secretVersion?: string): Promise<Target | undefined> {
    const { defaultTarget, connected } = this.#services.connections;
    if (defaultTarget !== 'none' && defaultTarget?.id === id) return defaultTarget;
    const namespace = namespaceOfTarget(id);
    const known = namespace && secretVersion && connected?.(namespace, secretVersion);
    if (known) return known;
    const targeting = namespace && this.serves(namespace) ? await this.targetOf(namespace) : undefined;
    return targeting?.kind === 'target' && targeting.target.id === id ? targeting.target : undefined;
  }

  /** In one request where the roles allow. A namespace that has no target, or may not be read, is left out. */
  async listTargets(namespaces: readonly string[]): Promise<Map<string, ListedTarget>> {
    const { control, defaultTarget } = this.#services.connections;
    const fallback = defaultTarget === 'none' ? undefined : defaultTarget?.id;
    const query = { fieldSelector: `metadata.name=${targetSecret.name}`, metadataOnly: true };
    const list = (namespace?: string): Promise<Secret[] | undefined> =>
      control.list(Secrets, { ...query, namespace }).catch(() => undefined);
    const all = namespaces.length > 1 ? await list() : undefined;
    const byNamespace = all && new Map(all.map((secret) => [secret.metadata.namespace, [secret]]));
    const find = async (namespace: string): Promise<[string, ListedTarget][]> => {
      const found = byNamespace ? (byNamespace.get(namespace) ?? []) : await list(namespace);
      if (found?.[0]) return [[namespace, { id: secretTargetId(namespace), secretVersion: versionOf(found[0]) }]];
      return found && fallback ? [[namespace, { id: fallback }]] : [];
    };
    return new Map((await pMap(namespaces, find, { concurrency: 8 })).flat());
  }

  /** A namespace whose Secret cannot be read may well have none, and so the target of the flags. */
  async mayShare(namespace: string, { id, server }: Target): Promise<boolean> {
    if (namespaceOfTarget(id) === namespace) return true;
    const { defaultTarget } = this.#services.connections;
    const targeting = await this.targetOf(namespace).catch(() => undefined);
    if (!targeting) return defaultTarget !== 'none' && defaultTarget?.server === server;
    return targeting.kind === 'target' && targeting.target.server === server;
  }
}
