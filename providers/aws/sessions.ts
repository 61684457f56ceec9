/** One EC2 client for each set of credentials and region, with the account that they belong to. */
import { createHash } from 'node:crypto';
import { Agent as HttpAgent } from 'node:http';
import { Agent as HttpsAgent } from 'node:https';
import { EC2Client } from '@aws-sdk/client-ec2';
import { AssumeRoleWithWebIdentityCommand, GetCallerIdentityCommand, STSClient } from '@aws-sdk/client-sts';
import { LRUCache } from 'lru-cache';
import { hour, minute, second } from '../../kube/kinds/duration.ts';
import type { ClassRequest } from '../driver.ts';
import { DriverError } from '../errors.ts';
import { readCredentials, readWebToken, type StaticKeys, type WebIdentity } from './credentials.ts';
import { toDriverError } from './errors.ts';
import type { AwsSettings } from './settings.ts';

export interface Session {
  readonly client: EC2Client;
  /** Proven to AWS, or else derived from the secret, so that no tenant can spend another's rate limit. */
  readonly account: string;
}

interface Identity {
  readonly credentials: StaticKeys & { readonly sessionToken?: string | undefined };
  readonly account: string | undefined;
  readonly validMs: number;
}

const stsDeadline = 5 * second;
const renewalMargin = 5 * minute;

export class Sessions {
  readonly #settings: AwsSettings;
  readonly #open = new LRUCache<string, Promise<Session>>({ max: 1000, ttl: minute });
  readonly #agents = { httpAgent: new HttpAgent({ keepAlive: true }), httpsAgent: new HttpsAgent({ keepAlive: true }) };

  constructor(settings: AwsSettings) {
    this.#settings = settings;
  }

  get(request: ClassRequest, region: string): Promise<Session> {
    const given = readCredentials(request.secret);
    const fingerprint = createHash('sha256').update(JSON.stringify(given)).digest('hex').slice(0, 32);
    // A token file is checked against the namespace, so a session must not serve another.
    const key = `${request.machineClass.metadata.namespace}/${region}/${fingerprint}`;
    const known = this.#open.get(key);
    if (known) return known;

    const shared = { ...request, signal: AbortSignal.timeout(stsDeadline) };
    const identity =
      'roleArn' in given ? this.#assumeRole(given, region, shared) : this.#identify(given, region, shared);
    const session = identity.then(({ credentials, account = fingerprint }) => ({
      client: new EC2Client({ ...this.#config(region, this.#settings.endpoint), credentials }),
      account,
    }));
    this.#open.set(key, session);
    session.then(
      async () => this.#open.set(key, session, { ttl: (await identity).validMs }),
      () => this.#open.delete(key),
    );
    return session;
  }

  async #identify(credentials: StaticKeys, region: string, { signal }: ClassRequest): Promise<Identity> {
    try {
      const sts = this.#sts(region, credentials);
      const { Account } = await sts.send(new GetCallerIdentityCommand(), { abortSignal: signal });
      return { credentials, account: Account, validMs: hour };
    } catch {
      // Static keys work without STS, which some networks cannot reach. EC2 reports them if they are wrong.
      return { credentials, account: undefined, validMs: 5 * minute };
    }
  }

  async #assumeRole({ roleArn, tokenFile }: WebIdentity, region: string, request: ClassRequest): Promise<Identity> {
    const { namespace } = request.machineClass.metadata;
    const token = await readWebToken(tokenFile, namespace, this.#settings.tokenDir);
    const command = new AssumeRoleWithWebIdentityCommand({
      RoleArn: roleArn,
      RoleSessionName: `millwright-${namespace}`.slice(0, 64),
      WebIdentityToken: token,
    });
    const { Credentials: granted } = await this.#sts(region, { accessKeyId: '', secretAccessKey: '' })
      .send(command, { abortSignal: request.signal })
      .catch((error: unknown) => {
        throw toDriverError('AssumeRoleWithWebIdentity', error, { ...request, secret: { token: Buffer.from(token) } });
      });
    const { AccessKeyId, SecretAccessKey, SessionToken, Expiration } = granted ?? {};
    if (!AccessKeyId || !SecretAccessKey || !Expiration)
      throw new DriverError('Unavailable', 'STS sent no credentials');
    return {
      credentials: { accessKeyId: AccessKeyId, secretAccessKey: SecretAccessKey, sessionToken: SessionToken },
      account: roleArn.split(':')[4],
      validMs: Math.max(second, Math.round(Expiration.getTime() - Date.now() - renewalMargin)),
    };
  }

  #sts(region: string, credentials: StaticKeys): STSClient {
    const { stsEndpoint, endpoint } = this.#settings;
    return new STSClient({ ...this.#config(region, stsEndpoint ?? endpoint), credentials });
  }

  #config(region: string, endpoint: URL | undefined): object {
    // The SDK's retries would hold a worker and slip past the shared rate limits.
    return { region, endpoint: endpoint?.href, maxAttempts: 1, defaultsMode: 'legacy', requestHandler: this.#agents };
  }
}
