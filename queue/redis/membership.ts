import { hash, randomUUID } from 'node:crypto';
import type { RedisClient } from './connection.ts';
import { prefix } from './keys.ts';
import { defineScript, type Script } from './script.ts';

const leaseMs = 4000;

/** Shares tasks among the replicas that hold a lease on a group. A change of members moves only the tasks it must. */
export class Membership {
  static readonly renewEveryMs = 1000;

  readonly #id = randomUUID();
  readonly #redis: RedisClient;
  readonly #key: string;
  readonly #renew: Script<string[]>;
  #members: string[] = [this.#id];

  constructor(redis: RedisClient, group: string) {
    this.#redis = redis;
    this.#key = `${prefix}:members:${group}`;
    this.#renew = defineScript(
      redis,
      'renewMembership',
      `redis.call('ZADD', KEYS[1], now + ${leaseMs}, ARGV[1])
       redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
       return redis.call('ZRANGE', KEYS[1], 0, -1)`,
    );
  }

  /** While Redis is down, the members stay as they were. */
  async renew(): Promise<void> {
    this.#members = await this.#renew([this.#key], [this.#id]).catch(() => this.#members);
  }

  async leave(): Promise<void> {
    await this.#redis.zrem(this.#key, this.#id).catch(() => undefined);
  }

  owns(task: string): boolean {
    const bid = (member: string): string => hash('sha256', `${member}/${task}`);
    const mine = bid(this.#id);
    return this.#members.every((member) => bid(member) <= mine);
  }
}
