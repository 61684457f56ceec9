/** The operator's routes, and who may use them. */
import { readFile } from 'node:fs/promises';
import cookies from '@fastify/cookie';
import type { FastifyError, FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { Registry } from 'prom-client';
import type { Log } from '../../queue/ports.ts';
import { createApp } from '../../webhooks/app.ts';
import { Refusal } from '../../webhooks/refusal.ts';
import { bearerOf, isToken } from '../../webhooks/tokens.ts';
import { scrape } from '../metrics/scrape.ts';
import { addBullBoard } from './bull-board.ts';
import { addFleet, type FleetSources } from './fleet.ts';
import { isFromOwnPage, Sessions } from './session.ts';
import { assets, sendMessage } from './templates.ts';

export interface PageOptions extends FleetSources {
  readonly token: string;
  readonly log: Log;
}

const headers = {
  'content-security-policy': [
    "default-src 'self'",
    // For Bull Board.
    "style-src 'self' 'unsafe-inline'",
    "img-src 'self' data:",
    "base-uri 'self'",
    "form-action 'self'",
    "frame-ancestors 'none'",
  ].join('; '),
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
  'cache-control': 'no-store',
};

const publicFiles = { 'pages.css': 'text/css', 'refresh.js': 'text/javascript', 'logo.svg': 'image/svg+xml' };

/** A scraper never leaves, so it makes do with older counts than a person, and at scale with the poll's. */
const pacesOfScraper = 5;

export async function createPages(options: PageOptions): Promise<FastifyInstance> {
  const { backend, census, token, log } = options;
  const sessions = new Sessions(token);
  const app = createApp(log);
  await app.register(cookies);
  app.addContentTypeParser(
    'application/x-www-form-urlencoded',
    { parseAs: 'string', bodyLimit: 4096 },
    async (_: unknown, text: string) => Object.fromEntries(new URLSearchParams(text)),
  );
  app.addHook('onRequest', async (_, reply) => void reply.headers(headers));

  for (const [name, type] of Object.entries(publicFiles)) {
    const content = await readFile(new URL(name, assets));
    app.get(`/assets/${name}`, (_, reply) => reply.type(type).header('cache-control', 'max-age=300').send(content));
  }

  app.post<{ Body?: { token?: unknown } }>('/sign-in', (request, reply) =>
    sessions.open(request.body?.token, request, reply) ? reply.redirect('/', 303) : askForToken(request, reply, true),
  );

  await app.register(async (guarded) => {
    guarded.addHook('onRequest', (request, reply) => admit(request, reply, sessions, token));
    guarded.addHook('preHandler', async () => {
      if (backend.redis.status !== 'ready') throw new Refusal(503, 'Redis cannot be reached.');
    });
    guarded.setErrorHandler((error: FastifyError, request, reply) => {
      if (!error.statusCode || !wantsPage(request)) throw error;
      const title = error.statusCode === 404 ? 'Not found' : 'Not available';
      return sendMessage(reply, error.statusCode, title, error.message);
    });
    guarded.get('/metrics', async (_, reply) => {
      const text = await scrape(backend, await census(pacesOfScraper), Date.now());
      return reply.type(Registry.PROMETHEUS_CONTENT_TYPE).send(text);
    });
    addFleet(guarded, options);
    addBullBoard(guarded, backend.jobs);
  });
  await app.ready();
  return app;
}

async function admit(
  request: FastifyRequest,
  reply: FastifyReply,
  sessions: Sessions,
  token: string,
): Promise<unknown> {
  const isRead = request.method === 'GET' || request.method === 'HEAD';
  const { token: inLink, ...query } = request.query as Record<string, string>;
  if (isRead && inLink !== undefined) {
    if (!sessions.open(inLink, request, reply)) return askForToken(request, reply, true);
    // The redirect takes the token out of the address bar and the history.
    const rest = String(new URLSearchParams(query));
    return reply.redirect(`${request.url.split('?')[0]}${rest && `?${rest}`}`, 303);
  }
  if (isToken(bearerOf(request), token)) return undefined;
  if (!sessions.isOpen(request)) return askForToken(request, reply, false);
  if (!isRead && !isFromOwnPage(request)) throw new Refusal(403, 'Another site may not make changes here.');
  return undefined;
}

function wantsPage(request: FastifyRequest): boolean {
  return request.headers.accept?.includes('text/html') ?? false;
}

function askForToken(request: FastifyRequest, reply: FastifyReply, wasWrong: boolean): FastifyReply {
  reply.header('www-authenticate', 'Bearer');
  if (!wantsPage(request)) throw new Refusal(401, 'this route needs a valid token');
  const text = wasWrong ? 'That is not the token.' : 'Enter the token that this server was started with (--token).';
  return sendMessage(reply, 401, 'Sign in', text);
}
