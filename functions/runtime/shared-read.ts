/** Lets the passes of one worker share a read, each saying how fresh it must be. */
import { Throttle } from '../../kube/client/throttle.ts';
import { reuseMs } from '../../kube/rules/routing.ts';
import type { Services } from './services.ts';

/** A burst of deletions waits a moment for each read, and so shares it among many. */
const pace = { qps: 3, burst: 6 };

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

  /** `read` must not throw. */
  constructor(read: () => Promise<T>, time: Pick<Services, 'clock' | 'sleep'>) {
    this.#read = read;
    this.#time = time;
  }

  /** Gives a read that began within the last two seconds, and after the tick. */
  get(after = 0): Promise<T> {
    const oldest = this.#time.clock.now() - reuseMs;
    const fit = [this.#ended, this.#latest].find((read) => read && read.began.tick > after && read.began.at > oldest);
    return (fit ?? this.#start()).result;
  }

  #start(): Read<T> {
    const { clock, sleep } = this.#time;
    const began = { tick: Number.POSITIVE_INFINITY, at: Number.POSITIVE_INFINITY };
    const run = async (): Promise<T> => {
      const waitMs = this.#throttle.reserve(clock.now());
      await (waitMs > 0 ? sleep?.(waitMs) : undefined);
      Object.assign(began, { tick: tick(), at: clock.now() });
      const value = await this.#read();
      if (began.tick > (this.#ended?.began.tick ?? 0)) this.#ended = read;
      return value;
    };
    const read: Read<T> = { began, result: run() };
    this.#latest = read;
    return read;
  }
}
