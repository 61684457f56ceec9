/** The time by which a process judges deadlines and timers: the control API server's, whatever its own clock says. */
import { ServerClock } from '../kube/client/server-clock.ts';
import { second } from '../kube/kinds/duration.ts';
import type { Clock, Log } from '../queue/ports.ts';

const systemNow = Date.now;
/** Unlike the system's clock, this cannot jump between two answers of the API server. */
const steady: Clock = { now: () => Math.floor(performance.timeOrigin + performance.now()) };
const toleratedSkewMs = 30 * second;

export class HostClock implements Clock {
  /** The control cluster's client sets it. */
  readonly server = new ServerClock(steady);
  readonly #log: Log;
  #poolOffsetMs = 0;
  #wasSkewed = false;

  constructor(log: Log) {
    this.#log = log;
  }

  now(): number {
    return this.server.isSet ? this.server.now() : steady.now() + this.#poolOffsetMs;
  }

  /**
   * BullMQ takes no clock. By its own, a worker that is ahead would fire every timer of the pool early, over and over,
   * and one that is behind would fire them late.
   */
  install(): void {
    Date.now = () => this.now();
  }

  /** A process that has not heard from the API server, as `serve` may never, takes the time from the workers. */
  async follow(readPoolTime: () => Promise<number | undefined>): Promise<void> {
    if (this.server.isSet) return;
    const sentAt = steady.now();
    const poolTime = await readPoolTime().catch(() => undefined);
    const receivedAt = steady.now();
    if (poolTime === undefined) return;
    const isClose = poolTime > sentAt - second && poolTime < receivedAt + second;
    this.#poolOffsetMs = isClose ? 0 : poolTime - receivedAt;
  }

  /** The system's clock minus the API server's. Logs when that passes the tolerance, in either direction. */
  checkSkew(): number | undefined {
    if (!this.server.isSet) return undefined;
    const skewMs = systemNow() - this.server.now();
    const isSkewed = Math.abs(skewMs) > toleratedSkewMs;
    const fields = { skewSeconds: Math.round(skewMs / second) };
    if (isSkewed && !this.#wasSkewed)
      this.#log.warn(fields, "this machine's clock is off; using the API server's time");
    if (!isSkewed && this.#wasSkewed) this.#log.info(fields, "this machine's clock agrees with the API server's again");
    this.#wasSkewed = isSkewed;
    return skewMs;
  }
}
