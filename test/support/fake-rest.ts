/** What the fakes of REST clouds share: routes, a log of requests, faults on demand, and work that takes time. */
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { text } from 'node:stream/consumers';

/** Returned or thrown by a route. A route that returns anything else answers 200 with it. */
export class Reply {
  constructor(status, body, headers = {}) {
    Object.assign(this, { status, body, headers });
  }
}

/** Nothing runs by itself: `catchUp` does what has become due, so a test's clock may jump. */
export function agenda(clock) {
  const tasks = [];
  return {
    after: (ms, run) => tasks.push({ at: clock.now() + ms, run }),
    catchUp() {
      tasks.sort((a, b) => a.at - b.at);
      while (tasks.length > 0 && tasks[0].at <= clock.now()) tasks.shift().run();
    },
  };
}

/** `routes` is `{name: ['METHOD', /path/i, (request, ...groups) => answer]}`. */
export async function serveRoutes(routes, { before, tls }) {
  const faults = [];
  const requests = [];

  function answer(request) {
    const [name, [, pattern, handle] = []] =
      Object.entries(routes).find(([, [method, path]]) => method === request.method && path.test(request.path)) ?? [];
    if (!name) return new Reply(501, `the fake has no route for ${request.method} ${request.path}`);
    requests.push(Object.assign(request, { name }));
    const index = faults.findIndex((fault) => fault.name === name);
    const [fault] = index < 0 ? [] : faults.splice(index, 1);
    if (fault && !fault.afterEffect) return fault.reply;
    try {
      before(request);
      const result = handle(request, ...pattern.exec(request.path).slice(1).map(decodeURIComponent));
      return fault ? fault.reply : result instanceof Reply ? result : new Reply(200, result);
    } catch (thrown) {
      if (thrown instanceof Reply) return thrown;
      throw thrown;
    }
  }

  async function listener(incoming, response) {
    const sent = await text(incoming).catch(() => undefined);
    if (sent === undefined) return;
    const { method, headers } = incoming;
    const url = new URL(incoming.url, 'http://fake');
    const isForm = headers['content-type']?.includes('form');
    const body = isForm ? Object.fromEntries(new URLSearchParams(sent)) : sent && JSON.parse(sent);
    const reply = answer({ method, path: url.pathname, query: Object.fromEntries(url.searchParams), headers, body });
    if (reply === 'hang-up') return incoming.socket.destroy();
    const isText = typeof reply.body === 'string';
    response.writeHead(reply.status, { 'content-type': isText ? 'text/html' : 'application/json', ...reply.headers });
    response.end(isText ? reply.body : JSON.stringify(reply.body));
  }

  const server = tls ? createTlsServer(tls, listener) : createServer(listener);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `${tls ? 'https' : 'http'}://127.0.0.1:${server.address().port}`,
    /** `{name, method, path, query, headers, body}` for each, where `name` is the route's. */
    requests,
    sent: (name) => requests.filter((request) => request.name === name),
    /** `reply` is a `Reply` or `'hang-up'`. With `afterEffect`, the request is carried out first. */
    failNext: (name, reply, { afterEffect = false } = {}) => faults.push({ name, reply, afterEffect }),
    close() {
      server.closeAllConnections();
      server.close();
    },
  };
}
