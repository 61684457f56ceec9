/** The pages on a real Redis, with a made-up fleet in place of an API server. */
import { defaultSettings } from '../../functions/runtime/settings.ts';
import { createPages } from '../../inspect/pages/app.ts';
import { addPages } from '../../inspect/pages/mount.ts';
import { beginSnapshot } from '../../inspect/snapshot.ts';
import { SnapshotReader } from '../../inspect/snapshot-reader.ts';
import { KubeError } from '../../kube/client/errors.ts';
import { clusterStatusNote } from '../../kube/rules/cluster-status.ts';
import { openBackend } from '../../queue/redis/backend.ts';
import { whenReady } from '../../queue/redis/connection.ts';
import { redisKey } from '../../queue/redis/keys.ts';
import { parseRedisUrl } from '../../queue/redis/url.ts';
import { createApp } from '../../webhooks/app.ts';
import { isToken } from '../../webhooks/tokens.ts';
import { consentIn } from './fleet.ts';

const log = { debug() {}, info() {}, warn() {}, error() {} };
export const token = 'open-sesame';
export const bearer = { authorization: `Bearer ${token}` };

/**
 * Empties the Redis. `cluster.objects` is what the API server lists; without any, it is down. While `cluster.frozen`
 * is a promise, listings wait for it. `cluster.now` stops the snapshots' clock, and undefined lets it run.
 */
export async function servePages(t, redis, objects) {
  const backend = openBackend({ address: parseRedisUrl(redis.url) }, log);
  t.teardown(() => backend.close());
  await whenReady(backend.redis, 60_000);
  await backend.redis.flushall();

  const cluster = { objects, listings: 0, now: Date.now() };
  const fill = (tally) => {
    if (!cluster.objects) throw new KubeError({ status: 0, reason: 'NoAnswer', message: 'connect ECONNREFUSED' });
    for (const object of cluster.objects) tally.add(object);
    return tally;
  };
  const list = async (begin) => {
    cluster.listings++;
    const tally = begin();
    await cluster.frozen;
    return { sink: fill(tally), unread: [] };
  };
  const clock = { now: () => cluster.now ?? Date.now() };
  const services = { log, list, clock, notes: backend.notes, settings: defaultSettings, pollPeriod: 60_000 };
  const newApp = () => {
    const snapshots = new SnapshotReader(services);
    const app = createApp(log);
    addPages(app, () => createPages(createApp(log), { backend, snapshots, token, isToken, log, waker: backend.jobs }));
    return app;
  };
  const replica = () => {
    const app = newApp();
    return (url, headers = bearer, options = {}) => app.inject({ url, headers, ...options });
  };

  return {
    ...{ backend, cluster, services, replica, ask: replica() },
    poll: (unread) => fill(beginSnapshot(services)).publish(unread),
    setState: (namespace, state) =>
      backend.notes.set(
        clusterStatusNote(namespace),
        JSON.stringify({ consent: consentIn(state, namespace) }),
        600_000,
      ),
    setPass: (key, entry) => backend.redis.hset(redisKey.entries, key, JSON.stringify(entry)),
    /** Gives the URL. */
    async listen() {
      const app = newApp();
      t.teardown(() => void app.server.close().closeAllConnections());
      cluster.now = undefined;
      return app.listen({ host: '127.0.0.1', port: 0 });
    },
  };
}
