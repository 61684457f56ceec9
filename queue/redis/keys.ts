/** Where things live in Redis. One hash tag keeps them in one slot, so that scripts and BullMQ work on Redis Cluster. */

export const prefix = '{millwright}';

export const queueName = { reconcile: 'reconcile', timers: 'timers' } as const;

export const redisKey = {
  /** Hash: key → entry. */
  entries: `${prefix}:entries`,
  /** Hash: worker id → what it last said of itself. */
  workers: `${prefix}:workers`,
  /** Hash: scope, or `*` for the pool → when it was paused. Only read and cleared: new pauses are annotations. */
  paused: `${prefix}:paused`,
  /** Set of the concurrency groups that have parked keys. */
  parkedGroups: `${prefix}:parked-lanes`,
  /** Sorted set: key waiting for room → when it was woken. */
  parkedSince: `${prefix}:parked-since`,
  /** The workers' time minus Redis's, in milliseconds. */
  clockOffset: `${prefix}:clock-offset`,
  writeCheck: `${prefix}:write-check`,
  /** Sorted set: key → when its lease ends. */
  locked: `${prefix}:locked`,
  counters: `${prefix}:counters`,
  gauges: `${prefix}:gauges`,
  histograms: `${prefix}:histograms`,

  lock: (key: string): string => `${prefix}:lock:${key}`,
  /** Sorted set: UID → latest version that wake-ups have announced since the last pass began. */
  announced: (key: string): string => `${prefix}:heard:${key}`,
  /** Sorted set: UID → latest version that a pass has observed. */
  observed: (key: string): string => `${prefix}:seen:${key}`,
  cooldown: (key: string): string => `${prefix}:rest:${key}`,
  /** The concurrency group whose passes the key lets finish, for as long as it does. */
  coalescing: (key: string): string => `${prefix}:coalescing:${key}`,
  /** Set of the keys that are parked until this group is idle. */
  awaiting: (group: string): string => `${prefix}:awaiting:${group}`,
  /** Sorted set: running key → when its lease ends. */
  running: (group: string): string => `${prefix}:lane:${group}`,
  /** Sorted set: key waiting for room in its group, or for another to finish → when it may next be called. */
  parked: (group: string): string => `${prefix}:parked:${group}`,
  /** Hash: a cloud's rate limit. The sorted sets of those who wait for it have this as their prefix. */
  bucket: (name: string): string => `${prefix}:bucket:${name}`,
  history: (key: string): string => `${prefix}:history:${key}`,
  note: (name: string): string => `${prefix}:note:${name}`,
} as const;

export const wholePool = '*';

/** The scope of work that is no cluster's own. */
export const unscoped = '-';

/** A concurrency group is the keys of one kind and scope, so that neither a busy cluster nor a busy kind starves another. */
export function groupOf(key: string): string {
  return key.split('/', 2).join('/');
}

export function scopeOf(keyOrGroup: string): string {
  return keyOrGroup.split('/')[1] ?? unscoped;
}

/** Set while a worker has been asked for and has not yet appeared, so that a burst of webhooks starts only one. */
export const startRequestNote = 'summons';
