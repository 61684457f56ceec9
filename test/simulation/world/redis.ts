import type { Alarm, Clock, Entry, HistoryItem } from '../../../queue/ports.ts';

/** A key's turn with a worker. It is also the lock: whoever's job is the key's active one holds it. */
export interface Job {
  readonly key: string;
  /** The observed versions of the wake-ups that came during the pass; undefined for one that had none. */
  readonly followUps: (string | undefined)[];
}

/** All that an emptied Redis forgets. */
function emptyData() {
  return {
    waiting: new Set<string>(),
    active: new Map<string, Job>(),
    timers: new Map<string, Alarm>(),
    alarms: new Map<string, Alarm>(),
    delayed: new Map<string, Alarm>(),
    cooldownUntil: new Map<string, number>(),
    /** Until when each key lets the passes of a concurrency group finish. */
    coalescing: new Map<string, { group: string; until: number }>(),
    /** The keys that are doing so now, by group. */
    awaiting: new Map<string, Set<string>>(),
    /** The latest version of each object that a key's last pass saw, by UID. */
    seen: new Map<string, Map<string, number>>(),
    entries: new Map<string, Entry>(),
    notes: new Map<string, { value: string; until: number }>(),
    history: new Map<string, HistoryItem[]>(),
  };
}

export class Redis {
  data = emptyData();
  readonly #clock: Clock;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  flush(): void {
    this.data = emptyData();
  }

  note(name: string): string | undefined {
    const note = this.data.notes.get(name);
    return note && note.until > this.#clock.now() ? note.value : undefined;
  }

  setNote(name: string, value: string, ttlMs: number): void {
    if (!Number.isFinite(ttlMs) || ttlMs <= 0) throw new Error(`invalid expire time ${ttlMs} for the note ${name}`);
    this.data.notes.set(name, { value, until: this.#clock.now() + ttlMs });
  }

  removeNote(name: string): void {
    this.data.notes.delete(name);
  }

  remember(key: string, item: HistoryItem): void {
    this.data.history.set(key, [...(this.data.history.get(key) ?? []).slice(-49), item]);
  }
}
