/** One JSON request, bounded in bytes and by the caller's signal. It follows no redirect and repeats no write. */
import type { Readable } from 'node:stream';
import { type Dispatcher, request } from 'undici';
import { second } from '../../kube/kinds/duration.ts';
import { Deferred, DriverError, interrupted } from '../errors.ts';
import { largestAnswerBytes, publicAgent, withLastCheck } from './agents.ts';
import { readJson } from './json-answer.ts';

export interface RestRequest {
  readonly method: Dispatcher.HttpMethod;
  readonly url: URL;
  readonly headers?: Readonly<Record<string, string>>;
  /** Sent as JSON. */
  readonly json?: unknown;
  /** Sent as it is, under the `content-type` of `headers`. */
  readonly body?: string | Buffer | Readable;
  readonly signal: AbortSignal;
  /** Throws if it is too late to send the request. */
  readonly checkDeadline?: (() => void) | undefined;
  /** For a server that needs certificates of its own, or that is never reached through a proxy. */
  readonly agent?: Dispatcher | undefined;
}

export interface RestReply {
  readonly status: number;
  readonly headers: Dispatcher.ResponseData['headers'];
  /** Undefined if it is not JSON. */
  readonly body: unknown;
}

const neverSent = [
  'ECONNREFUSED',
  'ENOTFOUND',
  'EAI_AGAIN',
  'UND_ERR_CONNECT_TIMEOUT',
  // With the caller's signal ruled out, these come only from a proxy that refuses, drops or ignores a tunnel.
  'UND_ERR_ABORTED',
  'UND_ERR_PRX_CONN',
  'UND_ERR_HEADERS_TIMEOUT',
];

/** Gives the reply whatever its status. Fails with a `DriverError` that says whether the request can have arrived. */
export async function sendJson(who: string, rest: RestRequest, mayRepeat = rest.method === 'GET'): Promise<RestReply> {
  const { method, url, json, signal, agent = publicAgent } = rest;
  const headers = { ...(json !== undefined && { 'content-type': 'application/json' }), ...rest.headers };
  try {
    const body = rest.body ?? JSON.stringify(json);
    const dispatcher = withLastCheck(agent, rest.checkDeadline);
    const reply = await request(url, { method, headers, body, signal, dispatcher });
    return { status: reply.statusCode, headers: reply.headers, body: await readJson(who, reply.body, agent) };
  } catch (error) {
    if (error instanceof DriverError || error instanceof Deferred) throw error;
    if (signal.aborted) throw interrupted(who, signal);
    const { code = '', message } = error as NodeJS.ErrnoException;
    // Servers close idle connections, at times just as one is reused.
    if (mayRepeat && ['ECONNRESET', 'EPIPE', 'UND_ERR_SOCKET'].includes(code)) return sendJson(who, rest, false);
    if (code === 'UND_ERR_RES_EXCEEDED_MAX_SIZE') throw tooLarge(who);
    const inDoubt = !neverSent.includes(code);
    throw new DriverError('Unavailable', `no answer from ${who}: ${message || code}`, { inDoubt });
  }
}

export function tooLarge(who: string): DriverError {
  return new DriverError('Unavailable', `the answer of ${who} is larger than ${largestAnswerBytes / 2 ** 20} MiB`);
}

/** The wait after a cloud has throttled a request. Without a `Retry-After`, it is spread over a few seconds. */
export function throttled(message: string, retryAfter?: string | string[]): Deferred {
  const askedMs = Number(retryAfter) * second;
  return new Deferred(message, Math.ceil(askedMs > 0 ? askedMs : (2 + 4 * Math.random()) * second));
}
