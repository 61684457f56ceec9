const pauseMs = 2000;

/**
 * Keeps an API server that hangs from holding every worker slot until its requests time out. Once it has been silent
 * for a whole timeout, one request at a time may try it and the others fail at once.
 */
export class Breaker {
  #answeredAt = Number.NEGATIVE_INFINITY;
  #nextProbeAt: number | undefined;
  readonly #timeoutMs: number;

  constructor(timeoutMs: number) {
    this.#timeoutMs = timeoutMs;
  }

  admits(now: number): boolean {
    if (this.#nextProbeAt === undefined) return true;
    if (now < this.#nextProbeAt) return false;
    this.#nextProbeAt = now + this.#timeoutMs;
    return true;
  }

  /** A refused connection counts too: it holds nothing up. */
  answered(now: number): void {
    this.#answeredAt = now;
    this.#nextProbeAt = undefined;
  }

  timedOut(startedAt: number, now: number): void {
    if (this.#answeredAt <= startedAt) this.#nextProbeAt = now + pauseMs;
  }
}
