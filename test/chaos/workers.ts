/** Catches a worker in mid-pass, and times how long its keys then lie idle. */
import { redisKey } from '../../queue/redis/keys.ts';
import { Locks } from '../../queue/redis/locks.ts';
import { until } from '../support/until.ts';

/** The keys whose locks each of these workers holds, by the sandbox's name for it. */
async function heldKeys(sandbox, workers) {
  const holders = await new Locks(sandbox.redis).holders();
  const keysOf = (name) => holders.filter(({ worker }) => worker.includes(`-${sandbox.pidOf(name)}-`));
  return workers.map((name) => ({ name, keys: keysOf(name).map(({ key }) => key) }));
}

/** The worker with the most passes under way, once any has one over a Machine. Another fault may prevent that. */
export async function busiest(sandbox, workers) {
  const isBusy = ({ keys }) => keys.some((key) => key.startsWith('Machine/'));
  const read = async () => {
    const held = sandbox.redis.status === 'ready' ? await heldKeys(sandbox, workers) : [];
    return held.sort((a, b) => b.keys.length - a.keys.length).find(isBusy)?.name;
  };
  return until('a worker is busy', read, { timeout: 1500, every: 20 }).catch(() => workers[0]);
}

/**
 * Kills a worker outright. Gives the keys that it held, and `resumed`: the seconds from its death until a new pass has
 * begun over the last of them. Redis must stay up meanwhile, since it is Redis that reports each lock being taken.
 */
export async function killInMidPass(sandbox, name) {
  const channel = `__keyspace@0__:${redisKey.lock('')}`;
  const takenAt = new Map();
  const listener = sandbox.redis.duplicate().on('error', () => {});
  await sandbox.redis.config('SET', 'notify-keyspace-events', 'K$');
  await listener.psubscribe(`${channel}*`);

  const diedAt = performance.now();
  await sandbox.kill(name);
  const [{ keys }] = await heldKeys(sandbox, [name]);
  listener.on('pmessage', (_pattern, source) => {
    const key = source.slice(channel.length);
    if (keys.includes(key) && !takenAt.has(key)) takenAt.set(key, performance.now());
  });

  const idle = () => keys.filter((key) => !takenAt.has(key));
  const resumed = until(`the keys of the dead ${name} are taken up`, idle, ({ length }) => length === 0)
    .then(() => (Math.max(diedAt, ...takenAt.values()) - diedAt) / 1000)
    .finally(() => listener.disconnect());
  return { keys, resumed };
}
