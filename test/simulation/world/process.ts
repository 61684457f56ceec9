import type { Clock } from '../../../queue/ports.ts';
import type { Timeline } from './timeline.ts';

/** A worker as the operating system sees it: something that runs one job at a time, and can be frozen or killed. */
export class Process {
  readonly name: string;
  job = { key: '', beganAt: 0, isHeld: (): boolean => false };
  awaitedReplies = 0;
  isDead = false;
  /** The time as this worker sees it. */
  clock: Clock;
  readonly #timeline: Timeline;
  readonly #onStop: (until: number) => void;
  #frozenUntil = 0;

  constructor(name: string, timeline: Timeline, onStop: (until: number) => void) {
    this.name = name;
    this.clock = timeline;
    this.#timeline = timeline;
    this.#onStop = onStop;
  }

  get isStopped(): boolean {
    return this.isDead || this.#frozenUntil > this.#timeline.now();
  }

  get stoppedUntil(): number {
    return this.#frozenUntil;
  }

  /** Its pass never takes another step. */
  kill(): void {
    if (this.isDead) return;
    this.isDead = true;
    this.#onStop(Number.POSITIVE_INFINITY);
  }

  /** Its pass carries on afterwards, whoever has the lock by then. */
  freeze(ms: number): void {
    if (this.isStopped) return;
    this.#frozenUntil = this.#timeline.now() + ms;
    this.#onStop(this.#frozenUntil);
  }

  /** Holds a pass back, when a deadline has ended it while its worker was stopped. */
  async awaitThaw(): Promise<void> {
    this.awaitedReplies++;
    await this.pause(0);
    this.awaitedReplies--;
  }

  /** Ends after `ms`, or at the thaw if that is later, or never. */
  pause(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const resume = (): void => {
        if (!this.isStopped) resolve();
        else if (!this.isDead) this.#timeline.at(this.#frozenUntil, resume);
      };
      this.#timeline.after(ms, resume);
    });
  }

  toJSON(): string {
    return this.name;
  }
}
