import type { Alarm, Report, WakeUp } from '../../../queue/ports.ts';
import { groupOf } from '../../../queue/redis/keys.ts';
import { recheckAt, type Schedule } from '../../../queue/schedule.ts';
import type { Job, Redis } from './redis.ts';
import type { Timeline } from './timeline.ts';

/** One job per key, a follow-up for what happens during a pass, and timers: what BullMQ and our scripts do in Redis. */
export class Queue {
  readonly #redis: Redis;
  readonly #timeline: Timeline;
  readonly #onWork: () => void;

  constructor(redis: Redis, timeline: Timeline, onWork: () => void) {
    this.#redis = redis;
    this.#timeline = timeline;
    this.#onWork = onWork;
  }

  wake({ key, version, afterMs = 0 }: WakeUp): void {
    const { waiting, active, delayed, cooldownUntil } = this.#redis.data;
    const now = this.#timeline.now();
    const cooldownEnd = cooldownUntil.get(key) ?? 0;
    if (afterMs > 0) {
      const at = recheckAt(now, afterMs);
      this.#arm(delayed, `${key}@${at}`, key, { name: 'recheck', at });
    } else if (active.has(key)) active.get(key)?.followUps.push(version);
    else if (this.#hasSeen(key, version)) return;
    else if (cooldownEnd > now) this.#arm(delayed, `${key}#again`, key, { name: 'cooldown', at: cooldownEnd });
    else if (!this.#parksBehindGroup(key)) {
      waiting.add(key);
      this.#onWork();
    }
  }

  #parksBehindGroup(key: string): boolean {
    const { coalescing, awaiting, delayed } = this.#redis.data;
    const { group = '', until = 0 } = coalescing.get(key) ?? {};
    if (until <= this.#timeline.now() || !this.#isBusy(group)) return false;
    awaiting.set(group, (awaiting.get(group) ?? new Set<string>()).add(key));
    // Heartbeats are a second apart.
    this.#arm(delayed, `${key}#parked`, key, { name: 'parked', at: Math.ceil(until / 1000) * 1000 });
    return true;
  }

  #isBusy(group: string): boolean {
    const { active, delayed } = this.#redis.data;
    const isParked = (id: string): boolean => id.endsWith('#parked') && groupOf(id) === group;
    return [...active.keys()].some((key) => groupOf(key) === group) || [...delayed.keys()].some(isParked);
  }

  #callAwaiting(group: string): void {
    const { awaiting, delayed } = this.#redis.data;
    const keys = awaiting.get(group);
    if (!keys || this.#isBusy(group)) return;
    awaiting.delete(group);
    for (const key of keys) if (delayed.delete(`${key}#parked`)) this.wake({ key });
  }

  begin(key: string): Job {
    const job = { key, followUps: [] };
    this.#redis.data.waiting.delete(key);
    this.#redis.data.delayed.delete(`${key}#parked`);
    this.#redis.data.active.set(key, job);
    return job;
  }

  holds(job: Job): boolean {
    return this.#redis.data.active.get(job.key) === job;
  }

  /** The job's lease ran out, so it goes to another worker. */
  revoke(job: Job): void {
    if (!this.holds(job)) return;
    this.#redis.data.active.delete(job.key);
    this.wake({ key: job.key });
  }

  finish(job: Job, { seen = [] }: Report, { entry, timer, alarm, cooldownMs, coalescing }: Schedule): void {
    const { data } = this.#redis;
    const { key } = job;
    if (!this.holds(job)) {
      this.wake({ key });
      return;
    }
    data.active.delete(key);
    if (entry) data.entries.set(key, entry);
    else data.entries.delete(key);
    data.seen.set(key, new Map(seen.map(splitVersion)));
    data.cooldownUntil.set(key, this.#timeline.now() + cooldownMs);
    if (coalescing) data.coalescing.set(key, { group: coalescing.group, until: this.#timeline.now() + coalescing.ms });
    this.#arm(data.timers, key, key, timer);
    this.#arm(data.alarms, key, key, alarm);
    for (const version of job.followUps) this.wake({ key, version });
    this.#callAwaiting(groupOf(key));
  }

  #hasSeen(key: string, version: string | undefined): boolean {
    if (version === undefined) return false;
    const [uid, number] = splitVersion(version);
    return number <= (this.#redis.data.seen.get(key)?.get(uid) ?? -1);
  }

  #arm(timers: Map<string, Alarm>, id: string, key: string, timer: Alarm | undefined): void {
    if (!timer) return void timers.delete(id);
    if (Number.isNaN(timer.at)) throw new Error(`the timer ${timer.name} of ${key} has no time`);
    const isBooked = timers.get(id)?.at === timer.at;
    timers.set(id, timer);
    if (isBooked) return;
    const { data } = this.#redis;
    this.#timeline.at(timer.at, () => {
      if (this.#redis.data !== data || timers.get(id)?.at !== timer.at) return;
      timers.delete(id);
      this.wake({ key });
    });
  }
}

function splitVersion(version: string): [uid: string, version: number] {
  const colon = version.lastIndexOf(':');
  return [version.slice(0, colon), Number(version.slice(colon + 1))];
}
