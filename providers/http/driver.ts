import { LRUCache } from 'lru-cache';
import type { Dispatcher } from 'undici';
import type { PersistentVolumeSpec } from '../../kube/kinds/core.ts';
import { second } from '../../kube/kinds/duration.ts';
import type { Meter } from '../../queue/ports.ts';
import type { ClassRequest, CreateRequest, Driver, ListedVm, MachineRequest, Traits, Vm, VmStatus } from '../driver.ts';
import { DriverError, hasCode, InProgress } from '../errors.ts';
import { createDirectAgent } from '../shared/agents.ts';
import { metered } from '../shared/api-meter.ts';
import { sendJson } from '../shared/rest.ts';
import { readAnswer } from './answers.ts';
import { type Answer, type Operation, pathOf } from './protocol.ts';
import { encodeRequest } from './request-body.ts';

export interface HttpProvider {
  readonly name: string;
  readonly url: URL;
  readonly token?: string | undefined;
  /** PEM: the authority to trust in place of the public ones, and our own certificate and key. */
  readonly tls?: { readonly ca?: Buffer; readonly cert?: Buffer; readonly key?: Buffer } | undefined;
}

/** A provider in another process. */
export class HttpDriver implements Driver {
  readonly #provider: HttpProvider;
  readonly #meter: Meter;
  readonly #agent: Dispatcher;
  readonly #traits = new LRUCache<string, Traits>({ max: 1000, ttl: 10 * second });

  constructor(provider: HttpProvider, meter: Meter) {
    this.#provider = provider;
    this.#meter = meter;
    // A provider usually runs beside the workers, where a proxy that was set for the clouds cannot reach it.
    this.#agent = createDirectAgent({ ...provider.tls });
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
    return this.#call('create', request, { machine: request.machine, token: request.token, handle: request.handle });
  }

  initialize(request: MachineRequest): Promise<Vm> {
    return this.#call('initialize', request, { machine: request.machine, handle: request.handle });
  }

  status(request: MachineRequest): Promise<VmStatus> {
    return this.#call('status', request, { machine: request.machine });
  }

  delete(request: MachineRequest): Promise<Answer<'delete'>> {
    return this.#call('delete', request, { machine: request.machine, handle: request.handle });
  }

  async list(request: ClassRequest): Promise<ListedVm[]> {
    return (await this.#call('list', request)).vms;
  }

  async volumeIds(request: ClassRequest & { readonly volumes: readonly PersistentVolumeSpec[] }): Promise<string[]> {
    return (await this.#call('volume-ids', request, { volumes: request.volumes })).volumeIds;
  }

  async #call<O extends Operation>(
    operation: O,
    request: ClassRequest & Pick<CreateRequest, 'handle' | 'checkStart'>,
    rest: object = {},
  ): Promise<Answer<O>> {
    const { namespace } = request.machineClass.metadata;
    const { name, url: base, token } = this.#provider;
    const url = new URL(base.href.replace(/\/$/, '') + pathOf(operation));
    const { length, body } = encodeRequest(request, rest);
    const headers = {
      'content-type': 'application/json',
      'content-length': `${length}`,
      ...(token && { authorization: `Bearer ${token}` }),
    };
    // "No such VM" and "in progress" are answers, and no failure of the provider's.
    const answer = await metered(this.#meter, { provider: name, service: operation }, namespace, async () => {
      const { signal, handle } = request;
      const checkDeadline = request.checkStart ?? request.checkDeadline;
      const post = { method: 'POST', url, headers, body, signal, checkDeadline, agent: this.#agent };
      const reply = await sendJson(`the provider at ${url.origin}`, post).catch((error: unknown) => {
        // A poll that never arrived says nothing of the operation.
        const isLostPoll = handle && error instanceof DriverError;
        throw isLostPoll ? new DriverError(error.code, error.message, { inDoubt: true }) : error;
      });
      try {
        return readAnswer(operation, reply, request.handle !== undefined);
      } catch (error) {
        if (error instanceof InProgress || hasCode(error, 'NotFound', 'Unimplemented')) return error;
        throw error;
      }
    });
    if (answer instanceof Error) throw answer;
    return answer;
  }
}
