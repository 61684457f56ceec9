/** Access tokens for the principal that a class's Secret names. No other source of credentials is ever tried. */
import { ConfidentialClientApplication, type INetworkModule, type NetworkResponse } from '@azure/msal-node';
import { second } from '../../kube/kinds/duration.ts';
import type { ClassRequest, SecretData } from '../driver.ts';
import { Deferred, DriverError } from '../errors.ts';
import { withoutEffect } from '../shared/long-operation.ts';
import { redact } from '../shared/redact.ts';
import { sendJson, throttled } from '../shared/rest.ts';
import { fingerprintOf, requireSecretValue, secretValue } from '../shared/secret-keys.ts';
import { SessionCache } from '../shared/session-cache.ts';
import { readIdentityToken } from '../shared/workload-identity.ts';
import { type AzureServices, type CloudName, cloudHosts } from './settings.ts';

export interface Session {
  readonly subscription: string;
  /** The principal, which is proven, with the subscription. Azure limits requests by the pair. */
  readonly account: string;
  readonly accessToken: string;
  /** Azure no longer takes the token. */
  forget(): void;
}

interface Credentials {
  readonly tenant: string;
  readonly client: string;
  readonly subscription: string;
  readonly clientSecret: string | undefined;
  readonly tokenFile: string | undefined;
}

interface Grant {
  readonly accessToken: string;
  readonly lifetimeMs: number;
}

const loginDeadlineMs = 10 * second;

function readCredentials(secret: SecretData): Credentials {
  /** These become part of a URL's path. */
  const id = (...spellings: string[]): string => {
    const value = requireSecretValue(secret, ...spellings);
    if (/^[a-z0-9][a-z0-9.-]*$/i.test(value)) return value;
    throw new DriverError('InvalidArgument', `${spellings[0]} in the class's Secret is not an id`);
  };
  const clientSecret = secretValue(secret, 'clientSecret', 'azureClientSecret');
  const tokenFile = secretValue(secret, 'workloadIdentityTokenFile');
  if (!clientSecret === !tokenFile) {
    const message = "the class's Secret needs exactly one of clientSecret and workloadIdentityTokenFile";
    throw new DriverError('InvalidArgument', message);
  }
  return {
    tenant: id('tenantID', 'azureTenantId'),
    client: id('clientID', 'azureClientId'),
    subscription: id('subscriptionID', 'azureSubscriptionId'),
    clientSecret,
    tokenFile,
  };
}

export class Sessions {
  readonly #settings: AzureServices['settings'];
  readonly #tokens = new SessionCache<Grant>();

  constructor(settings: AzureServices['settings']) {
    this.#settings = settings;
  }

  async get(request: ClassRequest, cloud: CloudName): Promise<Session> {
    const credentials = readCredentials(request.secret);
    const { tenant, client, subscription } = credentials;
    // A workload identity's token is proven for one namespace, so its session must not serve another.
    const key = fingerprintOf([
      request.machineClass.metadata.namespace,
      cloud,
      credentials,
      secretValue(request.secret, 'token'),
    ]);
    const grant = await this.#tokens.get(key, () => this.#logIn(request, cloud, credentials));
    return {
      subscription,
      account: fingerprintOf([cloud, tenant, client, subscription].map((part) => part.toLowerCase())),
      accessToken: grant.accessToken,
      forget: () => this.#tokens.forget(key, grant),
    };
  }

  async #logIn(
    request: ClassRequest,
    cloud: CloudName,
    { tenant, client, clientSecret, tokenFile }: Credentials,
  ): Promise<Grant> {
    const clientAssertion = tokenFile && (await readIdentityToken(request, tokenFile, this.#settings.tokenDir));
    const { login, management } = cloudHosts[cloud];
    const network = new LoginNetwork(this.#settings.endpoints['login-endpoint']);
    try {
      const granted = await new ConfidentialClientApplication({
        auth: { clientId: client, authority: `https://${login}/${tenant}`, clientSecret, clientAssertion },
        system: { networkClient: network },
      }).acquireTokenByClientCredential({
        scopes: [`https://${management}/.default`],
        // Or a variable of the worker's could send the library to look its region up in the metadata service.
        azureRegion: 'DisableMsalForceRegion',
      });
      if (!granted?.accessToken || !granted.expiresOn) throw new Error('no token was granted');
      return { accessToken: granted.accessToken, lifetimeMs: granted.expiresOn.getTime() - Date.now() };
    } catch (error) {
      if (network.failure) withoutEffect(network.failure);
      const { errorCode = 'unknown', message } = error as Error & { errorCode?: string };
      const text = redact(message, { assertion: Buffer.from(clientAssertion ?? '') });
      withoutEffect(new DriverError('Unauthenticated', `Authentication failed: ${errorCode}: ${text}`));
    }
  }
}

/** Gives the library's requests a deadline, and keeps why they failed, which the library would word away. */
class LoginNetwork implements INetworkModule {
  failure: DriverError | Deferred | undefined;
  readonly #endpoint: URL | undefined;
  readonly #signal = AbortSignal.timeout(loginDeadlineMs);

  constructor(endpoint: URL | undefined) {
    this.#endpoint = endpoint;
  }

  sendGetRequestAsync<T>(url: string, options?: { headers?: Record<string, string> }): Promise<NetworkResponse<T>> {
    return this.#send('GET', url, options);
  }

  sendPostRequestAsync<T>(url: string, options?: { headers?: Record<string, string> }): Promise<NetworkResponse<T>> {
    return this.#send('POST', url, options);
  }

  async #send<T>(method: 'GET' | 'POST', address: string, options: object = {}): Promise<NetworkResponse<T>> {
    const { origin, pathname, search } = new URL(address);
    const url = new URL((this.#endpoint?.href ?? origin).replace(/\/$/, '') + pathname + search);
    try {
      const rest = { ...options, method, url, signal: this.#signal };
      const { status, headers, body } = await sendJson('Microsoft Entra ID', rest, true);
      if (status === 429) throw throttled('Microsoft Entra ID is throttling requests', headers['retry-after']);
      if (status >= 500 || !body) throw new DriverError('Unavailable', `Microsoft Entra ID answered HTTP ${status}`);
      return { status, headers: headers as Record<string, string>, body: body as T };
    } catch (error) {
      if (error instanceof DriverError || error instanceof Deferred) this.failure = error;
      throw error;
    }
  }
}
