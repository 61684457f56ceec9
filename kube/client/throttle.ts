export interface RateLimit {
  readonly qps: number;
  readonly burst: number;
}

/** A token bucket that hands out turns in order. */
export class Throttle {
  readonly #limit: RateLimit;
  #fullAt = 0;

  constructor(limit: RateLimit) {
    this.#limit = limit;
  }

  /** Takes a turn, and says how long to wait for it. */
  reserve(now: number): number {
    const interval = 1000 / this.#limit.qps;
    this.#fullAt = Math.max(this.#fullAt, now) + interval;
    return Math.max(0, this.#fullAt - now - Math.max(1, this.#limit.burst) * interval);
  }
}
