import { setTimeout as sleep } from 'node:timers/promises';
import { Breaker } from './breaker.ts';
import { type Channel, Credentials } from './credentials.ts';
import { isBlockedByBudget, isReplyTooLarge, KubeError } from './errors.ts';
import { exchange, type Reply, TimedOut } from './exchange.ts';
import type { KubeConfig } from './kubeconfig.ts';
import { ByteBudget, controlLimits, type Limits } from './limits.ts';
import { badAnswer, parseJson, readLines, readStatus, refusalOf } from './replies.ts';
import type { ServerClock } from './server-clock.ts';
import { type RateLimit, Throttle } from './throttle.ts';

export interface TransportOptions extends Partial<Limits> {
  readonly rateLimit?: RateLimit | undefined;
  /** Is shown the time of each answer. */
  readonly clock?: ServerClock | undefined;
}

export interface Request {
  readonly method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  /** With its query, from the server's root. */
  readonly path: string;
  readonly body?: unknown;
  readonly contentType?: string | undefined;
  readonly accept?: string | undefined;
  /** For a page of a list: is told the size of the reply, and may throw to refuse it. */
  readonly received?: ((bytes: number) => void) | undefined;
}

const throttledAttempts = 3;
const longestThrottleMs = 2000;
const unauthorized = 401;
const oversizePauseMs = 5000;

/** JSON over kept-alive connections to one API server. */
export class Transport {
  readonly server: string;
  readonly limits: Limits;
  readonly budget: ByteBudget;
  readonly #origin: string;
  readonly #prefix: string;
  readonly #credentials: Credentials;
  readonly #breaker: Breaker;
  readonly #throttle: Throttle | undefined;
  readonly #clock: ServerClock | undefined;
  /** No real server sends one object that is too large, so after that the others are not each read to find out. */
  #oversize: { error: unknown; until: number } | undefined;

  constructor(config: KubeConfig, { rateLimit, clock, ...limits }: TransportOptions = {}) {
    const url = new URL(config.getCurrentCluster()?.server ?? '');
    this.#origin = url.origin;
    this.#prefix = url.pathname.replace(/\/$/, '');
    this.server = this.#origin + this.#prefix;
    this.limits = { ...controlLimits, ...limits };
    this.budget = new ByteBudget(this.server, this.limits.heldBytes);
    this.#credentials = new Credentials(config, this.limits.idleMs);
    this.#breaker = new Breaker(this.limits.timeoutMs);
    this.#throttle = rateLimit && new Throttle(rateLimit);
    this.#clock = clock;
  }

  async send<T>(request: Request): Promise<T> {
    for (let attempt = 1; ; attempt++) {
      const turnMs = this.#throttle?.reserve(performance.now());
      if (turnMs) await sleep(turnMs);
      const channel = await this.#channel();
      const { statusCode, headers, bytes } = await this.#exchange(request, channel);
      if (statusCode < 300) {
        request.received?.(bytes.length);
        const body = parseJson<T>(bytes);
        if (body) return body;
        throw badAnswer(this.server, 'JSON');
      }
      if (statusCode === unauthorized && this.#credentials.refused(channel) && attempt === 1) continue;
      const error = refusalOf(this.server, statusCode, parseJson(bytes), headers['retry-after']);
      const waitMs = briefThrottle(error);
      if (waitMs === undefined || attempt === throttledAttempts) throw error;
      await sleep(waitMs);
    }
  }

  /** The lines of a response that lasts, such as a watch. It fails if the server has not ended it after `longestMs`. */
  async *stream(path: string, longestMs: number, stopping: AbortSignal): AsyncIterable<Buffer> {
    const channel = await this.#channel();
    const abort = new AbortController();
    const stop = (): void => abort.abort(this.#silence());
    const timer = setTimeout(stop, longestMs);
    stopping.addEventListener('abort', stop);
    try {
      stopping.throwIfAborted();
      const response = await channel.watchDispatcher.request({
        origin: this.#origin,
        path: this.#prefix + path,
        method: 'GET',
        headers: channel.headers,
        signal: abort.signal,
        headersTimeout: this.limits.timeoutMs,
      });
      if (response.statusCode === unauthorized) this.#credentials.refused(channel);
      if (response.statusCode === 200) return yield* readLines(this.server, response, this.limits.replyBytes);
      throw refusalOf(this.server, response.statusCode, await readStatus(response));
    } finally {
      clearTimeout(timer);
      stopping.removeEventListener('abort', stop);
    }
  }

  close(): Promise<void> {
    return this.#credentials.close();
  }

  #channel(): Promise<Channel> {
    return this.#credentials.channel().catch((cause) => {
      throw this.#unreachable(cause);
    });
  }

  async #exchange(request: Request, { dispatcher, headers }: Channel): Promise<Reply> {
    const startedAt = performance.now();
    if (this.#oversize && startedAt < this.#oversize.until) throw this.#oversize.error;
    if (!this.#breaker.admits(startedAt)) throw this.#silence();
    const sentAt = this.#clock?.local.now() ?? 0;
    const began = (statusCode: number, { date }: Reply['headers']): void => {
      // A proxy's error page bears the proxy's time.
      if (statusCode >= 500) return;
      this.#clock?.observe({ serverTime: Date.parse(String(date)), sentAt, receivedAt: this.#clock.local.now() });
    };
    const { timeoutMs, replyBytes: largestBytes } = this.limits;
    const reservation = this.budget.reserve();
    try {
      const options = {
        origin: this.#origin,
        path: this.#prefix + request.path,
        method: request.method,
        headers: {
          ...headers,
          accept: request.accept ?? 'application/json',
          'content-type': request.contentType ?? 'application/json',
        },
        body: request.body === undefined ? null : JSON.stringify(request.body),
        // Or undici would close the connection after each DELETE, whose preconditions are a body.
        reset: false,
      };
      const reply = await exchange(dispatcher, options, {
        server: this.server,
        timeoutMs,
        largestBytes,
        reservation,
        began,
      });
      this.#breaker.answered(performance.now());
      return reply;
    } catch (cause) {
      if (cause instanceof TimedOut || (cause as NodeJS.ErrnoException).code === 'UND_ERR_CONNECT_TIMEOUT') {
        this.#breaker.timedOut(startedAt, performance.now());
        throw this.#silence();
      }
      this.#breaker.answered(performance.now());
      if (isReplyTooLarge(cause) && !request.received) {
        const error = new KubeError({ status: 0, reason: 'OverLimit', message: (cause as Error).message });
        this.#oversize = { error, until: performance.now() + oversizePauseMs };
      }
      throw cause instanceof KubeError ? cause : this.#unreachable(cause);
    } finally {
      reservation.release();
    }
  }

  #unreachable(cause: unknown): KubeError {
    const message = `cannot reach ${this.server}: ${(cause as Error).message}`;
    return new KubeError({ status: 0, reason: 'Unreachable', message }, { cause });
  }

  #silence(): KubeError {
    return new KubeError({ status: 0, reason: 'Timeout', message: `${this.server} does not answer in time` });
  }
}

/** A longer wait is left to the caller's timer, so that it holds no worker. */
function briefThrottle(error: KubeError): number | undefined {
  if (error.status !== 429 || isBlockedByBudget(error)) return undefined;
  const waitMs = error.retryAfterMs ?? 1000;
  return waitMs <= longestThrottleMs ? waitMs : undefined;
}
