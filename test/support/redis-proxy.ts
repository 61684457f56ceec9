/** Stands between clients and a Redis, and can leave their connections silent, as a failover does. */
import { once } from 'node:events';
import { connect, createServer } from 'node:net';

export async function startRedisProxy(t, redisUrl) {
  const sockets = new Set();
  let isSilent = false;
  const track = (socket) => {
    sockets.add(socket.on('error', () => {}).on('close', () => sockets.delete(socket)));
    return socket;
  };
  const server = createServer({ noDelay: true }, (client) => {
    track(client);
    if (isSilent) return void client.resume();
    const redis = track(connect({ port: Number(new URL(redisUrl).port), host: '127.0.0.1', noDelay: true }));
    client
      .on('close', () => redis.destroy())
      .pipe(redis)
      .pipe(client);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  t.teardown(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return {
    url: `redis://127.0.0.1:${server.address().port}`,
    /** Nothing is passed on, and nothing is closed. After `mend` only new connections work. */
    silence() {
      isSilent = true;
      for (const socket of sockets) socket.unpipe().resume();
    },
    mend() {
      isSilent = false;
    },
  };
}
