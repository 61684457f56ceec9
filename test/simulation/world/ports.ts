/** The ports that a worker is handed. Each call goes over the wire. */
import type { KubeApi, Query } from '../../../kube/client/api.ts';
import type { KubeObject, Ref } from '../../../kube/kinds/meta.ts';
import { Pods, type Resource } from '../../../kube/kinds/resources.ts';
import type { Driver, MachineRequest } from '../../../providers/driver.ts';
import type { Notes } from '../../../queue/ports.ts';
import type { ApiServer } from './api-server.ts';
import type { Cloud, Operation } from './cloud.ts';
import type { Redis } from './redis.ts';
import type { Call } from './wire.ts';

export type Send = <T>(call: Call, effect: () => T | Promise<T>) => Promise<T>;

export function apiPort(server: ApiServer, send: Send): KubeApi {
  const call = (verb: string, { kind }: Resource, { namespace, name }: Partial<Ref>, body?: unknown): Call => {
    const isWrite = verb !== 'get' && verb !== 'list';
    return { system: server.id, verb, kind, namespace, name, isWrite, body };
  };
  const list = <T extends KubeObject>(resource: Resource<T>, query: Query = {}): Promise<T[]> =>
    send(call('list', resource, query, query), () => server.list(resource, query));
  return {
    list,
    async *scan(resource, query) {
      yield* await list(resource, query);
    },
    get: (resource, ref) => send(call('get', resource, ref), () => server.get(resource, ref)),
    create: (resource, draft) =>
      send(call('create', resource, draft.metadata, draft), () => server.create(resource, draft)),
    update: (resource, object) =>
      send(call('update', resource, object.metadata, object), () => server.update(resource, object)),
    updateStatus: (resource, object) =>
      send(call('updateStatus', resource, object.metadata, object), () => server.updateStatus(resource, object)),
    delete: (resource, object, options) =>
      send(call('delete', resource, object.metadata, { ...object, options }), () =>
        server.delete(resource, object, options),
      ),
    evict: (pod) => send(call('evict', Pods, pod.metadata, pod), () => server.evict(pod)),
  };
}

export function driverPort(cloud: Cloud, send: Send): Driver {
  const forward = <O extends Operation>(verb: O) =>
    ((body: MachineRequest) => {
      const isWrite = verb === 'create' || verb === 'initialize' || verb === 'delete';
      const { namespace } = body.machineClass.metadata;
      const call = { system: 'cloud', verb, kind: 'VM', namespace, name: body.machine?.metadata.name, isWrite, body };
      return send(call, () => cloud.answer(verb, body));
    }) as unknown as Driver[O];
  return {
    // A driver keeps its traits, so asking is no request.
    traits: (request) => cloud.answer('traits', request),
    create: forward('create'),
    initialize: forward('initialize'),
    status: forward('status'),
    delete: forward('delete'),
    list: forward('list'),
    volumeIds: forward('volumeIds'),
  };
}

export function redisCall(verb: string, kind: string, name?: string, body?: unknown): Call {
  return { system: 'redis', verb, kind, name, isWrite: !/^(get|scan)/.test(verb), body };
}

export function notesPort(redis: Redis, send: Send): Notes {
  return {
    get: (name) => send(redisCall('get', 'Note', name), () => redis.note(name)),
    getMany: (names) => send(redisCall('getMany', 'Note'), () => names.map((name) => redis.note(name))),
    set: (name, value, ttlMs) => send(redisCall('set', 'Note', name, value), () => redis.setNote(name, value, ttlMs)),
    claim: (name, value, ttlMs) =>
      send(redisCall('claim', 'Note', name, value), () => {
        const isFree = redis.note(name) === undefined;
        if (isFree) redis.setNote(name, value, ttlMs);
        return isFree;
      }),
    remove: (name) => send(redisCall('remove', 'Note', name), () => redis.removeNote(name)),
  };
}
