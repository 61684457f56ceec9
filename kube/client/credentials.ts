import type { RequestOptions } from 'node:https';
import { LRUCache } from 'lru-cache';
import { Agent, type Dispatcher, ProxyAgent } from 'undici';
import type { KubeConfig } from './kubeconfig.ts';

export interface Channel {
  readonly dispatcher: Dispatcher;
  /** Watches hold their connections for minutes, so they must not take them from ordinary requests. */
  readonly watchDispatcher: Dispatcher;
  readonly headers: Readonly<Record<string, string>>;
}

const refreshMs = 10_000;
const connections = 64;

/** Keeps connections alive while following a kubeconfig's tokens and certificates as they rotate. */
export class Credentials {
  readonly #config: KubeConfig;
  readonly #cache = new LRUCache<'channel', Channel>({
    max: 1,
    ttl: refreshMs,
    ignoreFetchAbort: true,
    fetchMethod: () => this.#read(),
  });
  #open: { identity: string; dispatcher: Dispatcher; watchDispatcher: Dispatcher } | undefined;

  constructor(config: KubeConfig) {
    this.#config = config;
  }

  channel(): Promise<Channel> {
    return this.#cache.forceFetch('channel');
  }

  expire(): void {
    this.#cache.clear();
  }

  async close(): Promise<void> {
    const open = this.#open;
    this.#open = undefined;
    this.expire();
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
    return { ...this.#open, headers: { 'user-agent': 'millwright', ...(authorization && { authorization }) } };
  }

  #dial({ ca, cert, key, rejectUnauthorized, servername }: RequestOptions, connections: number | null): Dispatcher {
    const tls = { ca, cert, key, servername, ...(rejectUnauthorized === false && { rejectUnauthorized }) };
    const pooling = { connections, keepAliveTimeout: 30_000 };
    const uri = this.#config.getCurrentCluster()?.proxyUrl;
    return uri ? new ProxyAgent({ uri, requestTls: tls, ...pooling }) : new Agent({ connect: tls, ...pooling });
  }
}
