/** Ways in which a Redis stops working while it runs. `admin` reaches it directly, and its clients through `proxy`. */
export const redisFaults = {
  silent: {
    logged: 'Redis is not available',
    strike: ({ proxy }) => proxy.silence(),
    mend: ({ proxy }) => proxy.mend(),
  },
  full: {
    logged: 'Redis is full, so no work is done',
    strike: ({ admin }) => admin.config('SET', 'maxmemory', 1),
    mend: ({ admin }) => admin.config('SET', 'maxmemory', 0),
  },
  'read-only': {
    logged: 'Redis is read-only, so no work is done',
    // Told to follow itself, a Redis stays a replica without a master.
    strike: ({ admin }) => admin.replicaof(admin.options.host, admin.options.port),
    mend: ({ admin }) => admin.replicaof('NO', 'ONE'),
  },
};
