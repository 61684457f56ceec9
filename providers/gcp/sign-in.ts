/** Exchanges a class's credentials for an access token. Only the two clients that look for nothing by themselves are used. */
import { type AuthClient, IdentityPoolClient, JWT } from 'google-auth-library';
import { second } from '../../kube/kinds/duration.ts';
import type { ClassRequest } from '../driver.ts';
import { Deferred, DriverError } from '../errors.ts';
import { redact } from '../shared/redact.ts';
import { sendJson, throttled } from '../shared/rest.ts';
import { readIdentityToken } from '../shared/workload-identity.ts';
import type { Account } from './credentials.ts';
import type { GcpServices } from './settings.ts';

interface TokenRequest {
  readonly url: string;
  readonly headers?: ConstructorParameters<typeof Headers>[0];
  readonly data: object;
}

interface Refusal {
  readonly error?: string | { readonly status?: string; readonly message?: string };
  readonly error_description?: string;
}

const scopes = ['https://www.googleapis.com/auth/cloud-platform'];
const deadlineMs = 10 * second;

export async function signIn(
  account: Account,
  request: ClassRequest,
  { endpoints, tokenDir }: GcpServices['settings'],
): Promise<{ readonly token: string; readonly expiresAt: number }> {
  const identityToken =
    account.type === 'external_account'
      ? await readIdentityToken(request, account.credential_source.file, tokenDir)
      : '';
  // Several calls may wait for this token, so it does not end with the first one's signal.
  const transporter = boundedTransport(
    endpoints['auth-endpoint'] ?? endpoints.endpoint,
    AbortSignal.timeout(deadlineMs),
  );
  try {
    const client = clientFor(account, identityToken, transporter);
    const { token } = await client.getAccessToken();
    if (token) return { token, expiresAt: client.credentials.expiry_date || 0 };
    throw new DriverError('Unavailable', 'Google sent no token');
  } catch (error) {
    if (error instanceof Deferred) throw error;
    // Gardener takes these three words for bad credentials, which an outage is not.
    const isOutage = error instanceof DriverError && error.code !== 'Unauthenticated';
    const message = redact((error as Error).message, { identityToken: Buffer.from(identityToken) });
    throw isOutage
      ? new DriverError('Unavailable', `signing in failed: ${message}`, { inDoubt: false })
      : new DriverError('Unauthenticated', `cannot fetch token: ${message}`);
  }
}

function clientFor(account: Account, identityToken: string, transporter: AuthClient['transporter']): AuthClient {
  const common = { scopes, transporter, useAuthRequestParameters: false };
  if (account.type === 'service_account') {
    return new JWT({ ...common, email: account.client_email, key: account.private_key, keyId: account.private_key_id });
  }
  const client = new IdentityPoolClient({
    ...common,
    audience: account.audience,
    token_url: account.token_url,
    subject_token_type: account.subject_token_type,
    service_account_impersonation_url: account.service_account_impersonation_url || undefined,
    subject_token_supplier: { getSubjectToken: async () => identityToken },
  });
  // The token exchange has a transport of its own, which no option reaches.
  Object.assign(Reflect.get(client, 'stsCredential'), { transporter });
  return client;
}

/** The library's own transport reads answers of any size, and sleeps between retries. */
function boundedTransport(endpoint: URL | undefined, signal: AbortSignal): AuthClient['transporter'] {
  const request = async ({ url: usual, headers, data }: TokenRequest): Promise<{ data: unknown }> => {
    const url = new URL(endpoint ? endpoint.href.replace(/\/$/, '') + new URL(usual).pathname : usual);
    const isForm = data instanceof URLSearchParams;
    const type = isForm ? 'application/x-www-form-urlencoded' : 'application/json';
    const post = {
      method: 'POST',
      url,
      headers: { ...Object.fromEntries(new Headers(headers)), 'content-type': type },
      body: isForm ? `${data}` : JSON.stringify(data),
      signal,
    };
    const { status, body, headers: answered } = await sendJson(url.host, post, true);
    if (status === 200 && body) return { data: body };
    if (status === 429) throw throttled('Google limits how often we sign in', answered['retry-after']);
    const { error, error_description: description } = (body ?? {}) as Refusal;
    const cause = typeof error === 'object' ? `${error?.status}: ${error?.message}` : `${error}: ${description}`;
    const code = error && status >= 400 && status < 500 ? 'Unauthenticated' : 'Unavailable';
    throw new DriverError(code, `Error ${status}${error ? `: ${cause}` : ''}`);
  };
  return { request } as unknown as AuthClient['transporter'];
}
