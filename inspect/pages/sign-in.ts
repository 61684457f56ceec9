/** Who may use the pages, and the way in for a browser. */
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { wantsPage } from './mount.ts';
import { isFromOwnPage, type Sessions } from './session.ts';
import { refusal, sendPage } from './templates.ts';

const ownOrigin = 'http://millwright.invalid';

export function addSignIn(app: FastifyInstance, sessions: Sessions): void {
  app.post<{ Body?: { token?: unknown; next?: unknown } }>('/sign-in', (request, reply) => {
    const next = localPath(request.body?.next);
    if (sessions.open(request.body?.token, request, reply)) return reply.redirect(next, 303);
    return askForToken(request, reply, next, true);
  });
  app.get('/sign-in', (_, reply) => reply.redirect('/', 303));
}

/** An `onRequest` hook. */
export async function admit(request: FastifyRequest, reply: FastifyReply, sessions: Sessions): Promise<unknown> {
  const isRead = request.method === 'GET' || request.method === 'HEAD';
  const next = localPath(isRead ? request.url : request.url.replace(/^\/wake\//, '/why/'));
  const { token } = request.query as { token?: unknown };
  if (isRead && token !== undefined) {
    // The redirect takes the token out of the address bar and the history.
    return sessions.open(token, request, reply) ? reply.redirect(next, 303) : askForToken(request, reply, next, true);
  }
  if (sessions.hasBearer(request)) return undefined;
  if (!sessions.isOpen(request)) return askForToken(request, reply, next, false);
  if (!isRead && !isFromOwnPage(request)) throw refusal(403, 'Another site may not make changes here.');
  return undefined;
}

/** The path and query, without a token. Whatever a browser could take for another site becomes the front page. */
function localPath(target: unknown): string {
  if (typeof target !== 'string' || !URL.canParse(target, ownOrigin)) return '/';
  const url = new URL(target, ownOrigin);
  url.searchParams.delete('token');
  return url.origin === ownOrigin && /^\/(?!\/)/.test(url.pathname) ? url.pathname + url.search : '/';
}

function askForToken(request: FastifyRequest, reply: FastifyReply, next: string, wasWrong: boolean): FastifyReply {
  reply.header('www-authenticate', 'Bearer');
  if (!wantsPage(request)) throw refusal(401, 'this route needs a valid token');
  const text = wasWrong ? 'That is not the token.' : 'Enter the token that this server was started with (--token).';
  return sendPage(reply.code(401), 'message', { title: 'Sign in', text, next });
}
