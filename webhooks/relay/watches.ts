/** The relay's two kinds of watch. Each asks for a poll after a list, since it cannot know what it missed before. */
import type { KubeClient } from '../../kube/client/client.ts';
import { watch } from '../../kube/client/watch.ts';
import type { Node } from '../../kube/kinds/core.ts';
import { machineResources, Nodes } from '../../kube/kinds/resources.ts';
import { nodeFingerprint } from '../../kube/rules/digest.ts';
import type { Log } from '../../queue/ports.ts';
import type { EventSender } from './event-sender.ts';

export interface WatchedTarget {
  readonly id: string;
  readonly api: KubeClient;
}

export interface Outlet {
  readonly sender: Pick<EventSender, 'send' | 'requestPoll'>;
  readonly log: Log;
}

export function watchObjects(
  control: KubeClient,
  namespace: string | undefined,
  outlet: Outlet,
  signal: AbortSignal,
): void {
  const { sender, log } = outlet;
  for (const resource of machineResources) {
    void watch(
      control,
      resource,
      { namespace },
      {
        synced: () => sender.requestPoll(),
        changed: (type, object) => sender.send(type, object),
        failed: ({ message }) =>
          log.warn({ kind: resource.kind, namespace, cause: message }, 'a watch failed; retrying'),
      },
      signal,
    );
  }
}

export function watchNodes({ id, api }: WatchedTarget, { sender, log }: Outlet, signal: AbortSignal): void {
  const fingerprints = new Map<string, string>();
  const isNews = (node: Node): boolean => {
    const known = fingerprints.get(node.metadata.name);
    const fingerprint = nodeFingerprint(node);
    fingerprints.set(node.metadata.name, fingerprint);
    return fingerprint !== known;
  };
  void watch(
    api,
    Nodes,
    {},
    {
      listed: isNews,
      synced: () => sender.requestPoll(),
      changed(type, node) {
        if (type === 'DELETED') fingerprints.delete(node.metadata.name);
        if (type === 'DELETED' || isNews(node)) sender.send(type, node, id);
      },
      failed: ({ message }) => log.warn({ kind: 'Node', target: id, cause: message }, 'a watch failed; retrying'),
    },
    signal,
  );
}
