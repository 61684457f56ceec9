import type { RedisClient } from './connection.ts';

export type Script<Reply> = (keys: readonly string[], args: readonly (string | number)[]) => Promise<Reply>;

/** Scripts may use `now`, Redis's own time in milliseconds, which all workers agree on. */
const preamble = `local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
`;

export function defineScript<Reply>(client: RedisClient, name: string, lua: string): Script<Reply> {
  client.defineCommand(name, { lua: preamble + lua });
  const commands = client as unknown as Record<string, (...args: unknown[]) => Promise<Reply>>;
  return (keys, args) => commands[name]?.(keys.length, keys, args) as Promise<Reply>;
}
