/** A key that has listed many objects has a cooldown before its next pass, so that its cost does not grow as their square. */
import { minute, second } from '../../kube/kinds/duration.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import type { KubeObject } from '../../kube/kinds/meta.ts';
import type { KeyKind } from '../../kube/rules/key.ts';
import { phaseOf } from '../../kube/rules/machine-state.ts';
import { isDeleting } from '../../kube/rules/metadata.ts';

/** A rollout takes many small steps, and would wait out a cooldown at each. So only a large or very busy set has this one. */
const prompt = { fromObjects: 150, perListMs: 4, longestMs: 10 * second };
const fromBusyMachines = 25;
/** Nothing waits for a sweep, and every deleted machine asks for one. */
const leisurely = { fromObjects: 20, perListMs: 30, longestMs: 2 * minute };
/** Each write of a busy machine wakes its set. Waiting for about as long as they take lets one pass report them all. */
const whileBusy = { perMachineMs: 28, longestMs: 400 };

export class Cooldown {
  readonly #kind: KeyKind;
  #listMs = 0;
  #objects = 0;
  #busyMachines = 0;

  constructor(kind: KeyKind) {
    this.#kind = kind;
  }

  listed(object: KubeObject): void {
    this.#objects++;
    if (object.kind === 'Machine' && (isDeleting(object) || !phaseOf(object as Machine))) this.#busyMachines++;
  }

  createdOrDeleted(object: KubeObject): void {
    if (object.kind === 'Machine') this.#busyMachines++;
  }

  listTook(ms: number): void {
    this.#listMs += ms;
  }

  get ms(): number {
    // A Machine only lists its neighbours at the meltdown gate, and must still answer at once.
    if (this.#kind === 'Machine') return 0;
    const { fromObjects, perListMs, longestMs } = this.#kind === 'OrphanVms' ? leisurely : prompt;
    const isCostly = this.#objects >= fromObjects || this.#busyMachines >= fromBusyMachines;
    const forLists = isCostly ? Math.min(this.#listMs * perListMs, longestMs) : 0;
    if (this.#kind !== 'MachineSet') return forLists;
    return Math.max(forLists, Math.min(this.#busyMachines * whileBusy.perMachineMs, whileBusy.longestMs));
  }
}
