/** The relay's watches. After a list each asks for a fresh look, since it cannot know what it missed before. */
import type { KubeClient } from '../../kube/client/client.ts';
import { isUnserved } from '../../kube/client/errors.ts';
import { overLimit } from '../../kube/client/limits.ts';
import { Throttle } from '../../kube/client/throttle.ts';
import { type ChangeType, watch } from '../../kube/client/watch.ts';
import type { Node } from '../../kube/kinds/core.ts';
import { Extensions } from '../../kube/kinds/gardener.ts';
import {
  Deployments,
  Leases,
  MachineDisruptionBudgets,
  machineResources,
  Namespaces,
  Nodes,
  type Resource,
} from '../../kube/kinds/resources.ts';
import { Finalizer, upstreamDeploymentName, upstreamLeaseNames } from '../../kube/kinds/wire-keys.ts';
import { nodeFingerprint, shortHash } from '../../kube/rules/digest.ts';
import type { Log } from '../../queue/ports.ts';
import type { EventSender } from './event-sender.ts';

export interface WatchedTarget {
  readonly id: string;
  readonly api: KubeClient;
}

export interface Outlet {
  readonly sender: Pick<EventSender, 'send' | 'requestPoll' | 'requestResync'>;
  readonly log: Log;
}

export interface ControlCluster extends Outlet {
  readonly control: KubeClient;
  readonly watchesExtensions: boolean;
}

interface Watched {
  readonly resource: Resource;
  readonly name?: string | undefined;
  readonly ignored?: ChangeType;
  /** Its CRD need not be installed. */
  readonly isOptional?: boolean;
}

/** Ten times what Kubernetes supports. */
const mostNodes = 50_000;
/** Of one target's Nodes. Beyond this, a look at all of them now and then takes the place of single events. */
const changeLimit = { qps: 100, burst: 20_000 };
const floodResyncMs = 10_000;

/** The machine objects, and what consent is read from. Watching by name needs a right to that name only. */
function watchedIn(namespace: string | undefined, watchesExtensions: boolean): Watched[] {
  return [
    ...machineResources.map((resource) => ({ resource })),
    { resource: MachineDisruptionBudgets, isOptional: true },
    { resource: Namespaces, name: namespace },
    { resource: Deployments, name: upstreamDeploymentName },
    // Upstream renews them every two seconds, and every pass reads them anyway.
    ...upstreamLeaseNames.map((name) => ({ resource: Leases, name, ignored: 'MODIFIED' as const })),
    ...(watchesExtensions ? [{ resource: Extensions }] : []),
  ];
}

export function watchObjects(cluster: ControlCluster, namespace: string | undefined, signal: AbortSignal): void {
  const { control, sender, log, watchesExtensions } = cluster;
  for (const { resource, name, ignored, isOptional } of watchedIn(namespace, watchesExtensions)) {
    void watch(
      control,
      resource,
      { namespace, fieldSelector: name && `metadata.name=${name}` },
      {
        synced: () => sender.requestPoll(),
        changed(type, object) {
          if (type !== ignored) sender.send(type, object);
        },
        failed(error) {
          const level = isOptional && isUnserved(error) ? 'debug' : 'warn';
          log[level]({ kind: resource.kind, namespace, cause: error.message }, 'a watch failed; retrying');
        },
      },
      signal,
    );
  }
}

export function watchNodes({ id, api }: WatchedTarget, { sender, log }: Outlet, signal: AbortSignal): void {
  /** By a hash of the name, whose length the target chooses. */
  const fingerprints = new Map<string, string>();
  const throttle = new Throttle(changeLimit);
  let floodResync: NodeJS.Timeout | undefined;

  function hasChanged(node: Node): boolean {
    const name = shortHash(node.metadata.name);
    const [known, fingerprint] = [fingerprints.get(name), nodeFingerprint(node)];
    if (fingerprints.set(name, fingerprint).size <= mostNodes) return fingerprint !== known;
    throw overLimit(api.transport.server, `more than ${mostNodes} Nodes`);
  }

  function changed(type: ChangeType, node: Node): void {
    if (type === 'DELETED') fingerprints.delete(shortHash(node.metadata.name));
    else if (!hasChanged(node)) return;
    if (throttle.reserve(performance.now()) === 0) sender.send(type, forRouting(node), id);
    else resyncSoon();
  }

  function resyncSoon(): void {
    if (floodResync) return;
    floodResync = setTimeout(() => {
      floodResync = undefined;
      sender.requestResync(id);
    }, floodResyncMs).unref();
  }

  void watch(
    api,
    Nodes,
    {},
    {
      listing: () => fingerprints.clear(),
      listed: hasChanged,
      synced: () => sender.requestResync(id),
      changed,
      failed({ message }) {
        log.warn({ kind: 'Node', target: id, cause: message }, 'a watch failed; retrying');
        // A worker then meets the same trouble, and shows it on the cluster.
        sender.requestResync(id);
      },
    },
    signal,
  );
}

/** Nothing is kept of which a target could choose the size. */
function forRouting({ apiVersion, kind, metadata }: Node): Node {
  const { name, uid, resourceVersion, creationTimestamp, deletionTimestamp } = metadata;
  const finalizers = metadata.finalizers?.includes(Finalizer.node) ? [Finalizer.node] : [];
  return {
    apiVersion,
    kind,
    metadata: {
      name,
      uid,
      resourceVersion,
      creationTimestamp,
      finalizers,
      ...(deletionTimestamp && { deletionTimestamp }),
    },
  };
}
