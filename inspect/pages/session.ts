/** Lets a browser in: the token is exchanged once for a cookie, which opens the pages and nothing else. */
import { createHmac } from 'node:crypto';
import type { FastifyReply, FastifyRequest } from 'fastify';

export interface Credentials {
  readonly token: string;
  /** Compares in constant time. */
  isToken(given: string | undefined, expected: string): boolean;
}

export class Sessions {
  readonly #token: string;
  readonly #isToken: Credentials['isToken'];
  readonly #cookieName: string;
  readonly #cookieValue: string;

  constructor({ token, isToken }: Credentials) {
    const derive = (purpose: string): string => createHmac('sha256', token).update(purpose).digest('hex');
    this.#token = token;
    this.#isToken = isToken;
    // Browsers share cookies between the ports of one host, where two pools would otherwise sign each other out.
    this.#cookieName = `millwright-${derive('cookie name').slice(0, 8)}`;
    this.#cookieValue = derive('cookie value');
  }

  /** Sets the cookie if the token is right, and says whether it was. */
  open(token: unknown, request: FastifyRequest, reply: FastifyReply): boolean {
    if (typeof token !== 'string' || !this.#isToken(token, this.#token)) return false;
    const secure = request.protocol === 'https' || request.headers['x-forwarded-proto'] === 'https';
    // Strict would drop the cookie on the redirect that follows a link from another site, such as an alert's.
    reply.setCookie(this.#cookieName, this.#cookieValue, { path: '/', httpOnly: true, sameSite: 'lax', secure });
    return true;
  }

  hasBearer({ headers }: FastifyRequest, token = this.#token): boolean {
    return this.#isToken(/^Bearer (.+)$/i.exec(headers.authorization ?? '')?.[1], token);
  }

  isOpen(request: FastifyRequest): boolean {
    return this.#isToken(request.cookies[this.#cookieName], this.#cookieValue);
  }
}

/** SameSite alone would let in another port or subdomain of the same site. */
export function isFromOwnPage({ headers }: FastifyRequest): boolean {
  const site = headers['sec-fetch-site'];
  if (site !== undefined) return site === 'same-origin';
  // Browsers send that header only over TLS or to loopback.
  return headers.origin !== undefined && URL.canParse(headers.origin) && new URL(headers.origin).host === headers.host;
}
