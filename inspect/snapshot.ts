/** Keeps a compact picture of the fleet in Redis, so that any `serve` can show all of it without listing it again. */
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import { Clusters } from '../functions/runtime/clusters.ts';
import type { Services, Tally } from '../functions/runtime/services.ts';
import { hour, second } from '../kube/kinds/duration.ts';
import type { NamespacedObject } from '../kube/kinds/meta.ts';
import { machineResources } from '../kube/kinds/resources.ts';
import { type Row, rowOf, type Snapshot } from './fleet/rows.ts';

const note = { snapshot: 'census', takenAt: 'census/taken-at', taking: 'census/taking' } as const;
const keptFor = 24 * hour;

/** How long a reader waits for a fresher count before it makes do with the last. */
const patienceMs = second;

/** The least time between counts that readers ask for: 2 s for a small fleet, a minute for 10,000 machines. */
function paceFor(objects: number): number {
  return Math.max(2 * second, objects * 6);
}

export function beginSnapshot({ notes, clock }: Pick<Services, 'notes' | 'clock'>): Tally {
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

type Needs = Pick<Services, 'notes' | 'clock' | 'settings' | 'connections' | 'log'>;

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
    await Promise.race([this.#taking, sleep(stored ? patienceMs : 5 * patienceMs, undefined, { ref: false })]);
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
    const { notes, log } = this.#services;
    try {
      if (!(await notes.claim(note.taking, '1', paceMs))) return;
      const tally = beginSnapshot(this.#services);
      const clusters = new Clusters(this.#services);
      for (const resource of machineResources) {
        for await (const object of clusters.scanServed(resource)) tally.add(object as NamespacedObject);
      }
      await tally.publish();
      this.#lastFailure = undefined;
    } catch (error) {
      const cause = (error as Error).message;
      if (cause !== this.#lastFailure) log.warn({ cause }, 'cannot count the fleet');
      this.#lastFailure = cause;
    }
  }
}
