import type { Random } from '../../../functions/runtime/pass.ts';

/** Seeded randomness: a Weyl sequence through an integer hash, so that neighbouring seeds share nothing. */
export class Dice implements Random {
  #state: number;

  constructor(seed: number) {
    this.#state = scramble(seed);
  }

  fraction(): number {
    this.#state = (this.#state + 0x9e3779b9) | 0;
    return scramble(this.#state) / 2 ** 32;
  }

  chance(probability: number): boolean {
    return this.fraction() < probability;
  }

  /** A whole number, both ends included. */
  between(least: number, most: number): number {
    return least + Math.floor(this.fraction() * (most - least + 1));
  }

  pick<const T>(choices: readonly [T, ...T[]]): T;
  pick<T>(choices: readonly T[]): T | undefined;
  pick<T>(choices: readonly T[]): T | undefined {
    return choices[this.between(0, choices.length - 1)];
  }

  /** Independent dice, so that one user's throws do not shift another's. */
  fork(): Dice {
    return new Dice(this.between(0, 2 ** 32 - 1));
  }
}

function scramble(value: number): number {
  const once = Math.imul(value ^ (value >>> 16), 0x21f0aaad);
  const twice = Math.imul(once ^ (once >>> 15), 0x735a2d97);
  return (twice ^ (twice >>> 15)) >>> 0;
}
