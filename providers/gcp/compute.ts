/** The Compute Engine requests of one driver call, in one zone. Five calls do not justify the SDK's memory. */
import { createHash } from 'node:crypto';
import * as z from 'zod';
import { DriverError } from '../errors.ts';
import { type Caller, CloudApi } from '../shared/cloud-api.ts';
import { allPages } from '../shared/pages.ts';
import { sendJson } from '../shared/rest.ts';
import { refusalOf, toDriverError } from './errors.ts';
import type { Session } from './sessions.ts';
import type { Action, GcpServices } from './settings.ts';

export interface Place {
  readonly project: string;
  readonly zone: string;
}

const instance = z.object({
  id: z.string(),
  name: z.string(),
  status: z.string(),
  tags: z.object({ items: z.array(z.string()).optional() }).optional(),
  labels: z.record(z.string(), z.string()).optional(),
  networkInterfaces: z.array(z.object({ networkIP: z.string().optional() })).optional(),
});

/** A whole instance includes its user data, which would make a list huge. */
const instanceFields = 'id,name,status,tags/items,labels,networkInterfaces/networkIP';

/** An empty page has no `items`, so only `kind` tells it from some other server's `{}`. */
const instanceList = z.object({
  kind: z.literal('compute#instanceList'),
  items: z.array(instance).default([]),
  nextPageToken: z.string().optional(),
});

const operation = z.object({
  name: z.string(),
  operationType: z.string(),
  targetLink: z.string(),
  status: z.string(),
  endTime: z.string().optional(),
  error: z.object({ errors: z.array(z.object({ code: z.string(), message: z.string().default('') })) }).optional(),
});

export type Instance = z.output<typeof instance>;
export type Operation = z.output<typeof operation>;

interface Call {
  readonly method: 'GET' | 'POST' | 'DELETE';
  readonly path: string;
  readonly query?: Record<string, string>;
  readonly json?: object;
  /** Google's reasons that give undefined instead of an error, when they are about the instance or operation itself. */
  readonly expected?: readonly string[];
}

export class Compute {
  readonly place: Place;
  readonly #services: GcpServices;
  readonly #session: Session;
  readonly #caller: Pick<Caller, 'request' | 'priority'>;

  constructor(services: GcpServices, session: Session, place: Place, caller: Pick<Caller, 'request' | 'priority'>) {
    this.place = place;
    this.#services = services;
    this.#session = session;
    this.#caller = caller;
  }

  instance(name: string): Promise<Instance | undefined> {
    const query = { fields: instanceFields };
    return this.#send('instance_get', instance, {
      method: 'GET',
      path: `instances/${name}`,
      query,
      expected: ['notFound'],
    });
  }

  instances(): Promise<Instance[]> {
    return allPages('instance_list', async (pageToken) => {
      const query = {
        maxResults: '500',
        fields: `kind,nextPageToken,items(${instanceFields})`,
        ...(pageToken && { pageToken }),
      };
      const page = await this.#send('instance_list', instanceList, { method: 'GET', path: 'instances', query });
      return { items: page?.items ?? [], next: page?.nextPageToken };
    });
  }

  operation(name: string): Promise<Operation | undefined> {
    return this.#send('operations_get', operation, {
      method: 'GET',
      path: `operations/${name}`,
      expected: ['notFound'],
    });
  }

  /** A repeat with the same `key` gives the first request's operation. Undefined if the name is taken. */
  insert(json: object, key: string): Promise<Operation | undefined> {
    const query = { requestId: uuidOf(`insert/${key}`) };
    return this.#send('instance_create', operation, {
      method: 'POST',
      path: 'instances',
      query,
      json,
      expected: ['alreadyExists'],
    });
  }

  /** Undefined if there is nothing to follow: the instance has gone, or another operation holds it. */
  delete(name: string, key: string): Promise<Operation | undefined> {
    const query = { requestId: uuidOf(`delete/${key}`) };
    const expected = ['notFound', 'resourceNotReady'];
    return this.#send('instance_delete', operation, { method: 'DELETE', path: `instances/${name}`, query, expected });
  }

  #send<T>(
    action: Action,
    schema: z.ZodType<T>,
    { method, path, query, json, expected = [] }: Call,
  ): Promise<T | undefined> {
    const { project, zone } = this.place;
    const session = this.#session;
    const base = this.#services.settings.endpoints.endpoint?.href ?? 'https://compute.googleapis.com';
    const url = new URL(`${base.replace(/\/$/, '')}/compute/v1/projects/${project}/zones/${zone}/${path}`);
    url.search = `${new URLSearchParams(query)}`;
    const headers = { authorization: `Bearer ${session.token}` };
    const scope = `${session.provenProjects.has(project) ? project : session.fingerprint}:${zone.replace(/-\w+$/, '')}`;
    const send = async (): Promise<T | undefined> => {
      const { signal, checkDeadline } = this.#caller.request;
      const reply = await sendJson('Compute Engine', { method, url, headers, json, signal, checkDeadline });
      const { reasons = [], message = '' } = refusalOf(reply) ?? {};
      // A project that does not exist is `notFound` too, and that must never pass for "no such VM".
      const isAnswer =
        reasons.some((reason) => expected.includes(reason)) && /\/(instances|operations)\//.test(message);
      if (reply.status === 401) session.drop();
      if (reply.status !== 200 && !isAnswer) throw toDriverError(action, reply);
      session.provenProjects.add(project);
      if (isAnswer) return undefined;
      const parsed = schema.safeParse(reply.body);
      if (parsed.success) return parsed.data;
      throw new DriverError('Unavailable', `${action}: the answer is not one of Compute Engine's`);
    };
    const api = new CloudApi(this.#services, { ...this.#caller, provider: 'gcp', scope });
    return api.call(action, send, action === 'instance_get' || action === 'operations_get' ? undefined : 'urgent');
  }
}

function uuidOf(key: string): string {
  const hex = createHash('sha256').update(key).digest('hex');
  return hex.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, '$1-$2-4$3-8$4-$5');
}
