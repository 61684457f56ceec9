import { LRUCache } from 'lru-cache';
import { Pool } from 'undici';
import type { PersistentVolumeSpec } from '../../kube/kinds/core.ts';
import { second } from '../../kube/kinds/duration.ts';
import type { Meter } from '../../queue/ports.ts';
import type { ClassRequest, CreateRequest, Driver, ListedVm, MachineRequest, Traits, Vm, VmStatus } from '../driver.ts';
import { DriverError, hasCode } from '../errors.ts';
import { metered } from '../shared/api-meter.ts';
import { type Reply, readAnswer, unreachable } from './answers.ts';
import { type Answer, type Operation, pathOf } from './protocol.ts';

export interface HttpProvider {
  readonly name: string;
  readonly url: URL;
  readonly token?: string | undefined;
  /** PEM: the authority to trust in place of the public ones, and our own certificate and key. */
  readonly tls?: { readonly ca?: Buffer; readonly cert?: Buffer; readonly key?: Buffer } | undefined;
}

const largestAnswerBytes = 64 * 2 ** 20;

/** A provider in another process. */
export class HttpDriver implements Driver {
  readonly #provider: HttpProvider;
  readonly #meter: Meter;
  readonly #pool: Pool;
  readonly #traits = new LRUCache<string, Traits>({ max: 1000, ttl: 10 * second });

  constructor(provider: HttpProvider, meter: Meter) {
    this.#provider = provider;
    this.#meter = meter;
    this.#pool = new Pool(provider.url.origin, {
      connect: { ...provider.tls },
      maxResponseSize: largestAnswerBytes,
      // The caller's signal is the deadline.
      headersTimeout: 0,
    });
  }

  async traits(request: ClassRequest): Promise<Traits> {
    const { namespace, name, resourceVersion } = request.machineClass.metadata;
    const key = `${namespace}/${name}/${resourceVersion}`;
    const known = this.#traits.get(key);
    if (known) return known;
    const traits = await this.#call('traits', request);
    this.#traits.set(key, traits);
    return traits;
  }

  create(request: CreateRequest): Promise<Vm> {
    return this.#call('create', request, { machine: request.machine, token: request.token });
  }

  initialize(request: MachineRequest): Promise<Vm> {
    return this.#call('initialize', request, { machine: request.machine });
  }

  status(request: MachineRequest): Promise<VmStatus> {
    return this.#call('status', request, { machine: request.machine });
  }

  delete(request: MachineRequest): Promise<Answer<'delete'>> {
    return this.#call('delete', request, { machine: request.machine });
  }

  async list(request: ClassRequest): Promise<ListedVm[]> {
    return (await this.#call('list', request)).vms;
  }

  async volumeIds(request: ClassRequest & { readonly volumes: readonly PersistentVolumeSpec[] }): Promise<string[]> {
    return (await this.#call('volume-ids', request, { volumes: request.volumes })).volumeIds;
  }

  async #call<O extends Operation>(operation: O, request: ClassRequest, rest: object = {}): Promise<Answer<O>> {
    const { machineClass, secret, signal } = request;
    const encoded = Object.entries(secret).map(([key, value]) => [key, value.toString('base64')]);
    const body = JSON.stringify({ machineClass, secret: Object.fromEntries(encoded), ...rest });
    // "No such VM" is an answer to a question, which every creation asks, and no failure of the provider's.
    const answer = await metered(this.#meter, { provider: this.#provider.name, service: operation }, async () => {
      const reply = await this.#post(operation, body, signal);
      try {
        return readAnswer(operation, reply, secret);
      } catch (error) {
        if (hasCode(error, 'NotFound', 'Unimplemented')) return error;
        throw error;
      }
    });
    if (answer instanceof DriverError) throw answer;
    return answer;
  }

  async #post(operation: Operation, body: string, signal: AbortSignal): Promise<Reply> {
    const { url, token } = this.#provider;
    try {
      const response = await this.#pool.request({
        method: 'POST',
        path: url.pathname.replace(/\/$/, '') + pathOf(operation),
        headers: { 'content-type': 'application/json', ...(token && { authorization: `Bearer ${token}` }) },
        body,
        signal,
      });
      return { status: response.statusCode, text: await response.body.text() };
    } catch (error) {
      throw unreachable(url, error, signal);
    }
  }
}
