/** Redis's contents as plain data, which a test can read, adjust and store again. */

const pairs = (flat) => flat.flatMap((name, index) => (index % 2 ? [] : [[name, flat[index + 1]]]));

const types = {
  string: { read: (redis, key) => redis.get(key), write: (redis, key, value) => redis.set(key, value) },
  hash: { read: (redis, key) => redis.hgetall(key), write: (redis, key, value) => redis.hset(key, value) },
  list: { read: (redis, key) => redis.lrange(key, 0, -1), write: (redis, key, value) => redis.rpush(key, value) },
  set: { read: (redis, key) => redis.smembers(key), write: (redis, key, value) => redis.sadd(key, value) },
  zset: {
    read: async (redis, key) => Object.fromEntries(pairs(await redis.zrange(key, 0, -1, 'WITHSCORES'))),
    write: (redis, key, value) =>
      redis.zadd(key, ...Object.entries(value).flatMap(([member, score]) => [score, member])),
  },
  // BullMQ's log of events, which nothing reads back.
  stream: { read: async () => undefined },
};

export async function readRedis(redis) {
  const dump = {};
  for (const key of (await redis.keys('*')).sort()) {
    const [type, ttlMs] = await Promise.all([redis.type(key), redis.pttl(key)]);
    const value = type === 'none' ? undefined : await types[type].read(redis, key);
    if (value) dump[key] = { [type]: value, ttlMs: ttlMs > 0 ? ttlMs : undefined };
  }
  return dump;
}

/** Replaces all that Redis holds, in one transaction. */
export async function writeRedis(redis, dump) {
  const transaction = redis.multi().flushall();
  for (const [key, { ttlMs, ...typed }] of Object.entries(dump)) {
    const [[type, value]] = Object.entries(typed);
    types[type].write(transaction, key, value);
    if (ttlMs) transaction.pexpire(key, ttlMs);
  }
  for (const [error] of await transaction.exec()) if (error) throw error;
}
