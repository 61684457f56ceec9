import { isIP } from 'node:net';
import { type ConnectionOptions, checkServerIdentity } from 'node:tls';
import { Cluster, Redis, type RedisOptions } from 'ioredis';
import type { Log } from '../ports.ts';
import type { RedisAddress } from './url.ts';

export type RedisClient = Redis | Cluster;

export interface RedisAccess {
  readonly address: RedisAddress;
  /** PEM, for a server whose certificate no public authority signed. */
  readonly ca?: Buffer | undefined;
}

/** A command fails after this long, or at once while there is no connection. `never` is what BullMQ's workers need. */
export type GiveUp = number | 'never';

/**
 * Sends the commands of one turn of the event loop in one write, since a write costs more than a command. ioredis's own
 * auto-pipelining loses that gain by copying all of BullMQ's scripts for each pipeline.
 */
class BatchingRedis extends Redis {
  override sendCommand(...command: Parameters<Redis['sendCommand']>): unknown {
    const { stream } = this;
    if (this.status === 'ready' && stream.writableCorked === 0) {
      stream.cork();
      setImmediate(() => stream.uncork());
    }
    return super.sendCommand(...command);
  }
}

/** Longer than BullMQ's longest wait for a job. */
const blockingSilenceMs = 12_000;
const connectTimeout = 3000;
const replicaRetryMs = 5000;

const reconnectMs = (attempt: number): number => Math.min(attempt * 100, 1000);

export function connectRedis({ address, ca }: RedisAccess, giveUp: GiveUp, log: Log): RedisClient {
  const { topology, hosts, username, password, db } = address;
  const tls = address.tls ? { ca, ...serverNames(address) } : undefined;
  // After a failover a connection may go silent without being closed. `socketTimeout` replaces it.
  const patience =
    giveUp === 'never'
      ? { maxRetriesPerRequest: null, socketTimeout: blockingSilenceMs }
      : { enableOfflineQueue: false, maxRetriesPerRequest: 1, commandTimeout: giveUp, socketTimeout: giveUp };
  const options = {
    ...{ username, password, tls, connectTimeout, ...patience },
    retryStrategy: reconnectMs,
    reconnectOnError: leavingReplicas(),
  } satisfies RedisOptions;

  const sentinel = {
    sentinels: [...hosts],
    name: address.master,
    sentinelPassword: address.sentinelPassword,
    sentinelTLS: tls,
    enableTLSForSentinelMode: address.tls,
    sentinelRetryStrategy: reconnectMs,
    failoverDetector: true,
  };
  const client =
    topology === 'cluster'
      ? new Cluster([...hosts], {
          redisOptions: options,
          // ioredis would resolve the names itself, and then check certificates against the addresses.
          ...(tls && { dnsLookup: (name, done) => done(null, name) }),
          enableOfflineQueue: giveUp === 'never',
          clusterRetryStrategy: reconnectMs,
        })
      : new BatchingRedis({ ...options, db, ...(topology === 'sentinel' ? sentinel : hosts[0]) });
  reportOutages(
    client,
    log,
    async (error) => (topology === 'cluster' && (await errorOfNode({ ...options, ...hosts[0] }))) || error,
  );
  return client;
}

/** After a failover the old master is still there, as a replica. Between tries to find the new one, reads must work. */
function leavingReplicas(): (error: Error) => boolean {
  let nextTryAt = 0;
  return ({ message }) => {
    if (!message.includes('READONLY') || performance.now() < nextTryAt) return false;
    nextTryAt = performance.now() + replicaRetryMs;
    return true;
  };
}

/** Node sends no server name unless told to. A Cluster names its nodes by address, and they share its certificate. */
function serverNames({ topology, hosts }: RedisAddress): ConnectionOptions {
  const names = hosts.map(({ host }) => host).filter((host) => !isIP(host));
  const [servername] = names;
  // Only the Sentinels know what the master is called.
  if (!servername || topology === 'sentinel') return {};
  return {
    servername,
    checkServerIdentity(_, certificate) {
      const mismatches = names.map((name) => checkServerIdentity(name, certificate));
      return mismatches.every(Boolean) ? mismatches[0] : undefined;
    },
  };
}

function reportOutages(client: RedisClient, log: Log, findCause: (error: Error) => Promise<Error>): void {
  let isDown = false;
  client.on('error', async (error: Error) => {
    if (isDown) return;
    isDown = true;
    const { message, code }: NodeJS.ErrnoException = await findCause(error);
    log.warn({ cause: message || code }, 'Redis is not available');
  });
  client.on('ready', () => {
    if (isDown) log.info({}, 'Redis is available again');
    isDown = false;
  });
}

/** A Cluster's client only says that no node could be used, so one is tried by itself. */
async function errorOfNode(options: RedisOptions): Promise<Error | undefined> {
  let failure: Error | undefined;
  const node = new Redis({ ...options, lazyConnect: true, retryStrategy: null }).on('error', (error) => {
    failure ??= error;
  });
  await node.connect().catch(() => undefined);
  node.disconnect();
  return failure;
}

/** Says whether the client became ready in time. It goes on trying either way. */
export function whenReady(client: RedisClient, withinMs: number): Promise<boolean> {
  if (client.status === 'ready') return Promise.resolve(true);
  return new Promise((resolve) => {
    const finish = (): void => {
      clearTimeout(timer);
      client.off('ready', finish);
      resolve(client.status === 'ready');
    };
    const timer = setTimeout(finish, withinMs);
    client.on('ready', finish);
  });
}

/** Under any other policy a full Redis drops jobs and locks without a word. */
export async function warnOfEviction(client: RedisClient, log: Log): Promise<void> {
  const policy = /^maxmemory_policy:(\S+)/m.exec(await client.info('memory'))?.[1];
  if (policy && policy !== 'noeviction')
    log.warn({ policy }, 'Redis may evict jobs; set maxmemory-policy to noeviction');
}
