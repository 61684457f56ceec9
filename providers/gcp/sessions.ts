import { LRUCache } from 'lru-cache';
import { hour, minute, second } from '../../kube/kinds/duration.ts';
import type { ClassRequest } from '../driver.ts';
import { fingerprintOf, secretValue } from '../shared/secret-keys.ts';
import type { Account } from './credentials.ts';
import type { GcpServices } from './settings.ts';
import { signIn } from './sign-in.ts';

export interface Session {
  readonly token: string;
  readonly fingerprint: string;
  /** Projects that have accepted the token. Until one has, its rate limit is not this tenant's to spend. */
  readonly provenProjects: Set<string>;
  /** Makes the next call sign in again. */
  drop(): void;
}

const renewalMargin = 5 * minute;

/** One access token for each namespace and set of credentials. */
export class Sessions {
  readonly #open: LRUCache<string, Session, { account: Account; request: ClassRequest }>;

  constructor(settings: GcpServices['settings']) {
    this.#open = new LRUCache({
      max: 1000,
      ttl: minute,
      ignoreFetchAbort: true,
      fetchMethod: async (fingerprint, _stale, { context: { account, request }, options }) => {
        const { token, expiresAt } = await signIn(account, request, settings);
        options.ttl = Math.min(hour, Math.max(second, Math.round(expiresAt - Date.now() - renewalMargin)));
        return { token, fingerprint, provenProjects: new Set(), drop: () => void this.#open.delete(fingerprint) };
      },
    });
  }

  get(account: Account, request: ClassRequest): Promise<Session> {
    const key = fingerprintOf([request.machineClass.metadata.namespace, account, secretValue(request.secret, 'token')]);
    return this.#open.forceFetch(key, { context: { account, request } });
  }
}
