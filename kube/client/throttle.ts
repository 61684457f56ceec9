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

  /** Takes some turns, and says how long to wait for them. */
  reserve(now: number, turns = 1): number {
    const interval = 1000 / this.#limit.qps;
    this.#fullAt = Math.max(this.#fullAt, now) + turns * interval;
    return Math.max(0, this.#fullAt - now - Math.max(1, this.#limit.burst) * interval);
  }
}
