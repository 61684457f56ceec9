/** Who is working, what is paused, and which keys wait for room. */

import type { RedisClient } from './connection.ts';
import { redisKey, wholePool } from './keys.ts';
import { recallMs } from './locks.ts';
import { defineScript, type Script } from './script.ts';

export interface WorkerInfo {
  readonly id: string;
  readonly startedAt: number;
  /** Passes that it adds to each concurrency group's limit. */
  readonly slots: number;
  readonly active: number;
  readonly passes: number;
  /** Its own clock minus the control API server's. Absent until that has answered. */
  readonly clockSkewMs?: number | undefined;
}

/** A pause is an annotation on the Namespace. These are from when it was kept in Redis, and hold until resumed. */
export interface Pause {
  /** Undefined for the whole pool. */
  readonly scope: string | undefined;
  readonly since: number;
}

export interface Beat {
  /** The slots of all live workers. */
  readonly groupLimit: number;
  /** Parked keys for which there is room again. */
  readonly called: string[];
}

const silenceMs = 5000;
const clockOffsetMs = 3_600_000;

const liveWorkers = `local live, silent = {}, {}
local fields = redis.call('HGETALL', KEYS[1])
for index = 1, #fields, 2 do
  local worker = cjson.decode(fields[index + 1])
  table.insert(worker.seenAt + ${silenceMs} < now and silent or live, worker)
end
`;

const beat = `local workers, parkedGroups, locked, clockOffset = unpack(KEYS)
local me = cjson.decode(ARGV[1])
me.seenAt = now
redis.call('HSET', workers, me.id, cjson.encode(me))
if me.clockSkewMs then redis.call('SET', clockOffset, ARGV[2] - now, 'PX', ${clockOffsetMs}) end
redis.call('ZREMRANGEBYSCORE', locked, '-inf', now)
${liveWorkers}
for _, worker in ipairs(silent) do redis.call('HDEL', workers, worker.id) end
local limit = 0
for _, worker in ipairs(live) do limit = limit + worker.slots end

local called = {}
for _, group in ipairs(redis.call('SMEMBERS', parkedGroups)) do
  local parked = '${redisKey.parked('')}' .. group
  if redis.call('EXISTS', parked) == 0 then
    redis.call('SREM', parkedGroups, group)
  else
    local running = redis.call('ZCOUNT', '${redisKey.running('')}' .. group, now, '+inf')
    local room = limit - running - redis.call('ZCOUNT', parked, now + 1, '+inf')
    -- Keys that let another group finish look like called ones. The end of one pass calls the next that is due.
    if running == 0 then room = math.max(room, 1) end
    for _, key in ipairs(redis.call('ZRANGEBYSCORE', parked, '-inf', now, 'LIMIT', 0, math.max(room, 0))) do
      redis.call('ZADD', parked, now + ${recallMs}, key)
      table.insert(called, key)
    end
  end
end
return {limit, called}`;

export class Pool {
  readonly #redis: RedisClient;
  readonly #beat: Script<[number, string[]]>;
  readonly #workers: Script<string[]>;
  readonly #time: Script<number | null>;

  constructor(redis: RedisClient) {
    this.#redis = redis;
    this.#beat = defineScript(redis, 'beat', beat);
    const encoded = 'for index, worker in ipairs(live) do live[index] = cjson.encode(worker) end return live';
    this.#workers = defineScript(redis, 'liveWorkers', liveWorkers + encoded);
    this.#time = defineScript(
      redis,
      'poolTime',
      "local offset = redis.call('GET', KEYS[1]) return offset and now + offset",
    );
  }

  async beat(worker: WorkerInfo): Promise<Beat> {
    const { workers, parkedGroups, locked, clockOffset } = redisKey;
    const keys = [workers, parkedGroups, locked, clockOffset];
    const [groupLimit, called] = await this.#beat(keys, [JSON.stringify(worker), Date.now()]);
    return { groupLimit, called };
  }

  async leave(id: string): Promise<void> {
    await this.#redis.hdel(redisKey.workers, id);
  }

  async workers(): Promise<WorkerInfo[]> {
    return (await this.#workers([redisKey.workers], [])).map((text): WorkerInfo => JSON.parse(text));
  }

  /** The time that the workers go by, if one has been alive within the hour. */
  async time(): Promise<number | undefined> {
    return (await this.#time([redisKey.clockOffset], [])) ?? undefined;
  }

  /** Says whether there was such a pause. */
  async resume(scope?: string): Promise<boolean> {
    return (await this.#redis.hdel(redisKey.paused, scope ?? wholePool)) > 0;
  }

  async pauses(): Promise<Pause[]> {
    const fields = Object.entries(await this.#redis.hgetall(redisKey.paused));
    return fields.map(([scope, since]) => ({ scope: scope === wholePool ? undefined : scope, since: Number(since) }));
  }

  async isPaused(scope: string): Promise<boolean> {
    return (await this.#redis.hmget(redisKey.paused, wholePool, scope)).some(Boolean);
  }

  async oldestParkedAt(): Promise<number | undefined> {
    const [, since] = await this.#redis.zrange(redisKey.parkedSince, 0, '0', 'WITHSCORES');
    return since === undefined ? undefined : Number(since);
  }

  /** Keys that wait for room in their group, or for another group to finish. */
  async parked(): Promise<string[]> {
    const groups = await this.#redis.smembers(redisKey.parkedGroups);
    return (
      await Promise.all(groups.map((group) => this.#redis.zrangebyscore(redisKey.parked(group), '-inf', '+inf')))
    ).flat();
  }
}
