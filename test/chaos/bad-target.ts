/** Stands before a real API server, and passes requests on until it is told to misbehave. */
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, request as forward } from 'node:https';
import { parse, stringify } from 'yaml';
import { loopback } from '../../sandbox/loopback.ts';
import { flood, line, node, page } from '../support/fake-api.ts';

const filler = 'x'.repeat(1024 * 1024);
let pages = 0;

/** Each says whether it has dealt with the request. */
export const misbehaviours = {
  slow(_, response) {
    const timer = setInterval(() => response.write(' '), 1000);
    return response.on('close', () => clearInterval(timer));
  },
  endless({ url }, response) {
    if (url.includes('watch=true')) return response.end(line('ERROR', { kind: 'Status', code: 410 }));
    if (!/[?&]limit=/.test(url)) return false;
    const items = Array.from({ length: 500 }, (_, index) => node(`made-up-${pages}-${index}`));
    return response.end(JSON.stringify(page(items, { continue: `${++pages}` })));
  },
  huge: (_, response) => flood(response, filler),
  forbidden: (_, response) =>
    response.writeHead(403).end(JSON.stringify({ kind: 'Status', reason: 'Forbidden', message: 'forbidden' })),
};

/** Gives the controller's `kubeconfig` for it, and `behave`, which takes a misbehaviour or nothing. */
export async function startBadTarget(t, plane) {
  const config = parse(readFileSync(plane.kubeconfigs.millwright, 'utf8'));
  const { cluster } = config.clusters[0];
  const real = cluster.server;
  const { cert, keyFile } = plane.tls;
  let misbehave;
  const server = createServer({ cert, key: readFileSync(keyFile) }, (request, response) => {
    if (misbehave?.(request, response)) return;
    const { method, headers, url } = request;
    const onward = forward(real + url, { method, headers, ca: cert }, (answer) => {
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      answer.on('error', () => response.destroy()).pipe(response);
    });
    response.on('close', () => response.writableFinished || onward.destroy());
    request.pipe(onward).on('error', () => response.destroy());
  });
  await once(server.listen(0, loopback), 'listening');
  t.teardown(() => server.close().closeAllConnections());
  cluster.server = `https://${loopback}:${server.address().port}`;
  return {
    kubeconfig: stringify(config),
    behave(misbehaviour?) {
      misbehave = misbehaviour;
      server.closeAllConnections();
    },
  };
}
