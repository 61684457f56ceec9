/** An HTTP server that answers as a test tells it to, with a client and kubeconfigs for it. */
import { once } from 'node:events';
import { createServer } from 'node:http';
import { stringify } from 'yaml';
import { connect } from '../../kube/client/client.ts';
import { parseKubeconfig } from '../../kube/client/kubeconfig.ts';

export const kubeconfig = ({ server = 'https://127.0.0.1:1', cluster = {}, user = { token: 'hunter2' } } = {}) =>
  stringify({
    'current-context': 'c',
    contexts: [{ name: 'c', context: { cluster: 'k', user: 'u' } }],
    clusters: [{ name: 'k', cluster: { server, 'insecure-skip-tls-verify': true, ...cluster } }],
    users: [{ name: 'u', user }],
  });

/** `answer` gives `[status, body, headers]`, or nothing to leave the request hanging. */
export async function fakeServer(t, answer, options) {
  const requests = [];
  const server = createServer((request, response) => {
    const [status, body, headers] = answer(request, requests.push(request), response) ?? [];
    if (status) response.writeHead(status, headers).end(typeof body === 'string' ? body : JSON.stringify(body));
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  t.teardown(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;
  return { url, requests, kube: connect(parseKubeconfig(Buffer.from(kubeconfig({ server: url })), 'test'), options) };
}

export const node = (name, resourceVersion = '1') => ({ metadata: { name, resourceVersion } });
export const page = (items, more) => ({ items, metadata: { resourceVersion: '7', ...more } });

export const line = (type, object) => `${JSON.stringify({ type, object })}\n`;

/** Writes for as long as the client reads, and gives a function that says how much that was. */
export function flood(response, chunk) {
  let bytes = 0;
  const write = () => {
    do bytes += chunk.length;
    while (response.write(chunk));
  };
  response.on('drain', write);
  write();
  return () => bytes;
}
