/** One EC2 client for each set of credentials and region, with the account that they belong to. */
import { EC2Client } from '@aws-sdk/client-ec2';
import { AssumeRoleWithWebIdentityCommand, GetCallerIdentityCommand, STSClient } from '@aws-sdk/client-sts';
import { hour, minute, second } from '../../kube/kinds/duration.ts';
import type { ClassRequest } from '../driver.ts';
import { DriverError } from '../errors.ts';
import { redact } from '../shared/redact.ts';
import { fingerprintOf, secretValue } from '../shared/secret-keys.ts';
import { SessionCache } from '../shared/session-cache.ts';
import { readIdentityToken } from '../shared/workload-identity.ts';
import { readCredentials, type StaticKeys, type WebIdentity } from './credentials.ts';
import { toDriverError } from './errors.ts';
import { requestHandler } from './request-handler.ts';
import type { AwsServices } from './settings.ts';

export interface Session {
  readonly client: EC2Client;
  /** Proven to AWS, or else derived from the secret, so that no tenant can spend another's rate limit. */
  readonly account: string;
  readonly lifetimeMs: number;
}

interface Identity {
  readonly credentials: StaticKeys & { readonly sessionToken?: string | undefined };
  readonly account: string | undefined;
  readonly lifetimeMs: number;
}

const stsDeadline = 5 * second;

export class Sessions {
  readonly #settings: AwsServices['settings'];
  readonly #open = new SessionCache<Session>();

  constructor(settings: AwsServices['settings']) {
    this.#settings = settings;
  }

  get(request: ClassRequest, region: string): Promise<Session> {
    const given = readCredentials(request.secret);
    const fingerprint = fingerprintOf([given, secretValue(request.secret, 'token')]);
    // A role is granted to one namespace's token, so a session must not serve another.
    return this.#open.get(`${request.machineClass.metadata.namespace}/${region}/${fingerprint}`, async () => {
      const shared = { ...request, signal: AbortSignal.timeout(stsDeadline) };
      const identity =
        'roleArn' in given ? this.#assumeRole(given, region, shared) : this.#identify(given, region, shared);
      const { credentials, account = fingerprint, lifetimeMs } = await identity;
      const client = new EC2Client({ ...this.#config(region, this.#settings.endpoints.endpoint), credentials });
      return { client, account, lifetimeMs };
    });
  }

  async #identify(credentials: StaticKeys, region: string, { signal }: ClassRequest): Promise<Identity> {
    try {
      const sts = this.#sts(region, credentials);
      const { Account } = await sts.send(new GetCallerIdentityCommand(), { abortSignal: signal });
      return { credentials, account: Account, lifetimeMs: hour };
    } catch {
      // Static keys work without STS, which some networks cannot reach. EC2 reports them if they are wrong.
      return { credentials, account: undefined, lifetimeMs: 10 * minute };
    }
  }

  async #assumeRole({ roleArn, tokenFile }: WebIdentity, region: string, request: ClassRequest): Promise<Identity> {
    const { namespace } = request.machineClass.metadata;
    const token = await readIdentityToken(request, tokenFile, this.#settings.tokenDir);
    const command = new AssumeRoleWithWebIdentityCommand({
      RoleArn: roleArn,
      RoleSessionName: `millwright-${namespace}`.slice(0, 64),
      WebIdentityToken: token,
    });
    const { Credentials: granted } = await this.#sts(region, { accessKeyId: '', secretAccessKey: '' })
      .send(command, { abortSignal: request.signal })
      .catch((error: unknown) => {
        const failure = toDriverError('AssumeRoleWithWebIdentity', error, request.signal);
        // A token from a file is in no Secret, so nobody else would remove it.
        failure.message = redact(failure.message, { token: Buffer.from(token) });
        throw failure;
      });
    const { AccessKeyId, SecretAccessKey, SessionToken, Expiration } = granted ?? {};
    if (!AccessKeyId || !SecretAccessKey || !Expiration)
      throw new DriverError('Unavailable', 'STS sent no credentials');
    return {
      credentials: { accessKeyId: AccessKeyId, secretAccessKey: SecretAccessKey, sessionToken: SessionToken },
      account: roleArn.split(':')[4],
      lifetimeMs: Expiration.getTime() - Date.now(),
    };
  }

  #sts(region: string, credentials: StaticKeys): STSClient {
    const { 'sts-endpoint': stsEndpoint, endpoint } = this.#settings.endpoints;
    return new STSClient({ ...this.#config(region, stsEndpoint ?? endpoint), credentials });
  }

  #config(region: string, endpoint: URL | undefined): object {
    // The SDK's retries would hold a worker and slip past the shared rate limits.
    return { region, endpoint: endpoint?.href, maxAttempts: 1, defaultsMode: 'legacy', requestHandler };
  }
}
