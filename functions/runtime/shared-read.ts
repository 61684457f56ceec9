/** Lets the passes of one worker share a read, each saying how fresh it must be. */
import { Throttle } from '../../kube/client/throttle.ts';
import { reuseMs } from '../../kube/rules/routing.ts';
import type { Services } from './services.ts';

/** Beyond this, a read waits for the other passes under way, so that a burst of deletions shares it. */
const pace = { qps: 2.5, burst: 6 };
const longestWaitMs = 1000 / pace.qps;

/** Orders a pass's reads and the shared ones, which a clock is too coarse for. */
let lastTick = 0;

export function tick(): number {
  return ++lastTick;
}

interface Read<T> {
  /** Both are infinite until it begins, so that all who ask meanwhile join it. */
  began: { tick: number; at: number };
  result: Promise<T>;
}

export class SharedRead<T> {
  readonly #read: () => Promise<T>;
  readonly #time: Pick<Services, 'clock' | 'sleep'>;
  readonly #throttle = new Throttle(pace);
  #latest: Read<T> | undefined;
  #ended: Read<T> | undefined;
  #passes = 0;
  /** The read that has yet to begin. */
  #gathering: { waiters: number; begin(): void } | undefined;

  /** `read` must not throw. */
  constructor(read: () => Promise<T>, time: Pick<Services, 'clock' | 'sleep'>) {
    this.#read = read;
    this.#time = time;
  }

  /** Gives a read that began within the last two seconds, and after the tick. */
  get(after = 0): Promise<T> {
    const oldest = this.#time.clock.now() - reuseMs;
    const fit = [this.#ended, this.#latest].find((read) => read && read.began.tick > after && read.began.at > oldest);
    const read = fit ?? this.#start();
    if (this.#gathering && read === this.#latest) this.#gathering.waiters++;
    this.#beginIfAllWait();
    return read.result;
  }

  /** Counts a pass among those that may ask. */
  async during<R>(pass: () => Promise<R>): Promise<R> {
    this.#passes++;
    try {
      return await pass();
    } finally {
      this.#passes--;
      this.#beginIfAllWait();
    }
  }

  #beginIfAllWait(): void {
    if (this.#gathering && this.#gathering.waiters >= this.#passes) this.#gathering.begin();
  }

  async #gather(): Promise<void> {
    const { clock, sleep } = this.#time;
    const waitMs = Math.min(this.#throttle.reserve(clock.now()), longestWaitMs);
    if (!sleep || waitMs <= 0) return;
    await new Promise<void>((begin) => {
      this.#gathering = { waiters: 0, begin };
      void sleep(waitMs).then(begin);
    });
    this.#gathering = undefined;
  }

  #start(): Read<T> {
    const began = { tick: Number.POSITIVE_INFINITY, at: Number.POSITIVE_INFINITY };
    const run = async (): Promise<T> => {
      await this.#gather();
      Object.assign(began, { tick: tick(), at: this.#time.clock.now() });
      const value = await this.#read();
      if (began.tick > (this.#ended?.began.tick ?? 0)) this.#ended = read;
      return value;
    };
    const read: Read<T> = { began, result: run() };
    this.#latest = read;
    return read;
  }
}
