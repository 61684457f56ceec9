/**
 * Remembers which rate limit holds up the creates of each class. Further machines then get in line for it at once,
 * before they have cost a bootstrap token, a look-up and two writes.
 */
import { LRUCache } from 'lru-cache';
import { minute } from '../../kube/kinds/duration.ts';
import type { MachineClass } from '../../kube/kinds/machine-class.ts';
import type { TurnRequest } from '../driver.ts';
import { Deferred } from '../errors.ts';
import type { Buckets, Limit, Priority } from './rate-limit.ts';

export interface Shortage {
  readonly bucket: string;
  readonly limit: Limit;
  readonly priority: Priority;
  readonly message: string;
}

/** An edit may have moved the class to another region or account. */
const idOf = ({ metadata }: MachineClass): string => `${metadata.uid}/${metadata.generation}`;

export class CreateLimits {
  readonly #buckets: Buckets;
  readonly #shortages = new LRUCache<string, Shortage>({ max: 1000, ttl: 5 * minute });

  constructor(buckets: Buckets) {
    this.#buckets = buckets;
  }

  heldUp(machineClass: MachineClass, shortage: Shortage): void {
    this.#shortages.set(idOf(machineClass), shortage);
  }

  async awaitTurn({ machineClass, machine: { metadata } }: TurnRequest): Promise<void> {
    const shortage = this.#shortages.get(idOf(machineClass));
    if (!shortage) return;
    const { bucket, limit, priority, message } = shortage;
    const claim = { waiter: `${metadata.namespace}/${metadata.name}`, priority };
    // If Redis fails, the call itself finds that out and says so.
    const waitMs = await this.#buckets.lineUp(bucket, limit, claim).catch(() => 0);
    if (waitMs > 0) throw new Deferred(message, waitMs);
  }
}
