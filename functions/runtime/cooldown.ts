/** How long a key rests after a pass, so that the cost of an owner does not grow as the square of its children. */
import { minute, second } from '../../kube/kinds/duration.ts';
import type { Key, KeyKind } from '../../kube/rules/key.ts';
import type { Coalescing } from '../../queue/ports.ts';

/** A rollout takes many small steps, and would wait out a cooldown at each. So only a large set has this one. */
const prompt = { fromObjects: 150, perListMs: 1, perObjectMs: 1, longestMs: 10 * second };
/** Nothing waits for a sweep, and every deleted machine asks for one. */
const leisurely = { fromObjects: 20, perListMs: 30, perObjectMs: 0, longestMs: 2 * minute };

/** Whose passes wake a key of each kind, and for how long at least it lets them finish. */
const children: Partial<Record<KeyKind, { kind: KeyKind; leastMs: number }>> = {
  MachineDeployment: { kind: 'MachineSet', leastMs: second },
  MachineSet: { kind: 'Machine', leastMs: second },
  // All that waits for this pass is the release of a class that has lost its last machine.
  MachineClass: { kind: 'Machine', leastMs: 10 * second },
};
const coalescing = { perListMs: 12, longestMs: 10 * second };

export class Cooldown {
  readonly #key: Pick<Key, 'kind' | 'scope'>;
  #listMs = 0;
  #objects = 0;

  constructor(key: Pick<Key, 'kind' | 'scope'>) {
    this.#key = key;
  }

  listed(objects: number, ms: number): void {
    this.#objects += objects;
    this.#listMs += ms;
  }

  get ms(): number {
    const { kind } = this.#key;
    const { fromObjects, perListMs, perObjectMs, longestMs } = kind === 'OrphanVms' ? leisurely : prompt;
    // A Machine only lists its neighbours at the meltdown gate, and must still answer at once.
    if (kind === 'Machine' || this.#objects < fromObjects) return 0;
    return Math.min(this.#listMs * perListMs + this.#objects * perObjectMs, longestMs);
  }

  /** A pass that follows a whole step reports it at once. One in its middle would split it, and every step after it. */
  get coalescing(): Coalescing | undefined {
    const child = children[this.#key.kind];
    const forLists = Math.min(this.#listMs * coalescing.perListMs, coalescing.longestMs);
    return child && { group: `${child.kind}/${this.#key.scope}`, ms: Math.max(child.leastMs, forLists) };
  }
}
