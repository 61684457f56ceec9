import { fileURLToPath } from 'node:url';
import { Eta } from 'eta';
import type { FastifyReply } from 'fastify';
import { formatTime } from '../../kube/kinds/time.ts';
import { counted, figure, printableCopy, relative } from '../fleet/wording.ts';

/** The build copies this directory next to the bundle. */
export const assets = fileURLToPath(new URL('assets/', import.meta.url));

const eta = new Eta({ views: assets, cache: true });

export function sendPage(reply: FastifyReply, template: string, view: object): FastifyReply {
  const tools = { counted, figure, relative, formatTime, now: Date.now() };
  return reply.type('text/html; charset=utf-8').send(eta.render(template, { ...printableCopy(view), ...tools }));
}

/** An error whose status and message go to the caller. */
export function refusal(statusCode: number, message: string): Error {
  return Object.assign(new Error(message), { statusCode });
}

export function sendMessage(reply: FastifyReply, status: number, title: string, text: string): FastifyReply {
  const refreshMs = status === 503 ? 2000 : undefined;
  return sendPage(reply.code(status), 'message', { title, text, refreshMs, signedOut: status === 401 });
}
