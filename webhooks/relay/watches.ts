/** The relay's two kinds of watch. Each asks for a poll after a list, since it cannot know what it missed before. */
import type { KubeClient } from '../../kube/client/client.ts';
import { watch } from '../../kube/client/watch.ts';
import type { Node } from '../../kube/kinds/core.ts';
import { machineResources, Nodes } from '../../kube/kinds/resources.ts';
import { nodeEssence } from '../../kube/rules/digest.ts';
import type { Log } from '../../queue/ports.ts';
import type { Courier } from './event-sender.ts';

export interface WatchedTarget {
  readonly id: string;
  readonly api: KubeClient;
}

export interface Outlet {
  readonly courier: Pick<Courier, 'send' | 'requestPoll'>;
  readonly log: Log;
}

export function watchObjects(
  control: KubeClient,
  namespace: string | undefined,
  outlet: Outlet,
  signal: AbortSignal,
): void {
  const { courier, log } = outlet;
  for (const resource of machineResources) {
    void watch(
      control,
      resource,
      { namespace },
      {
        synced: () => courier.requestPoll(),
        changed: (type, object) => courier.send(type, object),
        failed: ({ message }) =>
          log.warn({ kind: resource.kind, namespace, cause: message }, 'a watch failed; retrying'),
      },
      signal,
    );
  }
}

export function watchNodes({ id, api }: WatchedTarget, { courier, log }: Outlet, signal: AbortSignal): void {
  const essences = new Map<string, string>();
  const isNews = (node: Node): boolean => {
    const known = essences.get(node.metadata.name);
    const essence = nodeEssence(node);
    essences.set(node.metadata.name, essence);
    return essence !== known;
  };
  void watch(
    api,
    Nodes,
    {},
    {
      listed: isNews,
      synced: () => courier.requestPoll(),
      changed(type, node) {
        if (type === 'DELETED') essences.delete(node.metadata.name);
        if (type === 'DELETED' || isNews(node)) courier.send(type, node, id);
      },
      failed: ({ message }) => log.warn({ kind: 'Node', target: id, cause: message }, 'a watch failed; retrying'),
    },
    signal,
  );
}
