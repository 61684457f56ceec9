import { fileURLToPath } from 'node:url';
import { Eta } from 'eta';
import type { FastifyReply } from 'fastify';
import { formatTime } from '../../kube/kinds/time.ts';
import { counted, figure, printableCopy, relative } from '../fleet/wording.ts';
import { linkTo } from './paging.ts';

/** The build copies this directory next to the bundle. */
export const assets = fileURLToPath(new URL('assets/', import.meta.url));

const eta = new Eta({ views: assets, cache: true });

export function render(template: string, view: object): string {
  return eta.render(template, {
    ...printableCopy(view),
    counted,
    figure,
    relative,
    formatTime,
    linkTo,
    now: Date.now(),
  });
}

export function sendPage(reply: FastifyReply, template: string, view: object): FastifyReply {
  return reply.type('text/html; charset=utf-8').send(render(template, view));
}

/** An error whose status and message go to the caller. */
export function refusal(statusCode: number, message: string): Error {
  return Object.assign(new Error(message), { statusCode });
}
