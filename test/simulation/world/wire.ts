import { KubeError } from '../../../kube/client/errors.ts';
import { DriverError, type ErrorCode } from '../../../providers/errors.ts';
import type { Process } from './process.ts';
import { refusalWith } from './refusal.ts';
import type { Timeline } from './timeline.ts';

export interface Call {
  /** An API server's id (`control`, `target`, …), `cloud` or `redis`. */
  readonly system: string;
  /** The name of the method: `get`, `updateStatus`, `evict`, `initialize`, `wake`, … */
  readonly verb: string;
  /** The Kubernetes kind; `VM` for the cloud; `Note`, `Entry` or `Job` for Redis. */
  readonly kind: string;
  readonly namespace?: string | undefined;
  readonly name?: string | undefined;
  readonly isWrite: boolean;
  /** The object, query or driver request that was sent. */
  readonly body?: unknown;
}

/** A call that a pass made. */
export interface Request extends Call {
  readonly sentAt: number;
  readonly sentUnderLock: boolean;
  /** When it arrived, and whether the worker still had the lock then. */
  at: number;
  underLock: boolean;
  readonly worker: Process;
  /** The key of the pass, and when that began. */
  readonly key: string;
  readonly passBeganAt: number;
  /** `ok`, or the error's reason or code. Absent while the worker has had no answer. */
  result?: string;
}

/** Fields that must all be equal, or a test. */
export type Match = Partial<Request> | ((request: Request) => boolean);
export type Moment = 'before' | 'after';

export interface Trap {
  /** How often it has sprung. */
  readonly hits: number;
  remove(): void;
}

export interface Failure {
  /** For an API server; 0 is no answer. The default is 500. */
  readonly status?: number;
  /** For the cloud. The default is `Unavailable`. */
  readonly code?: ErrorCode;
  readonly error?: Error;
  /** With `after`, the request takes effect and its reply is lost. */
  readonly when?: Moment;
  /** The default is once; `Infinity` lasts until the trap is removed. */
  readonly times?: number;
}

/** Whether a request is about the Namespace, or another of the objects that consent is read from. */
export function isAboutConsent({ kind }: Pick<Call, 'kind'>): boolean {
  return kind === 'Namespace' || kind === 'Deployment' || kind === 'Lease' || kind === 'Extension';
}

export function matches(match: Match, request: Request): boolean {
  if (typeof match === 'function') return match(request);
  let field: keyof Request;
  for (field in match) if (request[field] !== match[field]) return false;
  return true;
}

/** Carries every request of every pass. This is where passes interleave, and where faults strike. */
export class Wire {
  readonly requests: Request[] = [];
  /** The request that is taking effect at this moment, if any. */
  current: Request | undefined;
  latency: (call: Call) => number = () => 0;
  readonly #timeline: Timeline;
  readonly #hooks = { before: new Set<(request: Request) => void>(), after: new Set<(request: Request) => void>() };

  constructor(timeline: Timeline) {
    this.#timeline = timeline;
  }

  /** Runs `act` around matching requests. It may change the world, stop the worker, or throw to fail the request. */
  trap(moment: Moment, match: Match, act: (request: Request) => void, times = 1): Trap {
    const trap = { hits: 0, remove: () => void this.#hooks[moment].delete(hook) };
    const hook = (request: Request): void => {
      if (!matches(match, request)) return;
      if (++trap.hits >= times) trap.remove();
      act(request);
    };
    this.#hooks[moment].add(hook);
    return trap;
  }

  fail(match: Match, failure: Failure = {}): Trap {
    const refuse = (request: Request): never => {
      throw errorFor(request, failure);
    };
    return this.trap(failure.when ?? 'before', match, refuse, failure.times);
  }

  async send<T>(worker: Process, call: Call, effect: () => T | Promise<T>): Promise<T> {
    const { key, beganAt: passBeganAt, isHeld } = worker.job;
    const { system, verb, kind, namespace, name, isWrite, body } = call;
    const [at, underLock] = [this.#timeline.now(), isHeld()];
    // biome-ignore format: one literal gives all requests one shape, which keeps the hooks fast
    const request: Request = {
      system, verb, kind, namespace, name, isWrite, body, worker, key, passBeganAt,
      sentAt: at, sentUnderLock: underLock, at, underLock, result: undefined,
    };
    worker.awaitedReplies++;
    await worker.pause(this.latency(call));
    this.#arrive(request, isHeld);
    this.requests.push(request);
    let answer: { value: T } | { error: unknown };
    try {
      for (const hook of this.#hooks.before) hook(request);
      if (worker.isStopped) await worker.pause(0);
      this.#arrive(request, isHeld);
      answer = { value: await this.#takeEffect(request, effect) };
      for (const hook of this.#hooks.after) hook(request);
    } catch (error) {
      answer = { error };
    }
    const delay = this.latency(call);
    if (delay > 0 || worker.isStopped) await worker.pause(delay);
    worker.awaitedReplies--;
    request.result = 'value' in answer ? 'ok' : nameOf(answer.error);
    if ('value' in answer) return answer.value;
    throw answer.error;
  }

  #arrive(request: Request, isHeld: () => boolean): void {
    request.at = this.#timeline.now();
    request.underLock = isHeld();
  }

  #takeEffect<T>(request: Request, effect: () => T): T {
    this.current = request;
    try {
      return effect();
    } finally {
      this.current = undefined;
    }
  }
}

export function errorFor(
  { system }: Pick<Call, 'system'>,
  { error, status = 500, code = 'Unavailable' }: Failure,
): Error {
  if (error) return error;
  if (system === 'redis') return new Error('injected failure: Redis did not answer');
  return system === 'cloud' ? new DriverError(code, `injected failure: ${code}`) : refusalWith(status);
}

function nameOf(error: unknown): string {
  if (error instanceof KubeError) return error.reason;
  return error instanceof DriverError ? error.code : (error as Error).name;
}
