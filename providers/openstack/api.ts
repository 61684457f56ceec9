/** The requests that one driver call sends to Nova, Neutron, Cinder and Glance. */
import { DriverError } from '../errors.ts';
import { type Caller, CloudApi } from '../shared/cloud-api.ts';
import { type Progress, withoutEffect } from '../shared/long-operation.ts';
import { allPages } from '../shared/pages.ts';
import { type RestReply, sendJson } from '../shared/rest.ts';
import { isAbsence, toError } from './errors.ts';
import type { Essentials } from './provider-spec.ts';
import { addressOf, type Service, type Session, type Sessions } from './sessions.ts';
import type { Action, OpenStackServices } from './settings.ts';

/** A collection's key in a list is its kind, in the plural. */
const collections = {
  server: { service: 'Nova', path: '/servers', details: '/detail' },
  flavor: { service: 'Nova', path: '/flavors', details: '' },
  image: { service: 'Glance', path: '/images', details: '' },
  volume: { service: 'Cinder', path: '/volumes', details: '/detail' },
  port: { service: 'Neutron', path: '/ports', details: '' },
  network: { service: 'Neutron', path: '/networks', details: '' },
  security_group: { service: 'Neutron', path: '/security-groups', details: '' },
} satisfies Record<string, { service: Service; path: string; details: string }>;

export type Kind = keyof typeof collections;

export interface Connection extends Pick<Caller, 'request' | 'priority'> {
  readonly essentials: Essentials;
  readonly sessions: Sessions;
  readonly session: Session;
  readonly progress?: Progress | undefined;
}

interface Call {
  readonly verb: string;
  readonly method: 'GET' | 'POST' | 'PUT' | 'DELETE';
  /** After the collection's own. */
  readonly path?: string;
  readonly json?: object;
  readonly mayBeAbsent?: boolean;
}

type Body = Record<string, unknown> | undefined;

const unusable = (what: string): DriverError =>
  new DriverError('Unavailable', `${what}: the answer is not OpenStack's`);

/** Only the marker is taken from a link, whose host is often one that only the cloud itself can reach. */
function markerIn(body: Body, kind: Kind): string | undefined {
  const links = (body?.[`${kind}s_links`] ?? []) as { rel: string; href: string }[];
  const next = links.find(({ rel }) => rel === 'next')?.href ?? body?.next;
  if (typeof next !== 'string') return undefined;
  const marker = new URLSearchParams(next.split('?')[1]).get('marker');
  if (!marker) withoutEffect(unusable(`list the ${kind}s`));
  return marker;
}

export class OpenStack {
  readonly essentials: Essentials;
  /** The project and region. */
  readonly scope: string;
  readonly #connection: Connection;
  readonly #api: CloudApi<Action>;
  #session: Session;

  constructor(services: OpenStackServices, connection: Connection) {
    const { essentials, session, request, priority } = connection;
    this.essentials = essentials;
    this.scope = `${session.account}:${essentials.region}`;
    this.#connection = connection;
    this.#session = session;
    this.#api = new CloudApi(services, { request, priority, provider: 'openstack', scope: this.scope });
  }

  async get<T>(kind: Kind, id: string): Promise<T | undefined> {
    const reply = await this.#send(kind, { verb: 'read', method: 'GET', path: pathOf(id), mayBeAbsent: true });
    const found = (reply.body as Body)?.[kind] as T | undefined;
    if (!found && !isAbsence(reply)) withoutEffect(unusable(`read the ${kind}`));
    return found;
  }

  /** All that `keep` accepts, or an error. A service may ignore a filter or match it loosely, so `keep` must decide. */
  async list<T extends { id: string }>(
    kind: Kind,
    filter: Record<string, string>,
    keep: (item: T) => boolean,
  ): Promise<T[]> {
    const all = await allPages(`list the ${kind}s`, async (marker) => {
      const path = `${collections[kind].details}?${new URLSearchParams({ ...filter, ...(marker && { marker }) })}`;
      const body = (await this.#send(kind, { verb: 'look up', method: 'GET', path })).body as Body;
      const items = body?.[`${kind}s`];
      if (!Array.isArray(items)) withoutEffect(unusable(`list the ${kind}s`));
      return { items: (items as T[]).filter(keep), next: markerIn(body, kind) };
    });
    return [...new Map(all.map((item) => [item.id, item])).values()];
  }

  async create<T extends { id: string }>(kind: Kind, fields: object, beside: object = {}): Promise<T> {
    const { body } = await this.#send(kind, { verb: 'create', method: 'POST', json: { [kind]: fields, ...beside } });
    const made = (body as Body)?.[kind] as T | undefined;
    if (!made?.id) throw unusable(`create the ${kind}`);
    return made;
  }

  async update(kind: Kind, id: string, json: object, part = ''): Promise<void> {
    await this.#send(kind, { verb: 'update', method: 'PUT', path: pathOf(id) + part, json });
  }

  async delete(kind: Kind, id: string): Promise<void> {
    await this.#send(kind, { verb: 'delete', method: 'DELETE', path: pathOf(id), mayBeAbsent: true });
  }

  /** Ends a server that the cloud would otherwise keep for a while, with its volumes, in case it is wanted back. */
  async purge(id: string): Promise<void> {
    const json = { forceDelete: null };
    await this.#send('server', {
      verb: 'delete',
      method: 'POST',
      path: `${pathOf(id)}/action`,
      json,
      mayBeAbsent: true,
    });
  }

  async #send(kind: Kind, call: Call): Promise<RestReply> {
    const action = collections[kind].service.toLowerCase() as Lowercase<Service>;
    const sent = this.#api.call(action, () => this.#exchange(kind, call));
    if (call.method === 'GET') return sent.catch(withoutEffect);
    const reply = await sent;
    const { progress } = this.#connection;
    if (progress) progress.hasChanged = true;
    return reply;
  }

  async #exchange(kind: Kind, call: Call, mayLogIn = true): Promise<RestReply> {
    const { verb, method, path = '', json, mayBeAbsent } = call;
    const { request, sessions } = this.#connection;
    const { service, path: collection } = collections[kind];
    const { token, agent } = this.#session;
    const url = new URL(addressOf(this.#session, service, this.essentials.region) + collection + path);
    const headers = { 'x-auth-token': token, accept: 'application/json' };
    const what = `${verb} the ${kind.replace('_', ' ')}`;
    const rest = { method, url, json, headers, agent, signal: request.signal, checkDeadline: request.checkDeadline };
    const reply = await sendJson(`${service} (${what})`, rest, method !== 'POST');
    if (reply.status < 300 || (mayBeAbsent && isAbsence(reply))) return reply;
    // Callers take `NotFound` for proof that a server is gone.
    if (reply.status === 404 && verb !== 'create') throw unusable(what);
    // Keystone ends tokens early whenever a user's roles change.
    if (reply.status === 401 && mayLogIn) {
      this.#session = await sessions.get(request.secret, this.#session);
      return this.#exchange(kind, call, false);
    }
    throw toError(what, reply, token);
  }
}

function pathOf(id: string): string {
  return `/${encodeURIComponent(id)}`;
}
