/** A cluster is a control namespace and its target. This finds the target, and whether the namespace is ours to touch. */
import type { Query } from '../../kube/client/api.ts';
import type { Secret } from '../../kube/kinds/core.ts';
import type { KubeObject } from '../../kube/kinds/meta.ts';
import { Leases, type Resource, Secrets } from '../../kube/kinds/resources.ts';
import { parseTime } from '../../kube/kinds/time.ts';
import { targetSecret, upstreamLeaseNames } from '../../kube/kinds/wire-keys.ts';
import { namespaceOfTarget } from '../../kube/rules/key.ts';
import { RecentReads } from './recent-reads.ts';
import type { Services, Target } from './services.ts';

export type Targeting =
  | { readonly kind: 'target'; readonly target: Target; readonly own: boolean }
  | { readonly kind: 'none' }
  | {
      readonly kind: 'unusable';
      readonly reason: 'TargetMissing' | 'TargetRefused';
      readonly message: string;
      readonly secret?: Secret;
    };

export interface UpstreamClaim {
  readonly lease: string;
  readonly until: number;
}

type Needs = Pick<Services, 'settings' | 'clock' | 'connections'>;

export class Clusters {
  readonly reads: RecentReads;
  readonly #services: Needs;

  constructor(services: Needs) {
    this.#services = services;
    this.reads = new RecentReads(services.connections.control, services.clock);
  }

  serves(namespace: string): boolean {
    return this.#services.settings.namespaces?.includes(namespace) ?? true;
  }

  async *scanServed<T extends KubeObject>(resource: Resource<T>, query?: Query): AsyncIterable<T> {
    const { settings, connections } = this.#services;
    for (const namespace of settings.namespaces ?? [undefined]) {
      yield* connections.control.scan(resource, { ...query, namespace });
    }
  }

  async listServed<T extends KubeObject>(resource: Resource<T>, query?: Query): Promise<T[]> {
    const objects: T[] = [];
    for await (const object of this.scanServed(resource, query)) objects.push(object);
    return objects;
  }

  async targetOf(namespace: string): Promise<Targeting> {
    const secret = await this.reads.foundOrNot(Secrets, { namespace, name: targetSecret.name });
    if (secret) return this.targetIn(secret);
    const { defaultTarget } = this.#services.connections;
    if (defaultTarget === 'none') return { kind: 'none' };
    if (defaultTarget) return { kind: 'target', target: defaultTarget, own: false };
    const message = `Namespace ${namespace} has no target cluster. Create the Secret ${targetSecret.name} there, with the key ${targetSecret.key}.`;
    return { kind: 'unusable', reason: 'TargetMissing', message };
  }

  targetIn(secret: Secret): Targeting {
    const { namespace, name } = secret.metadata;
    try {
      const kubeconfig = secret.data?.[targetSecret.key];
      if (!kubeconfig) throw new Error(`it has no key ${targetSecret.key}`);
      const target = this.#services.connections.connect(Buffer.from(kubeconfig, 'base64'), namespace);
      return { kind: 'target', target, own: true };
    } catch (error) {
      const message = `Secret ${namespace}/${name} is refused: ${(error as Error).message}. Machines are left as they are until it is mended.`;
      return { kind: 'unusable', reason: 'TargetRefused', message, secret };
    }
  }

  async targetById(id: string): Promise<Target | undefined> {
    const { defaultTarget } = this.#services.connections;
    if (defaultTarget !== 'none' && defaultTarget?.id === id) return defaultTarget;
    const namespace = namespaceOfTarget(id);
    const targeting = namespace && this.serves(namespace) ? await this.targetOf(namespace) : undefined;
    return targeting?.kind === 'target' && targeting.own ? targeting.target : undefined;
  }

  /** Throws if a Lease cannot be read, since upstream might be holding it. */
  async upstreamClaim(namespace: string): Promise<UpstreamClaim | undefined> {
    const { settings, clock } = this.#services;
    const claims = await Promise.all(
      upstreamLeaseNames.map(async (name) => {
        const lease = await this.reads.foundOrNot(Leases, { namespace, name });
        const renewedAt = parseTime(lease?.spec?.renewTime ?? lease?.spec?.acquireTime);
        return { lease: name, until: renewedAt === undefined ? 0 : renewedAt + settings.takeOverDelay };
      }),
    );
    const latest = claims.reduce((a, b) => (b.until > a.until ? b : a));
    return latest.until > clock.now() ? latest : undefined;
  }
}
