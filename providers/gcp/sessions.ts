import type { ClassRequest } from '../driver.ts';
import { fingerprintOf, secretValue } from '../shared/secret-keys.ts';
import { SessionCache } from '../shared/session-cache.ts';
import type { Account } from './credentials.ts';
import type { GcpServices } from './settings.ts';
import { signIn } from './sign-in.ts';

export interface Session {
  readonly token: string;
  readonly lifetimeMs: number;
  readonly fingerprint: string;
  /** Projects that have accepted the token. Until one has, its rate limit is not this tenant's to spend. */
  readonly provenProjects: Set<string>;
  /** Makes the next call sign in again. */
  drop(): void;
}

/** One access token for each namespace and set of credentials. */
export class Sessions {
  readonly #open = new SessionCache<Session>();

  get(account: Account, request: ClassRequest, settings: GcpServices['settings']): Promise<Session> {
    const fingerprint = fingerprintOf([
      request.machineClass.metadata.namespace,
      account,
      secretValue(request.secret, 'token'),
    ]);
    return this.#open.get(fingerprint, async () => {
      const { token, expiresAt } = await signIn(account, request, settings);
      const drop = (): void => this.#open.forget(fingerprint, session);
      const session: Session = {
        token,
        fingerprint,
        lifetimeMs: expiresAt - Date.now(),
        provenProjects: new Set(),
        drop,
      };
      return session;
    });
  }
}
