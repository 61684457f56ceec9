/** The operator's routes. */
import cookies from '@fastify/cookie';
import forms from '@fastify/formbody';
import helmet from '@fastify/helmet';
import staticFiles from '@fastify/static';
import type { FastifyError, FastifyInstance } from 'fastify';
import pTimeout from 'p-timeout';
import type { Log } from '../../queue/ports.ts';
import type { Backend } from '../../queue/redis/backend.ts';
import { addBullBoard } from './bull-board.ts';
import { addFleet } from './fleet.ts';
import { addNamespaceMetrics, addPoolMetrics } from './metrics.ts';
import { wantsPage } from './mount.ts';
import type { PageSources } from './reading.ts';
import { type Credentials, Sessions } from './session.ts';
import { addSignIn, admit } from './sign-in.ts';
import { assets, refusal, sendPage } from './templates.ts';
import { addWhy } from './why.ts';

interface PageOptions extends PageSources, Credentials {
  readonly log: Log;
}

/** Bull Board needs inline styles. TLS is the business of whatever stands in front. */
const headers = {
  contentSecurityPolicy: {
    directives: {
      frameAncestors: "'none'",
      upgradeInsecureRequests: null,
      styleSrc: ["'self'", "'unsafe-inline'"],
      fontSrc: "'self'",
    },
  },
  referrerPolicy: { policy: 'same-origin' },
  strictTransportSecurity: false,
} as const;

const titles = new Map([
  [400, 'Bad request'],
  [403, 'Refused'],
  [404, 'Not found'],
]);

export async function createPages(app: FastifyInstance, options: PageOptions): Promise<FastifyInstance> {
  const sessions = new Sessions(options);
  await app.register(cookies).register(forms, { bodyLimit: 4096 }).register(helmet, headers);
  // A route for each file, so that any other path gets the page for what is not found.
  const files = { root: assets, wildcard: false, globIgnore: ['*.eta'] };
  await app.register(staticFiles, { ...files, prefix: '/assets/', maxAge: '5m', decorateReply: false });
  app.addHook('onRequest', async (_, reply) => void reply.header('cache-control', 'no-store'));

  await app.register(async (pages) => {
    pages.setErrorHandler((error: FastifyError, request, reply) => {
      if (!wantsPage(request)) throw error;
      const { statusCode = 500 } = error;
      if (!error.statusCode)
        options.log.error({ route: request.routeOptions.url, stack: error.stack }, 'a page failed');
      const text = error.statusCode ? error.message : 'The page failed; the log of "serve" says why.';
      const refreshMs = statusCode >= 500 ? 2000 : undefined;
      return sendPage(reply.code(statusCode), 'message', {
        title: titles.get(statusCode) ?? 'Not available',
        text,
        refreshMs,
      });
    });
    addSignIn(pages, sessions);
    pages.get('/*', () => Promise.reject(refusal(404, 'There is no such page.')));

    pages.register(async (stored) => {
      stored.addHook('preHandler', () => requireRedis(options.backend));
      addNamespaceMetrics(stored, options, sessions, options.token);
      stored.register(async (guarded) => {
        guarded.addHook('onRequest', (request, reply) => admit(request, reply, sessions));
        for (const add of [addFleet, addWhy, addPoolMetrics, addBullBoard]) add(guarded, options);
      });
    });
  });
  await app.ready();
  return app;
}

/** A connection that has gone silent still counts as ready, so Redis is asked. */
async function requireRedis({ redis }: Backend): Promise<void> {
  await pTimeout(redis.ping(), { milliseconds: 3000, message: 'no answer' }).catch(({ message }: Error) => {
    const cause = redis.status === 'ready' ? ` (${message})` : '';
    throw refusal(503, `Redis cannot be reached${cause}, so no work is done.`);
  });
}
