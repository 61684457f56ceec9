import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { request } from 'undici';
import type { ChangeType } from '../../kube/client/watch.ts';
import type { KubeObject } from '../../kube/kinds/meta.ts';
import type { Log } from '../../queue/ports.ts';
import { glimpseSchema, resyncEventType } from '../changes.ts';

const verbs = { ADDED: 'add', MODIFIED: 'update', DELETED: 'delete' } satisfies Record<ChangeType, string>;

const batchSize = 200;
/** Beyond this, one poll is cheaper than the backlog. */
const longestBacklog = 50_000;
/** The first event of a burst goes at once. The longer the burst lasts, the more events are gathered for each request. */
const gatherMs = { step: 5, longest: 100 };
const retryMs = 500;
const timeoutMs = 10_000;

/** Delivers changes to `serve` as batches of CloudEvents, and keeps trying while it or Redis is down. */
export class EventSender {
  readonly #url: string;
  readonly #token: string;
  readonly #log: Log;
  /** By target, object and owner: a later change replaces one that has not gone out yet. */
  readonly #backlog = new Map<string, object>();
  #pollWanted = false;
  #busy = false;

  constructor(url: string, token: string, log: Log) {
    this.#url = url.replace(/\/(watch)?$/, '');
    this.#token = token;
    this.#log = log;
  }

  /** Only what routing reads is sent, so nothing in a Secret or a class leaves this process. */
  send(type: ChangeType, object: KubeObject, target?: string): void {
    const { data } = glimpseSchema.safeParse(object);
    // The sink would refuse the whole batch, and with it the events of other clusters.
    if (!data) {
      if (target) this.requestResync(target);
      else this.requestPoll();
      return;
    }
    const { uid, ownerReferences } = data.metadata;
    const id = `${target}/${uid}/${ownerReferences?.map((owner) => owner.uid)}`;
    this.#add(id, { type: `dev.knative.apiserver.resource.${verbs[type]}`, target, data });
  }

  /** For when changes in the control cluster may have been missed. */
  requestPoll(): void {
    this.#pollWanted = true;
    void this.#deliver();
  }

  /** For when changes to one target's Nodes may have been missed. */
  requestResync(target: string): void {
    this.#add(target, { type: resyncEventType, target });
  }

  #add(id: string, event: object): void {
    this.#backlog.set(id, { specversion: '1.0', id: randomUUID(), source: 'millwright-relay', ...event });
    if (this.#backlog.size > longestBacklog) {
      this.#backlog.clear();
      this.#pollWanted = true;
    }
    void this.#deliver();
  }

  async #deliver(): Promise<void> {
    if (this.#busy) return;
    this.#busy = true;
    let failures = 0;
    for (let round = 1; this.#backlog.size > 0 || this.#pollWanted; round++) {
      try {
        await (this.#backlog.size > 0 ? this.#postBatch() : this.#postTick());
        failures = 0;
      } catch (error) {
        if (failures++ === 0) this.#log.warn({ cause: (error as Error).message }, 'cannot deliver events; retrying');
      }
      const pauseMs = this.#backlog.size >= batchSize ? 0 : Math.min(round * gatherMs.step, gatherMs.longest);
      await sleep(failures > 0 ? retryMs : pauseMs);
    }
    this.#busy = false;
  }

  async #postBatch(): Promise<void> {
    const batch: [string, object][] = [];
    for (const item of this.#backlog) if (batch.push(item) === batchSize) break;
    const status = await this.#post(
      '/watch',
      batch.map(([, event]) => event),
    );
    // Sending a refused batch again would hold up all that follow.
    if (status >= 400) this.#pollWanted = true;
    for (const [id, event] of batch) if (this.#backlog.get(id) === event) this.#backlog.delete(id);
  }

  async #postTick(): Promise<void> {
    this.#pollWanted = false;
    await this.#post('/cron', []).catch((error) => {
      this.#pollWanted = true;
      throw error;
    });
  }

  /** Throws if trying again could help. */
  async #post(path: string, events: object[]): Promise<number> {
    const { statusCode, body } = await request(this.#url + path, {
      method: 'POST',
      headers: { authorization: `Bearer ${this.#token}`, 'content-type': 'application/cloudevents-batch+json' },
      body: JSON.stringify(events),
      signal: AbortSignal.timeout(timeoutMs),
    });
    await body.dump();
    if (statusCode >= 300 && statusCode !== 400 && statusCode !== 413)
      throw new Error(`the sink answered ${statusCode}`);
    return statusCode;
  }
}
