/** Keeps a compact picture of the fleet in Redis, so that any `serve` can show all of it without listing it again. */
import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import { hour } from '../kube/kinds/duration.ts';
import type { NamespacedObject } from '../kube/kinds/meta.ts';
import type { ConsentSettings } from '../kube/rules/consent.ts';
import type { Clock, Notes } from '../queue/ports.ts';
import { type Baseline, renewBaselines } from './fleet/older-class.ts';
import { type Row, rowOf, type Snapshot } from './fleet/rows.ts';

/** It is shown every object of the four kinds. */
export interface Tally {
  add(object: NamespacedObject): void;
  /** `unread` are the namespaces that could not be listed. They keep the rows that they had. */
  publish(unread?: readonly string[]): Promise<void>;
}

export interface ServingSettings extends ConsentSettings {
  /** Undefined for all of them. */
  readonly namespaces: readonly string[] | undefined;
}

/** What the poll leaves for commands, which read no snapshot and have none of the workers' flags. */
export interface Serving extends ServingSettings {
  /** The namespaces in which the last poll found objects, or could not look. */
  readonly clusters: readonly string[];
  readonly baselines: readonly Baseline[];
}

interface Needs {
  readonly notes: Notes;
  readonly clock: Clock;
  /** Only a worker gives them. */
  readonly settings?: ServingSettings;
}

const note = { snapshot: 'census', takenAt: 'census/taken-at', serving: 'serving' } as const;
const keptFor = 24 * hour;

export function beginSnapshot({ notes, clock, settings }: Needs): Tally {
  const takenAt = clock.now();
  const listed: Row[] = [];
  return {
    add(object: NamespacedObject): void {
      const row = rowOf(object);
      if (row) listed.push(row);
    },
    async publish(unread = []): Promise<void> {
      if (settings) await publishServing(notes, settings, { takenAt, rows: listed }, unread);
      const isOvertaken = Number(await notes.get(note.takenAt)) > takenAt;
      const last = isOvertaken || unread.length > 0 ? await readSnapshot(notes) : undefined;
      // A reader's snapshot may be newer, but only the poll finds out which namespaces can be listed.
      const hasNews =
        settings &&
        Object.keys(last?.unlisted ?? {})
          .sort()
          .join() !== unread.toSorted().join();
      if (isOvertaken && !hasNews) return;
      const snapshot = withOldRows({ takenAt, rows: listed }, unread, last);
      await notes.set(note.snapshot, (await promisify(gzip)(JSON.stringify(snapshot))).toString('base64'), keptFor);
      await notes.set(note.takenAt, String(takenAt), keptFor);
    },
  };
}

async function publishServing(
  notes: Notes,
  settings: ServingSettings,
  { takenAt, rows }: Snapshot,
  unread: readonly string[],
): Promise<void> {
  const { namespaces, takeOverDelay, gardener } = settings;
  const clusters = [...new Set([...rows.map(({ namespace }) => namespace), ...unread])];
  const baselines = renewBaselines((await readServing(notes))?.baselines ?? [], rows, unread, takenAt);
  const serving: Serving = { namespaces, takeOverDelay, gardener, clusters, baselines };
  await notes.set(note.serving, JSON.stringify(serving), keptFor);
}

function withOldRows({ takenAt, rows }: Snapshot, unread: readonly string[], last: Snapshot | undefined): Snapshot {
  const isUnread = ({ namespace }: Row): boolean => unread.includes(namespace);
  const earlier = new Map(Object.entries(last?.unlisted ?? {}));
  return {
    takenAt,
    rows: [...rows.filter((row) => !isUnread(row)), ...(last?.rows.filter(isUnread) ?? [])],
    unlisted: Object.fromEntries(unread.map((name) => [name, earlier.get(name) ?? { listedAt: last?.takenAt }])),
  };
}

/** Gives `known` back if Redis still holds that one, which saves unpacking it. */
export async function readSnapshot(notes: Notes, known?: Snapshot): Promise<Snapshot | undefined> {
  if (Number(await notes.get(note.takenAt)) === known?.takenAt) return known;
  const packed = await notes.get(note.snapshot);
  return packed ? JSON.parse(String(await promisify(gunzip)(Buffer.from(packed, 'base64')))) : undefined;
}

export async function readServing(notes: Notes): Promise<Serving | undefined> {
  const text = await notes.get(note.serving);
  return text === undefined ? undefined : JSON.parse(text);
}
