import { LRUCache } from 'lru-cache';
import { minute, second } from '../../kube/kinds/duration.ts';

const renewalMarginMs = 5 * minute;

/** Keeps each session until shortly before it ends. Callers that want the same one at once share one login. */
export class SessionCache<Session extends { readonly lifetimeMs: number }> {
  readonly #sessions = new LRUCache<string, Session, () => Promise<Session>>({
    max: 1000,
    ttl: minute,
    ignoreFetchAbort: true,
    async fetchMethod(_key, _stale, { context: logIn, options }): Promise<Session> {
      const session = await logIn();
      const { lifetimeMs } = session;
      options.ttl = Math.ceil(Math.max(second, lifetimeMs / 2, lifetimeMs - renewalMarginMs)) || minute;
      return session;
    },
  });

  get(key: string, logIn: () => Promise<Session>): Promise<Session> {
    return this.#sessions.forceFetch(key, { context: logIn });
  }

  /** For a session that the cloud has ended early. One that has been replaced already is no reason to log in again. */
  forget(key: string, session: Session): void {
    if (this.#sessions.peek(key) === session) this.#sessions.delete(key);
  }
}
