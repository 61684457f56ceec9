/** A key that has listed many objects rests before its next pass, so that its cost does not grow as their square. */
import { minute, second } from '../../kube/kinds/duration.ts';
import type { KeyKind } from '../../kube/rules/key.ts';

const manyObjects = 20;
const prompt = { perListMs: 4, longestMs: 10 * second };
/** Nothing waits for a sweep, and every deleted machine asks for one. */
const leisurely = { perListMs: 30, longestMs: 2 * minute };

export class Rest {
  readonly #kind: KeyKind;
  #listMs = 0;

  constructor(kind: KeyKind) {
    this.#kind = kind;
  }

  listTook(ms: number, objects: number): void {
    // A Machine only lists its neighbours at the meltdown gate, and must still answer at once.
    if (objects >= manyObjects && this.#kind !== 'Machine') this.#listMs += ms;
  }

  get ms(): number {
    const { perListMs, longestMs } = this.#kind === 'OrphanVms' ? leisurely : prompt;
    return Math.min(this.#listMs * perListMs, longestMs);
  }
}
