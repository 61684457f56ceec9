/** Gives each shoot an API server of its own: a proxy to the seed's, which lists only the Nodes named after that shoot. */
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { Agent, createServer, request } from 'node:https';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { modify } from '../../../kube/client/modify.ts';
import { watch } from '../../../kube/client/watch.ts';
import { Nodes } from '../../../kube/kinds/resources.ts';
import { setLabel } from '../../../kube/rules/metadata.ts';

/** `shootOf` gives the shoot of a Node's name. The result starts one shoot's server, and gives its URL. */
export function shootServers(t, { kube, dir, shootAccess }, shootOf) {
  const [cert, key] = ['tls.crt', 'tls.key'].map((name) => readFileSync(join(dir, 'sandbox-state', name)));
  const agent = new Agent({ ca: cert, keepAlive: true });
  const ending = new AbortController();
  const label = (node) => modify(kube, Nodes, node, (draft) => setLabel(draft, 'shoot', shootOf(node.metadata.name)));
  const changed = (type, node) => type !== 'DELETED' && !node.metadata.labels?.shoot && label(node).catch(() => {});
  void watch(kube, Nodes, {}, { changed, failed() {} }, ending.signal);
  t.teardown(() => {
    ending.abort();
    agent.destroy();
  });

  return async (shoot) => {
    const server = createServer({ cert, key }, (incoming, reply) => {
      const url = new URL(incoming.url, shootAccess.cluster.server);
      if (url.pathname === '/api/v1/nodes') {
        url.searchParams.set('labelSelector', [`shoot=${shoot}`, ...url.searchParams.getAll('labelSelector')].join());
      }
      const { method, headers } = incoming;
      const onward = request(url, { method, headers, agent }, (answer) => {
        reply.writeHead(answer.statusCode, answer.headers).flushHeaders();
        pipeline(answer, reply, () => {});
      });
      incoming.pipe(onward.on('error', () => reply.destroy()));
    });
    await once(server.listen(0, '127.0.0.1').unref(), 'listening');
    t.teardown(() => server.closeAllConnections());
    return `https://127.0.0.1:${server.address().port}`;
  };
}
