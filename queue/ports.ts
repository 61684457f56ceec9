/** What the rest of the program may ask of the queue. Types only: the simulation implements them in memory. */

export interface Clock {
  now(): number;
}

/** A second timer beside the next wake-up, which stays visible for as long as passes keep returning it. */
export interface Alarm {
  readonly name: string;
  readonly at: number;
}

/** The object no longer exists, so its key leaves the schedule. */
export interface Gone {
  readonly kind: 'gone';
}

/** Nothing to do until something changes, or until the resync period has passed. */
export interface Settled {
  readonly kind: 'settled';
  readonly alarm?: Alarm | undefined;
}

export interface Waiting {
  readonly kind: 'waiting';
  /** Kebab-case, such as `creation-timeout`; it names the timer. */
  readonly reason: string;
  /** One sentence for an operator: what is awaited, and what happens next. */
  readonly message: string;
  readonly wakeAt: number;
  /** When the wait ends one way or the other. */
  readonly deadline?: number | undefined;
  readonly alarm?: Alarm | undefined;
}

/** Tried again after `retryMs`, or longer once the key has been failing for a while. */
export interface Failed {
  readonly kind: 'failed';
  readonly reason: string;
  readonly message: string;
  readonly retryMs: number;
  /** Stands for all that the failure could depend on. While it stays the same, no wake-up brings the retry forward. */
  readonly inputs?: string | undefined;
  /** The retry comes no later than this. */
  readonly deadline?: number | undefined;
  readonly alarm?: Alarm | undefined;
}

export type Outcome = Gone | Settled | Waiting | Failed;

/** What is remembered of a key's last pass. */
export interface Entry {
  readonly state: 'settled' | 'waiting' | 'failed';
  readonly reason?: string | undefined;
  readonly message?: string | undefined;
  readonly deadline?: number | undefined;
  readonly alarm?: Alarm | undefined;
  /** Of the pass's inputs; the poll wakes the key when they no longer give it. */
  readonly digest?: string | undefined;
  readonly passedAt: number;
  readonly dueAt: number;
  readonly failures: number;
  /** When it began to fail for this reason, or to wait with this message. */
  readonly since?: number | undefined;
  readonly inputs?: string | undefined;
}

/** One pass over one key, under its lock. */
export interface Run {
  readonly key: string;
  readonly previous: Entry | undefined;
  /** When the host stops; infinite for a standing worker. */
  readonly deadline: number;
  /** Throws once the lock is lost. */
  confirm(): Promise<void>;
}

/** For this long, the key's next pass waits until a concurrency group, `kind/scope`, has no pass running or parked. */
export interface Coalescing {
  readonly group: string;
  readonly ms: number;
}

export interface Report {
  readonly outcome: Outcome;
  readonly digest?: string | undefined;
  /** The versions, as `uid:version`, that this pass took into account. Wake-ups that bring only these need no further pass. */
  readonly seen?: readonly string[] | undefined;
  /** The key's next pass waits this long, so that many wake-ups share it. */
  readonly cooldownMs?: number | undefined;
  readonly coalescing?: Coalescing | undefined;
}

/** Never throws: every error becomes an outcome. */
export type Reconciler = (run: Run) => Promise<Report>;

export interface WakeUp {
  readonly key: string;
  /** Names the change that caused it. Without one, a pass is certain. */
  readonly version?: string | undefined;
  readonly afterMs?: number | undefined;
}

export interface Waker {
  wake(wakeUps: readonly WakeUp[]): Promise<void>;
}

/** Small facts that all workers share. Any of them may vanish at any time. */
export interface Notes {
  get(name: string): Promise<string | undefined>;
  getMany(names: readonly string[]): Promise<(string | undefined)[]>;
  set(name: string, value: string, ttlMs: number): Promise<void>;
  /** Sets a note that does not exist yet, and says whether it did. */
  claim(name: string, value: string, ttlMs: number): Promise<boolean>;
  remove(name: string): Promise<void>;
}

export interface Entries {
  getMany(keys: readonly string[]): Promise<(Entry | undefined)[]>;
  scan(): AsyncIterable<readonly [key: string, entry: Entry]>;
}

export interface HistoryItem {
  readonly at: number;
  readonly text: string;
  /** `deletion` says why the object was deleted. */
  readonly type?: 'deletion' | undefined;
}

/** A key's recent past, bounded in length and age. It outlives the object, to say why it went. */
export interface History {
  add(key: string, item: HistoryItem): Promise<void>;
  /** Oldest first. */
  read(key: string): Promise<HistoryItem[]>;
}

export type MetricLabels = Readonly<Record<string, string>>;

/** Measurements for the whole pool. Recording one never waits or fails. */
export interface Meter {
  count(name: string, labels?: MetricLabels, by?: number): void;
  /** For a histogram. */
  observe(name: string, labels: MetricLabels, seconds: number): void;
  /** For a gauge that holds the latest value. */
  set(name: string, labels: MetricLabels, value: number): void;
}

export interface Log {
  debug(fields: object, message: string): void;
  info(fields: object, message: string): void;
  warn(fields: object, message: string): void;
  error(fields: object, message: string): void;
}
