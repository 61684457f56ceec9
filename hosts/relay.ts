/** `millwright relay`: holds the watches, and posts what they show to `serve`. */
import { type Link, openLink } from '../queue/redis/link.ts';
import { Membership } from '../queue/redis/membership.ts';
import { EventSender } from '../webhooks/relay/event-sender.ts';
import { Relay } from '../webhooks/relay/relay.ts';
import { openConnections } from './connections.ts';
import type { Host } from './host.ts';
import type { Role, Running } from './process.ts';

export const role: Role<Link> = { open: openLink, start: startRelay, listens: false };

export async function startRelay({ options, log, backend }: Host<Link>): Promise<Running> {
  const { sinkUrl, settings } = options;
  const token = options.sinkToken ?? options.token;
  if (!sinkUrl || !token) throw new Error('the relay needs --sink-url, and --sink-token or --token');
  const { control, defaultTarget, connect } = openConnections(options);
  const sender = new EventSender(sinkUrl, token, log);
  const membership = new Membership(backend.redis, 'relays');
  const relay = new Relay({
    ...{ control, connect, sender, membership, log },
    namespaces: settings.namespaces,
    watchesExtensions: settings.gardener !== undefined,
    defaultTarget: defaultTarget === 'none' ? undefined : defaultTarget,
  });
  await relay.start();
  log.info({ namespaces: settings.namespaces ?? 'all' }, 'relaying');
  return { stop: () => relay.stop() };
}
