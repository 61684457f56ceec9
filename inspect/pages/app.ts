/** The operator's routes, and who may use them. */
import cookies from '@fastify/cookie';
import forms from '@fastify/formbody';
import helmet from '@fastify/helmet';
import staticFiles from '@fastify/static';
import type { FastifyError, FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { Registry } from 'prom-client';
import { scrape } from '../metrics/scrape.ts';
import { addBullBoard } from './bull-board.ts';
import { addFleet, type FleetSources } from './fleet.ts';
import { type Credentials, isFromOwnPage, Sessions } from './session.ts';
import { assets, refusal, sendMessage } from './templates.ts';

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

/** A scraper never leaves, so it makes do with older counts than a person, and at scale with the poll's. */
const pacesOfScraper = 5;

export async function createPages(app: FastifyInstance, options: FleetSources & Credentials): Promise<FastifyInstance> {
  const { backend, snapshots } = options;
  const sessions = new Sessions(options);
  await app.register(cookies).register(forms, { bodyLimit: 4096 }).register(helmet, headers);
  const allowedPath = (path: string): boolean => /\.(css|js|svg)$/.test(path);
  app.register(staticFiles, { root: assets, prefix: '/assets/', allowedPath, maxAge: '5m', decorateReply: false });
  app.addHook('onRequest', async (_, reply) => void reply.header('cache-control', 'no-store'));

  app.post<{ Body?: { token?: unknown } }>('/sign-in', (request, reply) =>
    sessions.open(request.body?.token, request, reply) ? reply.redirect('/', 303) : askForToken(request, reply, true),
  );

  await app.register(async (guarded) => {
    guarded.addHook('onRequest', (request, reply) => admit(request, reply, sessions));
    guarded.addHook('preHandler', async () => {
      if (backend.redis.status !== 'ready') throw refusal(503, 'Redis cannot be reached.');
    });
    guarded.setErrorHandler((error: FastifyError, request, reply) => {
      if (!error.statusCode || !wantsPage(request)) throw error;
      const title = error.statusCode === 404 ? 'Not found' : 'Not available';
      return sendMessage(reply, error.statusCode, title, error.message);
    });
    guarded.get('/metrics', async (_, reply) => {
      const text = await scrape(backend, await snapshots.read(pacesOfScraper), Date.now());
      return reply.type(Registry.PROMETHEUS_CONTENT_TYPE).send(text);
    });
    addFleet(guarded, options);
    addBullBoard(guarded, backend.jobs);
  });
  await app.ready();
  return app;
}

async function admit(request: FastifyRequest, reply: FastifyReply, sessions: Sessions): Promise<unknown> {
  const isRead = request.method === 'GET' || request.method === 'HEAD';
  const { token: inLink, ...query } = request.query as Record<string, string>;
  if (isRead && inLink !== undefined) {
    if (!sessions.open(inLink, request, reply)) return askForToken(request, reply, true);
    // The redirect takes the token out of the address bar and the history.
    const rest = String(new URLSearchParams(query));
    return reply.redirect(`${request.url.split('?')[0]}${rest && `?${rest}`}`, 303);
  }
  if (sessions.hasBearer(request)) return undefined;
  if (!sessions.isOpen(request)) return askForToken(request, reply, false);
  if (!isRead && !isFromOwnPage(request)) throw refusal(403, 'Another site may not make changes here.');
  return undefined;
}

function wantsPage(request: FastifyRequest): boolean {
  return request.headers.accept?.includes('text/html') ?? false;
}

function askForToken(request: FastifyRequest, reply: FastifyReply, wasWrong: boolean): FastifyReply {
  reply.header('www-authenticate', 'Bearer');
  if (!wantsPage(request)) throw refusal(401, 'this route needs a valid token');
  const text = wasWrong ? 'That is not the token.' : 'Enter the token that this server was started with (--token).';
  return sendMessage(reply, 401, 'Sign in', text);
}
