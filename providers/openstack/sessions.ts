/** Keystone tokens, each with the catalog that says where the other services are. */
import { LRUCache } from 'lru-cache';
import type { Dispatcher } from 'undici';
import { second } from '../../kube/kinds/duration.ts';
import type { SecretData } from '../driver.ts';
import { DriverError, hasCode } from '../errors.ts';
import { createCloudAgent } from '../shared/agents.ts';
import { withoutEffect } from '../shared/long-operation.ts';
import { sendJson } from '../shared/rest.ts';
import { fingerprintOf } from '../shared/secret-keys.ts';
import { SessionCache } from '../shared/session-cache.ts';
import { guardedLookup, parseServiceUrl } from './addresses.ts';
import { type Credentials, checkCertificates, readCredentials } from './credentials.ts';
import { toError } from './errors.ts';

interface CatalogEntry {
  readonly type: string;
  readonly endpoints?: readonly Partial<Record<'interface' | 'region' | 'region_id' | 'url', string>>[];
}

interface Token {
  readonly issued_at: string;
  readonly expires_at: string;
  readonly project?: { readonly id: string };
  readonly catalog?: readonly CatalogEntry[];
}

export interface Session {
  readonly token: string;
  /** The project, together with the Keystone that vouches for it. */
  readonly account: string;
  readonly catalog: readonly CatalogEntry[];
  readonly agent: Dispatcher;
  readonly lifetimeMs: number;
}

/** Catalogs list some services with their API's version and some without. */
const services = {
  Nova: { types: ['compute'], version: '' },
  Neutron: { types: ['network'], version: '/v2.0' },
  Glance: { types: ['image'], version: '/v2' },
  Cinder: { types: ['volumev3', 'block-storage'], version: '' },
};

export type Service = keyof typeof services;

const loginDeadlineMs = 10 * second;

export function addressOf({ catalog }: Session, service: Service, region: string): string {
  const { types, version } = services[service];
  const url = types
    .flatMap((type) => catalog.filter((entry) => entry.type === type))
    .flatMap(({ endpoints = [] }) => endpoints)
    .find((each) => each.interface === 'public' && [each.region, each.region_id].includes(region))?.url;
  if (!url) throw new DriverError('InvalidArgument', `the catalog has no public ${service} in the region ${region}`);
  const address = parseServiceUrl(`the catalog's address of ${service}`, url);
  return address.endsWith(version) ? address : address + version;
}

export class Sessions {
  readonly #open = new SessionCache<Session>();
  /** Every machine would try a wrong password by itself, and Keystone locks a user out after a few tries. */
  readonly #refused = new LRUCache<string, DriverError>({ max: 1000, ttl: 30 * second });

  /** `ended` is a session that a service no longer takes. */
  get(secret: SecretData, ended?: Session): Promise<Session> {
    const credentials = readCredentials(secret);
    const key = fingerprintOf(credentials);
    if (ended) this.#open.forget(key, ended);
    return this.#open.get(key, async () => {
      const refusal = this.#refused.get(key);
      if (refusal) throw refusal;
      return logIn(credentials).catch((error: unknown) => {
        if (hasCode(error, 'Unauthenticated')) this.#refused.set(key, error);
        return withoutEffect(error);
      });
    });
  }
}

async function logIn({ keystone, auth, tls }: Credentials): Promise<Session> {
  checkCertificates(tls);
  const agent = createCloudAgent({ ...tls, lookup: guardedLookup() });
  const url = new URL(`${keystone}/auth/tokens`);
  const signal = AbortSignal.timeout(loginDeadlineMs);
  const reply = await sendJson('Keystone', { method: 'POST', url, json: { auth }, agent, signal });
  if (reply.status === 404) throw new DriverError('InvalidArgument', "there is no Keystone at the Secret's authURL");
  if (reply.status >= 300) throw toError('log in to Keystone', reply);
  const token = reply.headers['x-subject-token'];
  const { issued_at = '', expires_at = '', project, catalog } = (reply.body as { token?: Token })?.token ?? {};
  if (typeof token !== 'string' || !project?.id || !Array.isArray(catalog)) {
    throw new DriverError('Unavailable', 'log in to Keystone: the answer has no token for a project, or no catalog');
  }
  const lifetimeMs = Date.parse(expires_at) - Date.parse(issued_at);
  return { token, account: fingerprintOf([keystone, project.id]), catalog, agent, lifetimeMs };
}
