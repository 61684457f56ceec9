import Fastify, { type FastifyError, type FastifyInstance } from 'fastify';
import type { Log } from '../queue/ports.ts';
import { Refusal } from './refusal.ts';

/** An admission review holds two objects, each as large as etcd allows. */
export const bodyLimit = { bytes: 8 * 1024 * 1024, nesting: 200 } as const;

const idleCheckMs = 50;

const jsonTypes = ['application/json', 'application/cloudevents+json', 'application/cloudevents-batch+json'];

/** No request is logged, and no answer repeats its URL, since a path may hold a token. */
export function createApp(log: Log, https?: { cert: Buffer; key: Buffer }): FastifyInstance {
  const app = Fastify({
    bodyLimit: bodyLimit.bytes,
    requestTimeout: 30_000,
    routerOptions: { maxParamLength: 1024 },
    forceCloseConnections: 'idle',
    ...(https && { https }),
  });
  // A connection that is in use when the server closes would be kept alive for another minute, and the process with it.
  app.addHook('preClose', async () => {
    const timer = setInterval(() => app.server.closeIdleConnections(), idleCheckMs).unref();
    app.server.once('close', () => clearInterval(timer));
  });
  app.removeAllContentTypeParsers();
  app.addContentTypeParser(jsonTypes, { parseAs: 'string' }, async (_: unknown, text: string) => parseBody(text));
  app.setNotFoundHandler((_, reply) => reply.code(404).send({ error: 'no such route' }));
  app.setErrorHandler((error: FastifyError, request, reply) => {
    if (error.statusCode) return reply.code(error.statusCode).send({ error: error.message });
    log.error({ route: request.routeOptions.url, stack: error.stack }, 'a request failed');
    return reply.code(500).send({ error: 'the request failed; the log says why' });
  });
  return app;
}

function parseBody(text: string): unknown {
  if (text === '') return undefined;
  if (nestsTooDeeply(text)) throw new Refusal(400, `the body is nested more than ${bodyLimit.nesting} deep`);
  try {
    return JSON.parse(text);
  } catch {
    throw new Refusal(400, 'the body is not JSON');
  }
}

function nestsTooDeeply(json: string): boolean {
  let depth = 0;
  let inString = false;
  for (let index = 0; index < json.length && depth <= bodyLimit.nesting; index++) {
    const character = json[index];
    if (character === '\\') index++;
    else if (character === '"') inString = !inString;
    else if (inString) continue;
    else if (character === '{' || character === '[') depth++;
    else if (character === '}' || character === ']') depth--;
  }
  return depth > bodyLimit.nesting;
}
