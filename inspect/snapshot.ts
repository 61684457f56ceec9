/** Keeps a compact picture of the fleet in Redis, so that any `serve` can show all of it without listing it again. */
import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import pTimeout from 'p-timeout';
import { hour, second } from '../kube/kinds/duration.ts';
import type { NamespacedObject } from '../kube/kinds/meta.ts';
import type { Clock, Log, Notes } from '../queue/ports.ts';
import { type Row, rowOf, type Snapshot } from './fleet/rows.ts';

/** It is shown every object of the four kinds, and published once every list is complete. */
export interface Tally {
  add(object: NamespacedObject): void;
  publish(): Promise<void>;
}

interface Needs {
  readonly notes: Notes;
  readonly clock: Clock;
  readonly log: Log;
  /** Shows the tally every served object. */
  list(tally: Tally): Promise<void>;
}

const note = { snapshot: 'census', takenAt: 'census/taken-at', taking: 'census/taking' } as const;
const keptFor = 24 * hour;

/** How long a reader waits for a fresher count before it makes do with the last. */
const patienceMs = second;

/** The least time between counts that readers ask for: 2 s for a small fleet, a minute for 10,000 machines. */
function paceFor(objects: number): number {
  return Math.max(2 * second, objects * 6);
}

export function beginSnapshot({ notes, clock }: Pick<Needs, 'notes' | 'clock'>): Tally {
  const takenAt = clock.now();
  const rows: Row[] = [];
  return {
    add(object: NamespacedObject): void {
      const row = rowOf(object);
      if (row) rows.push(row);
    },
    async publish(): Promise<void> {
      if (Number(await notes.get(note.takenAt)) > takenAt) return;
      const packed = await promisify(gzip)(JSON.stringify({ takenAt, rows } satisfies Snapshot));
      await notes.set(note.snapshot, packed.toString('base64'), keptFor);
      await notes.set(note.takenAt, String(takenAt), keptFor);
    },
  };
}

export class SnapshotReader {
  readonly #services: Needs;
  #unpacked: Snapshot | undefined;
  #taking: Promise<void> | undefined;
  #lastFailure: string | undefined;

  constructor(services: Needs) {
    this.#services = services;
  }

  /**
   * The latest count, if there is one. When that is more than `paces` old, one reader in the pool takes another. It
   * does so itself, since a pool with no worker is just when an operator needs to see the fleet.
   */
  async read(paces: number): Promise<Snapshot | undefined> {
    const stored = await this.#stored();
    const paceMs = paceFor(stored?.rows.length ?? 0);
    if (stored && this.#services.clock.now() - stored.takenAt < paces * paceMs) return stored;
    this.#taking ??= this.#take(paceMs).finally(() => {
      this.#taking = undefined;
    });
    await pTimeout(this.#taking, { milliseconds: stored ? patienceMs : 5 * patienceMs, message: false });
    return this.#stored();
  }

  async #stored(): Promise<Snapshot | undefined> {
    const { notes } = this.#services;
    if (Number(await notes.get(note.takenAt)) === this.#unpacked?.takenAt) return this.#unpacked;
    const packed = await notes.get(note.snapshot);
    this.#unpacked = packed ? JSON.parse(String(await promisify(gunzip)(Buffer.from(packed, 'base64')))) : undefined;
    return this.#unpacked;
  }

  async #take(paceMs: number): Promise<void> {
    const { notes, log, list } = this.#services;
    try {
      if (!(await notes.claim(note.taking, '1', paceMs))) return;
      const tally = beginSnapshot(this.#services);
      await list(tally);
      await tally.publish();
      this.#lastFailure = undefined;
    } catch (error) {
      const cause = (error as Error).message;
      if (cause !== this.#lastFailure) log.warn({ cause }, 'cannot count the fleet');
      this.#lastFailure = cause;
    }
  }
}
