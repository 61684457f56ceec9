/** The requests that one driver call sends to Azure Resource Manager. */
import { second } from '../../kube/kinds/duration.ts';
import { Deferred, DriverError } from '../errors.ts';
import { type Caller, CloudApi } from '../shared/cloud-api.ts';
import { type Progress, withoutEffect } from '../shared/long-operation.ts';
import { allPages } from '../shared/pages.ts';
import { removeSecrets } from '../shared/redact.ts';
import { sendJson, throttled } from '../shared/rest.ts';
import { type AzureError, toDriverError } from './errors.ts';
import type { Essentials } from './provider-spec.ts';
import { type Kind, kinds, type Ref, type Resource, type Tagged } from './resources.ts';
import type { Session } from './sessions.ts';
import { type Action, type AzureServices, cloudHosts } from './settings.ts';

export interface Connection extends Pick<Caller, 'request' | 'priority'> {
  readonly essentials: Essentials;
  readonly session: Session;
  readonly progress?: Progress | undefined;
}

interface Call {
  /** For messages, such as `read the image`. */
  readonly what: string;
  readonly action: Action;
  /** The label that upstream's metrics give it. */
  readonly service: string;
  readonly method: 'GET' | 'PUT' | 'POST' | 'DELETE';
  readonly path: string;
  readonly query: Record<string, string>;
  readonly json?: unknown;
  readonly headers?: Record<string, string>;
  /** Azure's codes that are an answer rather than a failure. */
  readonly expected?: readonly string[];
}

interface Answer<T> {
  readonly body?: T | undefined;
  readonly refusal?: string | undefined;
}

export interface Listed extends Ref, Tagged {
  readonly group: string;
  readonly location: string | undefined;
}

interface GraphRow extends Tagged {
  readonly id: string;
  readonly type: string;
  readonly name: string;
  readonly location?: string;
}

interface GraphPage {
  readonly data?: readonly GraphRow[];
  readonly $skipToken?: string;
  readonly resultTruncated?: string;
}

/** Only these prove that something is absent. A wrong subscription, or a proxy, answers 404 too. */
const absent = ['ResourceNotFound', 'NotFound', 'ResourceGroupNotFound'];
const busyWaitMs = 5 * second;

export const encodePath = (...segments: string[]): string => `/${segments.map(encodeURIComponent).join('/')}`;

export class Arm {
  readonly essentials: Essentials;
  readonly session: Session;
  readonly #services: AzureServices;
  readonly #connection: Connection;
  readonly #api: CloudApi<Action>;
  readonly #origin: string;

  constructor(services: AzureServices, connection: Connection, api?: CloudApi<Action>) {
    const { essentials, session, request, priority } = connection;
    this.essentials = essentials;
    this.session = session;
    this.#services = services;
    this.#connection = connection;
    this.#api = api ?? new CloudApi(services, { request, priority, provider: 'azure', scope: session.account });
    const address = services.settings.endpoints.endpoint?.href ?? `https://${cloudHosts[essentials.cloud].management}`;
    this.#origin = address.replace(/\/$/, '');
  }

  /** The same call's requests, sent to another resource group. Gives this very object if the group is its own. */
  inGroup(resourceGroup: string): Arm {
    if (resourceGroup.toLowerCase() === this.essentials.resourceGroup.toLowerCase()) return this;
    const essentials = { ...this.essentials, resourceGroup };
    return new Arm(this.#services, { ...this.#connection, essentials }, this.#api);
  }

  idOf(type: string, name: string, group = this.essentials.resourceGroup): string {
    return `/subscriptions/${this.session.subscription}/resourceGroups/${group}/providers/${type}/${name}`;
  }

  async get(ref: Ref): Promise<Resource | undefined> {
    const target = this.#target(ref);
    const query = ref.kind === 'VM' ? { ...target.query, $expand: 'instanceView' } : target.query;
    const what = `read the ${ref.kind}`;
    const resource = await this.read<Resource>({
      what,
      service: `${kinds[ref.kind].service}_get`,
      path: target.path,
      query,
    });
    if (resource && !resource.properties) withoutEffect(new DriverError('Unavailable', `${what}: the answer is empty`));
    return resource;
  }

  /** Gives the resource if Azure shows it at once. A VM that exists is left as it is, since most of it is immutable. */
  async put(ref: Ref, json: object): Promise<Resource | undefined> {
    const { body } = await this.send<Resource>({
      ...this.#target(ref),
      what: `create the ${ref.kind}`,
      service: `${kinds[ref.kind].service}_create`,
      action: ref.kind === 'NIC' ? 'network' : 'write',
      method: 'PUT',
      json,
      ...(ref.kind === 'VM' && {
        headers: { 'if-none-match': '*' },
        expected: ['PreconditionFailed', 'PropertyChangeNotAllowed'],
      }),
    });
    return body?.properties && body;
  }

  /** Says whether Azure has begun. It holds a NIC for three minutes after any attempt to create a VM with it. */
  async delete(ref: Ref): Promise<boolean> {
    const { refusal } = await this.send({
      ...this.#target(ref),
      what: `delete the ${ref.kind}`,
      service: `${kinds[ref.kind].service}_delete`,
      action: ref.kind === 'NIC' ? 'network' : 'delete',
      method: 'DELETE',
      expected: [...absent, 'NicReservedForAnotherVm'],
    });
    return refusal !== 'NicReservedForAnotherVm';
  }

  /** The VMs, NICs and machine disks whose names start with `prefix`, as Resource Graph knows them. It lags. */
  search(prefix = '', scope: 'resource group' | 'subscription' = 'resource group'): Promise<Listed[]> {
    const quote = JSON.stringify;
    const types = new Map(Object.entries(kinds).map(([kind, { type }]) => [type.toLowerCase(), kind as Kind]));
    const query = [
      'Resources',
      ...(scope === 'subscription' ? [] : [`where resourceGroup =~ ${quote(this.essentials.resourceGroup)}`]),
      `where type in~ (${[...types.keys()].map((type) => quote(type))})`,
      `where type !~ ${quote(kinds.disk.type)} or name endswith "-disk"`,
      ...(prefix ? [`where name startswith ${quote(prefix)}`] : []),
      // Without the id there is no paging, and without an order the pages overlap.
      'project id, type, name, location, tags',
      'order by id asc',
    ].join(' | ');
    const what = `list the ${scope}`;
    return allPages(what, async ($skipToken) => {
      const options = { $top: 1000, $skipToken, resultFormat: 'objectArray' };
      const { body } = await this.send<GraphPage>({
        what,
        action: 'query',
        service: 'resource_graph_query',
        method: 'POST',
        path: '/providers/Microsoft.ResourceGraph/resources',
        query: { 'api-version': '2022-10-01' },
        json: { subscriptions: [this.session.subscription], query, options },
      });
      if (!Array.isArray(body?.data) || (body.resultTruncated === 'true' && !body.$skipToken)) {
        withoutEffect(new DriverError('Unavailable', `${what}: the answer is incomplete`));
      }
      const items = body.data.flatMap(({ id, type, name, location, tags }) => {
        const kind = types.get(type.toLowerCase());
        const group = id.split('/')[4] ?? this.essentials.resourceGroup;
        return kind ? [{ kind, name, group, location, tags }] : [];
      });
      return { items, next: body.$skipToken };
    });
  }

  /** Undefined if Azure says that there is no such thing. */
  async read<T>(call: Pick<Call, 'what' | 'service' | 'path' | 'query'>): Promise<T | undefined> {
    const { body, refusal } = await this.send<T>({ ...call, action: 'read', method: 'GET', expected: absent });
    if (!refusal && !body) withoutEffect(new DriverError('Unavailable', `${call.what}: the answer is empty`));
    return body;
  }

  async send<T>(call: Call): Promise<Answer<T>> {
    const { action, service } = call;
    const sent = this.#api.call(
      action,
      () => this.#exchange<T>(call),
      action === 'read' ? undefined : 'urgent',
      service,
    );
    const isRead = action === 'read' || action === 'query';
    const answer = await (isRead ? sent.catch(withoutEffect) : sent);
    if (answer === 'busy')
      throw new Deferred(`Azure is busy with another operation, and cannot ${call.what} yet`, busyWaitMs);
    const { progress } = this.#connection;
    if (progress && !isRead) progress.hasChanged = true;
    return answer;
  }

  async #exchange<T>({ what, method, path, query, json, headers, expected = [] }: Call): Promise<Answer<T> | 'busy'> {
    const { signal, checkDeadline } = this.#connection.request;
    const { accessToken, forget } = this.session;
    const url = new URL(`${this.#origin}${path}?${new URLSearchParams(query)}`);
    const authorized = { authorization: `Bearer ${accessToken}`, ...headers };
    const rest = { method, url, json, signal, checkDeadline, headers: authorized };
    const { status, body, headers: received } = await sendJson(`Azure (${what})`, rest, method !== 'PUT');
    if (status >= 200 && status < 300) return { body: body as T };
    const error = (body as { error?: AzureError } | undefined)?.error ?? {};
    const code = String(error.code ?? '');
    if (expected.includes(code)) return { refusal: code };
    // Network also answers 429 while a subnet is being changed, which is no reason to slow the account down.
    if (/^RetryableError|^AnotherOperationInProgress$/.test(code)) return 'busy';
    if (status === 429) throw throttled(`Azure is throttling requests to ${what}`, received['retry-after']);
    if (status === 401) forget();
    const requestId = received['x-ms-request-id']?.toString();
    // The token is in no Secret, so nobody else would remove it.
    const message = removeSecrets(String(error.message ?? '').slice(0, 2000), { token: Buffer.from(accessToken) });
    throw toDriverError(what, { code, message, status, requestId });
  }

  #target({ kind, name }: Ref): Pick<Call, 'path' | 'query'> {
    const { type, version } = kinds[kind];
    return { path: encodePath(...this.idOf(type, name).split('/').slice(1)), query: { 'api-version': version } };
  }
}
