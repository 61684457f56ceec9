import { hash, timingSafeEqual } from 'node:crypto';
import type { FastifyInstance, FastifyReply, FastifyRequest, RouteHandlerMethod } from 'fastify';
import type { WebhookDependencies } from './dependencies.ts';
import { Refusal } from './refusal.ts';

type Guard = (request: FastifyRequest, reply: FastifyReply) => Promise<void>;

export function isToken(given: string | undefined, expected: string | undefined): boolean {
  if (!given || !expected) return false;
  return timingSafeEqual(hash('sha256', given, 'buffer'), hash('sha256', expected, 'buffer'));
}

export function bearerOf(request: FastifyRequest): string | undefined {
  return /^Bearer (.+)$/i.exec(request.headers.authorization ?? '')?.[1];
}

/** An `onRequest` hook, so that a stranger's body is never read. */
export function requireBearer(...accepted: (string | undefined)[]): Guard {
  return guard((request) => accepted.some((token) => isToken(bearerOf(request), token)));
}

/** Adds `POST path`, and `POST path/SINK-TOKEN` for senders that cannot set a header. */
export function addSink(
  app: FastifyInstance,
  dependencies: WebhookDependencies,
  path: string,
  handler: RouteHandlerMethod,
): void {
  const inPath = guard(({ params }) => isToken((params as { token: string }).token, dependencies.sinkToken));
  app.post(path, { onRequest: requireBearer(dependencies.token, dependencies.sinkToken) }, handler);
  app.post(`${path}/:token`, { onRequest: inPath }, handler);
}

function guard(admits: (request: FastifyRequest) => boolean): Guard {
  return async (request, reply) => {
    if (admits(request)) return;
    reply.header('www-authenticate', 'Bearer');
    throw new Refusal(401, 'this route needs a valid token');
  };
}
