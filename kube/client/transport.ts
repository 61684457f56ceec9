import { setTimeout as sleep } from 'node:timers/promises';
import type { Dispatcher } from 'undici';
import { Breaker } from './breaker.ts';
import { Credentials } from './credentials.ts';
import { isBlockedByBudget, KubeError, type StatusCause } from './errors.ts';
import type { KubeConfig } from './kubeconfig.ts';
import { type RateLimit, Throttle } from './throttle.ts';

export interface TransportOptions {
  readonly timeoutMs?: number | undefined;
  readonly rateLimit?: RateLimit | undefined;
}

export interface Request {
  readonly method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  /** With its query, from the server's root. */
  readonly path: string;
  readonly body?: unknown;
  readonly contentType?: string | undefined;
  readonly accept?: string | undefined;
}

interface Status {
  kind?: string;
  reason?: string;
  message?: string;
  details?: { name?: string; causes?: StatusCause[] };
}

const throttledAttempts = 3;
const longestThrottleMs = 2000;

/** JSON over kept-alive connections to one API server. */
export class Transport {
  readonly server: string;
  readonly #origin: string;
  readonly #prefix: string;
  readonly #timeoutMs: number;
  readonly #credentials: Credentials;
  readonly #breaker: Breaker;
  readonly #throttle: Throttle | undefined;

  constructor(config: KubeConfig, { timeoutMs = 30_000, rateLimit }: TransportOptions = {}) {
    const url = new URL(config.getCurrentCluster()?.server ?? '');
    this.#origin = url.origin;
    this.#prefix = url.pathname.replace(/\/$/, '');
    this.server = this.#origin + this.#prefix;
    this.#timeoutMs = timeoutMs;
    this.#credentials = new Credentials(config);
    this.#breaker = new Breaker(timeoutMs);
    this.#throttle = rateLimit && new Throttle(rateLimit);
  }

  async send<T>(request: Request): Promise<T> {
    for (let attempt = 1; ; attempt++) {
      const turnMs = this.#throttle?.reserve(Date.now());
      if (turnMs) await sleep(turnMs);
      try {
        return await this.#exchange<T>(request);
      } catch (error) {
        const waitMs = briefThrottle(error);
        if (waitMs === undefined || attempt === throttledAttempts) throw error;
        await sleep(waitMs);
      }
    }
  }

  /** Opens a response that lasts, such as a watch. It fails after `silenceMs` without data. */
  async stream(path: string, silenceMs: number, signal: AbortSignal): Promise<NodeJS.ReadableStream> {
    const { watchDispatcher, headers } = await this.#credentials.channel();
    const response = await watchDispatcher.request({
      origin: this.#origin,
      path: this.#prefix + path,
      method: 'GET',
      headers,
      signal,
      headersTimeout: this.#timeoutMs,
      bodyTimeout: silenceMs,
    });
    if (response.statusCode !== 200) throw this.#refusal(response, await response.body.text());
    return response.body;
  }

  close(): Promise<void> {
    return this.#credentials.close();
  }

  async #exchange<T>(request: Request): Promise<T> {
    const { response, text } = await this.#fetch(request);
    if (response.statusCode >= 300) throw this.#refusal(response, text);
    const body = parseJson<T>(text);
    if (body) return body;
    throw new KubeError({ status: 0, reason: 'BadAnswer', message: `${this.server} did not answer with JSON` });
  }

  async #fetch(request: Request): Promise<{ response: Dispatcher.ResponseData; text: string }> {
    const startedAt = Date.now();
    if (!this.#breaker.admits(startedAt)) throw this.#silence();
    const abort = new AbortController();
    const timer = setTimeout(() => abort.abort(), this.#timeoutMs);
    try {
      const { dispatcher, headers } = await this.#credentials.channel();
      const response = await dispatcher.request({
        origin: this.#origin,
        path: this.#prefix + request.path,
        method: request.method,
        headers: {
          ...headers,
          accept: request.accept ?? 'application/json',
          'content-type': request.contentType ?? 'application/json',
        },
        body: request.body === undefined ? null : JSON.stringify(request.body),
        signal: abort.signal,
        // Or undici would close the connection after each DELETE, whose preconditions are a body.
        reset: false,
      });
      const text = await response.body.text();
      this.#breaker.answered(Date.now());
      return { response, text };
    } catch (cause) {
      if (abort.signal.aborted || (cause as NodeJS.ErrnoException).code === 'UND_ERR_CONNECT_TIMEOUT') {
        this.#breaker.timedOut(startedAt, Date.now());
        throw this.#silence();
      }
      this.#breaker.answered(Date.now());
      const message = `cannot reach ${this.server}: ${(cause as Error).message}`;
      throw new KubeError({ status: 0, reason: 'Unreachable', message }, { cause });
    } finally {
      clearTimeout(timer);
    }
  }

  #silence(): KubeError {
    return new KubeError({ status: 0, reason: 'Timeout', message: `${this.server} does not answer in time` });
  }

  #refusal({ statusCode, headers }: Dispatcher.ResponseData, text: string): KubeError {
    if (statusCode === 401) this.#credentials.expire();
    const body = parseJson<Status>(text);
    const status = body?.kind === 'Status' ? body : {};
    // A proxy's 404, or that of a kind which is not installed, says nothing about the object.
    const isAboutObject = status.reason !== 'NotFound' || status.details?.name !== undefined;
    return new KubeError({
      status: statusCode,
      reason: (isAboutObject && status.reason) || 'Refused',
      message: status.message?.slice(0, 2000) ?? `${this.server} answered ${statusCode}`,
      causes: status.details?.causes,
      retryAfterMs: Number(headers['retry-after']) * 1000 || undefined,
    });
  }
}

/** A longer wait is left to the caller's timer, so that it holds no worker. */
function briefThrottle(error: unknown): number | undefined {
  if (!(error instanceof KubeError) || error.status !== 429 || isBlockedByBudget(error)) return undefined;
  const waitMs = error.retryAfterMs ?? 1000;
  return waitMs <= longestThrottleMs ? waitMs : undefined;
}

function parseJson<T>(text: string): T | undefined {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
