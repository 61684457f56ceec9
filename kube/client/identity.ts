/** The client library's `KubeConfig`, with the ways of naming a user that it lacks or gets wrong. */
import { readFile } from 'node:fs/promises';
import type { RequestOptions } from 'node:https';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { KubeConfig as LibraryConfig } from '@kubernetes/client-node/dist/config.js';
import { type ExecConfig, ExecPlugin } from './exec-plugin.ts';

export type Section = Record<string, unknown>;

/** The part of a kubeconfig that its current context uses. */
export interface Access {
  readonly cluster: Section;
  readonly user: Section;
  readonly namespace?: unknown;
}

export type Headers = Record<string, string | string[]>;

export const impersonationKeys = ['as', 'as-uid', 'as-groups', 'as-user-extra'];

export class KubeConfig extends LibraryConfig {
  readonly impersonation: Headers = {};
  readonly plugin: ExecPlugin | undefined;
  readonly #tokenFile: unknown;

  constructor(access?: Access) {
    super();
    if (!access) return;
    const { cluster, namespace } = access;
    const { exec, tokenFile, ...user } = access.user;
    this.loadFromString(
      JSON.stringify({
        'current-context': 'current',
        contexts: [{ name: 'current', context: { cluster: 'current', user: 'current', namespace } }],
        clusters: [{ name: 'current', cluster }],
        users: [{ name: 'current', user }],
      }),
    );
    this.#tokenFile = tokenFile;
    this.impersonation = impersonationOf(user);
    this.plugin = exec && !tokenFile && !user.token ? new ExecPlugin(exec as ExecConfig, cluster) : undefined;
  }

  override async applyToHTTPSOptions(options: RequestOptions): Promise<void> {
    await super.applyToHTTPSOptions(options);
    const issued = await this.plugin?.credentials();
    if (issued?.clientKeyData)
      Object.assign(options, { cert: issued.clientCertificateData, key: issued.clientKeyData });
    // As in kubectl, a token file beats a token, which is often a stale copy of it.
    const token = this.#tokenFile ? await readToken(String(this.#tokenFile)) : issued?.token;
    if (token) options.headers = { ...options.headers, Authorization: `Bearer ${token}` };
  }
}

/** Read each time, since the token rotates. */
async function readToken(file: string): Promise<string> {
  const token = legacyHookDecode(await readFile(file), 'utf-8').trim();
  if (!token) throw new Error(`the token file ${file} is empty`);
  return token;
}

function impersonationOf(user: Section): Headers {
  const [name, uid, groups, extra] = impersonationKeys.map((key) => user[key]);
  const extras = Object.entries(extra ?? {}).map(([key, values]) => [`extra-${encodeURIComponent(key)}`, values]);
  const headers = [['user', name], ['uid', uid], ['group', groups], ...extras].flatMap(([suffix, value]) => {
    const values = [value || []].flat().map(String);
    return values.length > 0 ? [[`impersonate-${suffix}`, values]] : [];
  });
  if (headers.length > 0 && !name) throw new Error('the kubeconfig impersonates a group, UID or extra without user.as');
  return Object.fromEntries(headers);
}
