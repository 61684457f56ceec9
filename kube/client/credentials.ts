import type { RequestOptions } from 'node:https';
import { LRUCache } from 'lru-cache';
import { Agent, type Dispatcher, ProxyAgent } from 'undici';
import type { Headers, KubeConfig } from './identity.ts';
import { proxyFor } from './proxy.ts';

export interface Channel {
  readonly dispatcher: Dispatcher;
  /** Watches hold their connections for minutes, so they must not take them from ordinary requests. */
  readonly watchDispatcher: Dispatcher;
  readonly headers: Readonly<Headers>;
}

const refreshMs = 10_000;
const connections = 64;

/** Keeps connections alive while following a kubeconfig's tokens and certificates as they rotate. */
export class Credentials {
  readonly #config: KubeConfig;
  readonly #idleMs: number;
  readonly #cache = new LRUCache<'channel', Channel>({
    max: 1,
    ttl: refreshMs,
    ignoreFetchAbort: true,
    fetchMethod: () => this.#read(),
  });
  #open: { identity: string; dispatcher: Dispatcher; watchDispatcher: Dispatcher } | undefined;

  constructor(config: KubeConfig, idleMs: number) {
    this.#config = config;
    this.#idleMs = idleMs;
  }

  channel(): Promise<Channel> {
    return this.#cache.forceFetch('channel');
  }

  /** The server has refused them. Says whether a plugin will issue others, which are worth a second try. */
  refused(channel: Channel): boolean {
    // Many requests fail together, and must not each run the plugin.
    if (this.#cache.peek('channel') === channel) {
      this.#cache.clear();
      this.#config.plugin?.forget();
    }
    return this.#config.plugin !== undefined;
  }

  async close(): Promise<void> {
    const open = this.#open;
    this.#open = undefined;
    this.#cache.clear();
    await Promise.all([open?.dispatcher.close(), open?.watchDispatcher.destroy()]);
  }

  async #read(): Promise<Channel> {
    const options: RequestOptions = {};
    await this.#config.applyToHTTPSOptions(options);
    const identity = [options.ca, options.cert, options.key].join();
    if (this.#open?.identity !== identity) {
      void this.#open?.dispatcher.close();
      void this.#open?.watchDispatcher.close();
      this.#open = {
        identity,
        dispatcher: this.#dial(options, connections),
        watchDispatcher: this.#dial(options, null),
      };
    }
    const bearer = (options.headers as Record<string, string> | undefined)?.Authorization?.trim();
    const authorization = options.auth ? `Basic ${Buffer.from(options.auth).toString('base64')}` : bearer;
    const headers = {
      'user-agent': 'millwright',
      ...this.#config.impersonation,
      ...(authorization && { authorization }),
    };
    return { ...this.#open, headers };
  }

  #dial({ ca, cert, key, rejectUnauthorized, servername }: RequestOptions, connections: number | null): Dispatcher {
    const tls = { ca, cert, key, servername, ...(rejectUnauthorized === false && { rejectUnauthorized }) };
    const pooling = { connections, keepAliveTimeout: this.#idleMs, keepAliveMaxTimeout: this.#idleMs };
    const { proxyUrl, server = '' } = this.#config.getCurrentCluster() ?? {};
    const uri = proxyUrl ?? proxyFor(new URL(server), process.env);
    return uri ? new ProxyAgent({ uri, requestTls: tls, ...pooling }) : new Agent({ connect: tls, ...pooling });
  }
}
