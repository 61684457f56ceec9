import type { Services, Target } from '../../../functions/runtime/services.ts';
import { secretTargetId } from '../../../kube/rules/key.ts';
import type { Log, Meter } from '../../../queue/ports.ts';
import type { ApiServer } from './api-server.ts';
import type { Cloud } from './cloud.ts';
import { apiPort, driverPort, notesPort, redisCall, type Send } from './ports.ts';
import type { Queue } from './queue.ts';
import type { Redis } from './redis.ts';

export interface Surroundings extends Pick<Services, 'settings' | 'clock' | 'random'> {
  readonly control: ApiServer;
  readonly defaultTarget: ApiServer | 'none' | undefined;
  /** By id, which is all that a kubeconfig holds here. */
  readonly servers: ReadonlyMap<string, ApiServer>;
  /** By the name that a class gives as its `provider`. */
  readonly clouds: ReadonlyMap<string, Cloud>;
  readonly redis: Redis;
  readonly queue: Queue;
  readonly logs: { at: number; level: keyof Log; message: string; fields: object }[];
  readonly measurements: { name: string; labels: object; value: number }[];
}

/** What a host would hand one worker. */
export function servicesFor(world: Surroundings, send: Send): Services {
  const { settings, clock, random, redis, queue, defaultTarget } = world;
  const targets = new Map<string, Target>();
  const open = (server: ApiServer, id = server.id): Target => {
    const target = targets.get(`${server.id}/${id}`) ?? { id, server: server.id, api: apiPort(server, send) };
    targets.set(`${server.id}/${id}`, target);
    return target;
  };
  const logAt = (level: keyof Log) => (fields: object, message: string) =>
    void world.logs.push({ at: clock.now(), level, message, fields });
  const measure: Meter['count'] = (name, labels = {}, value = 1) =>
    void world.measurements.push({ name, labels, value });
  const opened = new Map<string, Target>();

  return {
    ...{ settings, clock, random },
    log: { debug: logAt('debug'), info: logAt('info'), warn: logAt('warn'), error: logAt('error') },
    meter: { count: measure, observe: measure, set: measure },
    connections: {
      control: open(world.control).api,
      defaultTarget: typeof defaultTarget === 'object' ? open(defaultTarget) : defaultTarget,
      connected: (namespace, version) => opened.get(`${namespace} ${version}`),
      connect(kubeconfig, namespace, version) {
        const server = world.servers.get(kubeconfig.toString());
        if (!server) throw new Error('it names no API server');
        const target = open(server, secretTargetId(namespace));
        opened.set(`${namespace} ${version}`, target);
        return target;
      },
    },
    async drivers(provider) {
      const cloud = world.clouds.get(provider);
      return cloud && driverPort(cloud, send);
    },
    notes: notesPort(redis, send),
    waker: {
      wake: (wakeUps) =>
        send(redisCall('wake', 'Job', wakeUps.map(({ key }) => key).join(), wakeUps), () => {
          for (const wakeUp of wakeUps) queue.wake(wakeUp);
        }),
    },
    entries: {
      getMany: (keys) => send(redisCall('getMany', 'Entry'), () => keys.map((key) => redis.data.entries.get(key))),
      async *scan() {
        yield* await send(redisCall('scan', 'Entry'), () => [...redis.data.entries]);
      },
    },
    history: {
      add: async (key, item) => redis.remember(key, item),
      read: async (key) => redis.data.history.get(key) ?? [],
    },
  };
}
