/** The requests of one driver call: each waits its turn in the account's rate limit, and is measured. */
import type { CloudServices } from '../descriptor.ts';
import type { ClassRequest, MachineRequest } from '../driver.ts';
import { Deferred, DriverError } from '../errors.ts';
import { metered } from './api-meter.ts';
import type { Priority } from './rate-limit.ts';

export interface Caller {
  readonly request: ClassRequest & Partial<MachineRequest>;
  /** The label in metrics: the cloud's name in lower case. */
  readonly provider: string;
  /** What the cloud limits by, such as an account and a region. It must be proven, or a tenant could spend another's. */
  readonly scope: string;
  readonly priority: Priority;
}

export class CloudApi<Action extends string> {
  readonly #services: CloudServices<string, Action>;
  readonly #caller: Caller;
  #priority: Priority;

  constructor(services: CloudServices<string, Action>, caller: Caller) {
    this.#services = services;
    this.#caller = caller;
    this.#priority = caller.priority;
  }

  /**
   * Fails with `Deferred` if it is not the caller's turn. `send` throws `Deferred` when the cloud throttles it, which
   * slows every worker down. Only a bucket that all operations draw on needs reserves: pass `urgent` for the others.
   * `service` is the request's name in metrics.
   */
  async call<T>(
    action: Action,
    send: () => Promise<T>,
    priority = this.#priority,
    service: string = action,
  ): Promise<T> {
    const { settings, meter, buckets, createLimits } = this.#services;
    const { request, provider, scope } = this.#caller;
    const { namespace, name } = (request.machine ?? request.machineClass).metadata;
    const bucket = `${provider}:${scope}:${action}`;
    const limit = settings.limits[action];
    const waitMs = await buckets?.take(bucket, limit, { waiter: `${namespace}/${name}`, priority }).catch((cause) => {
      throw new DriverError('Unavailable', `the rate limit of ${action} cannot be read`, { cause, inDoubt: false });
    });
    if (waitMs) {
      const message = `${action} is limited to ${limit.perSecond} a second`;
      const beginsCreate = 'token' in request && request.handle === undefined;
      if (beginsCreate) createLimits?.heldUp(request.machineClass, { bucket, limit, priority, message });
      throw new Deferred(message, waitMs);
    }
    if (this.#priority === 'routine') this.#priority = 'follow-up';
    try {
      return await metered(meter, { provider, service }, namespace, send);
    } catch (error) {
      // Whether or not Redis hears of it, the caller must learn what the cloud said.
      if (error instanceof Deferred) await Promise.allSettled([buckets?.slowDown(bucket, limit)]);
      throw error;
    }
  }
}
