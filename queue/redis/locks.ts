/** One script takes a key's lock and a place in its concurrency group. Another stores its entry and gives both back. */
import { randomUUID } from 'node:crypto';
import type { Coalescing, Entry } from '../ports.ts';
import type { RedisClient } from './connection.ts';
import { groupOf, redisKey } from './keys.ts';
import { announcedMs, armed, goneVersion, scored } from './observed-versions.ts';
import { defineScript, type Script } from './script.ts';
import { parseEntry } from './stores.ts';

/** A dead worker's keys are free again after this long. */
export const leaseMs = 6000;

/** A parked key that was called but did not come is called again after this long. */
export const recallMs = 5000;

const observedMs = 60_000;
/** Longer than any key lets a group finish. */
const awaitingMs = 15_000;

export interface Lock {
  readonly key: string;
  readonly token: string;
}

export interface LockHolder {
  readonly key: string;
  readonly worker: string;
  readonly since: number;
}

export type Beginning =
  | { readonly kind: 'run'; readonly lock: Lock; readonly previous: Entry | undefined; readonly queuedAt: number }
  /** Every wake-up told of something that a pass had already seen. */
  | { readonly kind: 'echo' }
  /** Its concurrency group is full, or one that it lets finish is busy. The key is called when that ends. */
  | { readonly kind: 'parked' }
  | { readonly kind: 'locked' | 'cooldown'; readonly forMs: number };

export interface Ending {
  readonly entry: Entry | undefined;
  readonly seen: readonly string[];
  readonly cooldownMs: number;
  readonly coalescing?: Coalescing | undefined;
}

const names = `local lock, running, locked, announced, observed, cooldown, parked, parkedGroups, entries, parkedSince = unpack(KEYS)
local key, token, groupName = unpack(ARGV, 1, 3)
local coalescing = '${redisKey.coalescing('')}' .. key
local function isBusy(group)
  return redis.call('EXISTS', '${redisKey.parked('')}' .. group) == 1
    or redis.call('ZCOUNT', '${redisKey.running('')}' .. group, now, '+inf') > 0
end
local function hasUnobserved()
  local versions = redis.call('ZRANGE', announced, 0, -1, 'WITHSCORES')
  for index = 1, #versions, 2 do
    if tonumber(redis.call('ZSCORE', observed, versions[index]) or 0) < tonumber(versions[index + 1]) then return true end
  end
  return #versions == 0
end
-- A job may still come for a version that this one has dealt with. With no record at all, it would have to run.
local function markHandled()
  redis.call('DEL', announced)
  redis.call('ZADD', announced, 0, 'handled')
  redis.call('PEXPIRE', announced, ${observedMs})
end
`;

const begin = `${names}
local limit = tonumber(ARGV[4])
-- Redis refuses a script when it is full only if that begins with a write that adds something, as this does.
redis.call('ZADD', parkedSince, 'LT', ARGV[5], key)
local queuedAt = redis.call('ZSCORE', parkedSince, key)
redis.call('ZREM', parkedSince, key)
local wasParked = redis.call('ZREM', parked, key) == 1

local lockMs = redis.call('PTTL', lock)
if lockMs > 0 then return {'locked', lockMs} end

if not hasUnobserved() then
  markHandled()
  return {'echo'}
end

local cooldownMs = redis.call('PTTL', cooldown)
if cooldownMs > 0 then
  redis.call('SET', cooldown, '${armed}', 'PX', cooldownMs)
  return {'cooldown', cooldownMs}
end

local awaited = redis.call('GET', coalescing)
if awaited and isBusy(awaited) then
  -- Should the group stay busy, a worker's heartbeat calls the key at this time.
  redis.call('ZADD', parked, now + redis.call('PTTL', coalescing), key)
  redis.call('SADD', parkedGroups, groupName)
  redis.call('SADD', '${redisKey.awaiting('')}' .. awaited, key)
  redis.call('PEXPIRE', '${redisKey.awaiting('')}' .. awaited, ${awaitingMs})
  return {'parked'}
end

redis.call('ZREMRANGEBYSCORE', running, '-inf', now)
if redis.call('ZCARD', running) >= limit then
  redis.call('ZADD', parked, wasParked and 0 or now, key)
  redis.call('SADD', parkedGroups, groupName)
  redis.call('ZADD', parkedSince, queuedAt, key)
  return {'parked'}
end

redis.call('SET', lock, token, 'PX', ${leaseMs})
redis.call('ZADD', running, now + ${leaseMs}, key)
redis.call('PEXPIRE', running, ${leaseMs})
redis.call('ZADD', locked, now + ${leaseMs}, key)
-- No list can show that an object has gone, but a pass that begins after the news has taken it into account.
for _, uid in ipairs(redis.call('ZRANGEBYSCORE', announced, ${goneVersion}, '+inf')) do
  redis.call('ZADD', observed, ${goneVersion}, uid)
  redis.call('PEXPIRE', observed, ${observedMs})
end
-- Left behind if this worker dies, so that the repeated job is not taken for an echo.
redis.call('DEL', announced)
redis.call('ZADD', announced, 1, 'unfinished')
redis.call('PEXPIRE', announced, ${announcedMs})
return {'run', redis.call('HGET', entries, key) or '', queuedAt}`;

const renew = `${names}
if redis.call('GET', lock) ~= token then return 0 end
redis.call('PEXPIRE', lock, ${leaseMs})
redis.call('ZADD', running, now + ${leaseMs}, key)
redis.call('PEXPIRE', running, ${leaseMs})
redis.call('ZADD', locked, now + ${leaseMs}, key)
return 1`;

const end = `${names}
if redis.call('GET', lock) ~= token then return 0 end
local entry, cooldownMs, awaited, coalescingMs = ARGV[4], tonumber(ARGV[5]), ARGV[6], tonumber(ARGV[7])
if entry == '' then redis.call('HDEL', entries, key) else redis.call('HSET', entries, key, entry) end
if cooldownMs > 0 then redis.call('SET', cooldown, 1, 'PX', cooldownMs) end
if coalescingMs > 0 then redis.call('SET', coalescing, awaited, 'PX', coalescingMs) elseif awaited ~= '' then redis.call('DEL', coalescing) end
for index = 8, #ARGV, 1000 do redis.call('ZADD', observed, 'GT', unpack(ARGV, index, math.min(index + 999, #ARGV))) end
redis.call('PEXPIRE', observed, ${observedMs})
local due = {}
redis.call('ZADD', announced, 0, 'unfinished')
if hasUnobserved() then table.insert(due, key) else markHandled() end
redis.call('DEL', lock)
redis.call('ZREM', running, key)
redis.call('ZREM', locked, key)

local called = redis.call('ZRANGEBYSCORE', parked, '-inf', now, 'LIMIT', 0, 1)[1]
if called then
  redis.call('ZADD', parked, now + ${recallMs}, called)
  table.insert(due, called)
elseif not isBusy(groupName) then
  local awaiting = '${redisKey.awaiting('')}' .. groupName
  for _, other in ipairs(redis.call('SMEMBERS', awaiting)) do table.insert(due, other) end
  redis.call('DEL', awaiting)
end
return due`;

const allowRetry = `${names}
local entry = cjson.decode(redis.call('HGET', entries, key) or '{}')
if entry.state ~= 'failed' then return end
entry.inputs = nil
redis.call('HSET', entries, key, cjson.encode(entry))
redis.call('DEL', cooldown)`;

export class Locks {
  readonly #redis: RedisClient;
  readonly #begin: Script<[string, (string | number)?, string?]>;
  readonly #renew: Script<number>;
  readonly #end: Script<string[] | 0>;
  readonly #allowRetry: Script<null>;

  constructor(redis: RedisClient) {
    this.#redis = redis;
    this.#begin = defineScript(redis, 'beginPass', begin);
    this.#renew = defineScript(redis, 'renewLock', renew);
    this.#end = defineScript(redis, 'endPass', end);
    this.#allowRetry = defineScript(redis, 'allowRetry', allowRetry);
  }

  /** A key that was parked for want of room keeps the time of its first wake-up. */
  async begin(key: string, worker: string, groupLimit: number, queuedAt: number): Promise<Beginning> {
    const token = JSON.stringify({ worker, since: Date.now(), nonce: randomUUID() });
    const [kind, detail, since] = await this.#begin(keysOf(key), [key, token, groupOf(key), groupLimit, queuedAt]);
    if (kind === 'run')
      return { kind, lock: { key, token }, previous: parseEntry(String(detail)), queuedAt: Number(since) };
    if (kind === 'locked' || kind === 'cooldown') return { kind, forMs: Number(detail) };
    return { kind: kind as 'echo' | 'parked' };
  }

  async holds({ key, token }: Lock): Promise<boolean> {
    return (await this.#redis.get(redisKey.lock(key))) === token;
  }

  async renew({ key, token }: Lock): Promise<void> {
    await this.#renew(keysOf(key), [key, token]);
  }

  /**
   * Gives the keys that need a job now: this one if it was woken during its pass, and a parked one whose turn it is.
   * Gives undefined, and stores nothing, if the lock was lost.
   */
  async end({ key, token }: Lock, { entry, seen, cooldownMs, coalescing }: Ending): Promise<string[] | undefined> {
    const stored = entry ? JSON.stringify(entry) : '';
    const rest = [Math.floor(cooldownMs), coalescing?.group ?? '', Math.floor(coalescing?.ms ?? 0)];
    const due = await this.#end(keysOf(key), [key, token, groupOf(key), stored, ...rest, ...scored(seen)]);
    return due || undefined;
  }

  /** Lets the next wake-up of a failing key try again, though nothing has changed. */
  async allowRetry(key: string): Promise<void> {
    await this.#allowRetry(keysOf(key), [key]);
  }

  async holders(): Promise<LockHolder[]> {
    const keys = await this.#redis.zrangebyscore(redisKey.locked, '-inf', '+inf');
    const tokens = keys.length > 0 ? await this.#redis.mget(keys.map(redisKey.lock)) : [];
    return keys.flatMap((key, index) => {
      const { worker, since } = JSON.parse(tokens[index] ?? '{}');
      return worker ? [{ key, worker, since }] : [];
    });
  }
}

function keysOf(key: string): string[] {
  const group = groupOf(key);
  const { lock, running, locked, announced, observed, cooldown, parked, parkedGroups, entries } = redisKey;
  const own = [lock(key), running(group), locked, announced(key), observed(key), cooldown(key)];
  return [...own, parked(group), parkedGroups, entries, redisKey.parkedSince];
}
