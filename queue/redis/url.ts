/**
 * redis[s]://[user:password@]host[:port][/db]
 * redis[s]+sentinel://[user:password@]host[:port][,host…]/master[/db][?sentinelPassword=…]
 * redis[s]+cluster://[user:password@]host[:port][,host…]
 */

export interface RedisAddress {
  readonly topology: 'single' | 'sentinel' | 'cluster';
  readonly tls: boolean;
  readonly hosts: readonly { host: string; port: number }[];
  readonly username: string | undefined;
  readonly password: string | undefined;
  readonly db: number;
  readonly master: string | undefined;
  readonly sentinelPassword: string | undefined;
}

const shape = /^redis(s?)(?:\+(sentinel|cluster))?:\/\/(.*@)?([^/?@]+)([^@]*)$/;

/** Errors never repeat the URL, which may hold a password. */
export function parseRedisUrl(text: string): RedisAddress {
  const [, secure, kind, userInfo = '', hostList, rest = ''] = shape.exec(text.trim()) ?? [];
  const urls = hostList?.split(',').map((host) => URL.parse(`redis://${userInfo}${host}${rest}`)) ?? [];
  const [first] = urls;
  if (!first || urls.includes(null)) {
    throw new Error(
      'the Redis URL must look like redis://host:6379, rediss://…, redis+sentinel://… or redis+cluster://…',
    );
  }
  const topology = (kind ?? 'single') as RedisAddress['topology'];
  const path = first.pathname.split('/').filter(Boolean);
  const master = topology === 'sentinel' ? path.shift() : undefined;
  const db = Number(path[0] ?? 0);
  if (topology === 'sentinel' && !master) throw new Error("a Sentinel URL needs the master's name as its path");
  if (topology === 'single' && urls.length > 1)
    throw new Error('only Sentinel and Cluster URLs may list several hosts');
  if (!Number.isInteger(db) || db < 0) throw new Error("the Redis URL's database must be a number");

  const defaultPort = topology === 'sentinel' ? 26379 : 6379;
  return {
    topology,
    tls: secure === 's',
    hosts: urls.map((url) => ({
      host: url?.hostname.replace(/^\[|\]$/g, '') ?? '',
      port: Number(url?.port || defaultPort),
    })),
    username: decodeURIComponent(first.username) || undefined,
    password: decodeURIComponent(first.password) || undefined,
    db,
    master,
    sentinelPassword: first.searchParams.get('sentinelPassword') ?? undefined,
  };
}
