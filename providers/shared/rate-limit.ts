/** Token buckets that every worker shares. A caller that gets no token is told when to come back, and never sleeps. */
import type { Redis } from 'ioredis';
import { redisKey } from '../../queue/redis/keys.ts';

export interface Limit {
  readonly perSecond: number;
  readonly burst: number;
}

/**
 * The share of a bucket that each kind of caller must leave in it. However many creations ask for a token, work that
 * is under way finds one to finish with, and so does a deletion, which is urgent.
 */
const reserves = { routine: 0.4, 'follow-up': 0.2, urgent: 0 } as const;

export type Priority = keyof typeof reserves;

export interface Claim {
  /** Keeps its place in line when it asks again. */
  readonly waiter: string;
  readonly priority: Priority;
}

export interface Buckets {
  /** Gives 0 if a token was taken, and otherwise the milliseconds until this waiter's turn. */
  take(bucket: string, limit: Limit, claim: Claim): Promise<number>;
  /** As `take`, but takes nothing, and gives 0 only if there is a token for each waiter up to this one. */
  lineUp(bucket: string, limit: Limit, claim: Claim): Promise<number>;
  /** The cloud has throttled us, as it may when others use the account: empty the bucket and refill it more slowly. */
  slowDown(bucket: string, limit: Limit): Promise<void>;
}

/** On Redis' clock, so that workers need not agree on the time. `pace` scales the rate, and recovers within a minute. */
const refill = `
local time = redis.call('TIME')
local now = time[1] * 1000 + time[2] / 1000
local perMs, burst = ARGV[1] / 1000, tonumber(ARGV[2])
local stored = redis.call('HMGET', KEYS[1], 'tokens', 'at', 'pace', 'slowedAt')
local elapsed = math.max(0, now - (stored[2] or 0))
local pace = math.min(1, (stored[3] or 1) + elapsed / 60000)
local tokens = math.min(burst, (stored[1] or burst) + elapsed * perMs * (pace + (stored[3] or 1)) / 2)
local function save()
  redis.call('HSET', KEYS[1], 'tokens', tokens, 'at', now, 'pace', pace)
  redis.call('PEXPIRE', KEYS[1], math.ceil(burst / perMs) + 60000)
end
`;

/**
 * A wait is the time until the waiter's place in line is served, so waiters return one by one, and mostly only once.
 * The line just spaces them: a free token goes to whoever takes it. Waits beyond five minutes are folded back into them.
 *
 * Waiters go away without a word. One that misses its time by 30 s is dropped, and so is the whole line once the bucket
 * has stood full for 10 s. A go-ahead lapses after 3 s, or machines that fail before their call would block the line.
 */
const take = `${refill}
local line, expiries, waiter, needed = KEYS[2], KEYS[3], ARGV[3], tonumber(ARGV[4])
local function leave(who)
  redis.call('ZREM', line, who)
  redis.call('ZREM', expiries, who)
end
if elapsed > burst / (perMs * pace) + 10000 then redis.call('DEL', line, expiries) end
if ARGV[5] == 'line-up' then
  if tokens >= burst then return 0 end
elseif tokens >= needed then
  tokens = tokens - 1
  save()
  leave(waiter)
  return 0
end
for _, gone in ipairs(redis.call('ZRANGEBYSCORE', expiries, '-inf', now, 'LIMIT', 0, 1000)) do leave(gone) end
redis.call('ZADD', line, 'NX', now, waiter)
local wait = math.max(0, math.ceil((redis.call('ZRANK', line, waiter) + needed - tokens) / (perMs * pace)))
if wait > 300000 then wait = 150000 + (wait * 0.618) % 150000 end
if wait == 0 then
  redis.call('ZADD', expiries, 'LT', now + 3000, waiter)
else
  redis.call('ZADD', expiries, now + wait + 30000, waiter)
end
redis.call('PEXPIRE', line, 330000)
redis.call('PEXPIRE', expiries, 330000)
return wait
`;

/** Requests that were in flight together are throttled together, and count as one. */
const slowDown = `${refill}
tokens = 0
if now - (stored[4] or 0) >= 1000 then
  pace = math.max(1 / 16, pace / 2)
  redis.call('HSET', KEYS[1], 'slowedAt', now)
end
save()
`;

export function redisBuckets(redis: Pick<Redis, 'eval'>): Buckets {
  const ask =
    (mode: 'take' | 'line-up'): Buckets['take'] =>
    async (bucket, { perSecond, burst }, { waiter, priority }) => {
      const key = redisKey.bucket(bucket);
      const keys = [key, `${key}:line:${priority}`, `${key}:expiries:${priority}`];
      const needed = 1 + Math.floor(burst * reserves[priority]);
      return Number(await redis.eval(take, keys.length, ...keys, perSecond, burst, waiter, needed, mode));
    };
  return {
    take: ask('take'),
    lineUp: ask('line-up'),
    async slowDown(bucket, { perSecond, burst }): Promise<void> {
      await redis.eval(slowDown, 1, redisKey.bucket(bucket), perSecond, burst);
    },
  };
}
