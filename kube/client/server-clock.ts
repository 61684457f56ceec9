interface Clock {
  now(): number;
}

/** One answer. `serverTime` is its Date header, and the other two are by the local clock. */
export interface ClockSample {
  readonly serverTime: number;
  readonly sentAt: number;
  readonly receivedAt: number;
}

/** The Date header is rounded down to a second. */
const resolutionMs = 1000;

/** An API server's time, from a local clock and the Date headers of its answers. A local clock that is right is kept. */
export class ServerClock implements Clock {
  readonly local: Clock;
  #offsetMs: number | undefined;

  constructor(local: Clock) {
    this.local = local;
  }

  /** Until the first answer, this is only the local clock. */
  get isSet(): boolean {
    return this.#offsetMs !== undefined;
  }

  now(): number {
    return this.local.now() + (this.#offsetMs ?? 0);
  }

  observe({ serverTime, sentAt, receivedAt }: ClockSample): void {
    if (!Number.isFinite(serverTime)) return;
    const least = serverTime - receivedAt;
    const most = serverTime + resolutionMs - sentAt;
    const offsetMs = this.#offsetMs ?? 0;
    // A large correction errs on the late side, so that no deadline passes early. Later answers close the gap.
    this.#offsetMs = offsetMs > most + resolutionMs ? least : Math.min(Math.max(offsetMs, least), most);
  }
}
