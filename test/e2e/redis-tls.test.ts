/** Redis behind a certificate for a host name, as managed services have. */
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createServer } from 'node:tls';
import { Redis } from 'ioredis';
import { generate } from 'selfsigned';
import t from 'tap';
import { connectRedis, whenReady } from '../../queue/redis/connection.ts';
import { parseRedisUrl } from '../../queue/redis/url.ts';
import { loopback } from '../../sandbox/loopback.ts';
import { freePort } from '../../sandbox/ports.ts';
import { findPrograms, sandboxPackages } from '../../sandbox/programs.ts';
import { workspace } from '../support/processes.ts';
import { until } from '../support/until.ts';

const { cert, private: key } = await generate([{ name: 'commonName', value: 'redis' }], {
  keyType: 'ec',
  algorithm: 'sha256',
  extensions: [
    { name: 'basicConstraints', cA: true },
    { name: 'subjectAltName', altNames: [{ type: 2, value: 'localhost' }] },
  ],
});

function open(t, url) {
  const causes = [];
  const log = { info() {}, warn: ({ cause }) => causes.push(cause) };
  const client = connectRedis({ address: parseRedisUrl(url), ca: Buffer.from(cert) }, 5000, log);
  t.teardown(() => client.disconnect());
  return { client, causes };
}

t.test('the host name is sent, for a proxy that routes by it', async (t) => {
  const server = createServer({ cert, key }).listen(0, loopback);
  await once(server, 'listening');
  t.teardown(() => server.close());
  open(t, `rediss://localhost:${server.address().port}`);
  const [socket] = await once(server, 'secureConnection');
  t.equal(socket.servername, 'localhost');
  socket.destroy();
});

t.test('a Cluster that names its nodes by address is known by the name in the URL', async (t) => {
  const { dir, children } = workspace(t);
  const [port, bus] = [await freePort(), await freePort()];
  const settings = [
    ...[`bind ${loopback}`, `dir "${dir}"`, 'save ""', 'port 0', `tls-port ${port}`, 'tls-auth-clients no'],
    ...['tls-cert-file cert', 'tls-key-file key', 'tls-ca-cert-file cert', 'tls-cluster yes'],
    ...['cluster-enabled yes', `cluster-port ${bus}`, `cluster-announce-ip ${loopback}`],
  ];
  for (const [name, text] of Object.entries({ cert, key, conf: settings.join('\n') }))
    writeFileSync(join(dir, name), text);
  const { 'redis-server': program } = await findPrograms({ 'redis-server': sandboxPackages['redis-server'] });
  const child = children.start('redis', { program, args: [join(dir, 'conf')], env: { LC_ALL: 'C' } });
  const admin = new Redis({ host: loopback, port, tls: { ca: cert, servername: 'localhost' } }).on('error', () => {});
  t.teardown(() => admin.disconnect());
  await children.ready(child, () => admin.ping());
  await admin.cluster('ADDSLOTSRANGE', 0, 16383);

  const { client } = open(t, `rediss+cluster://localhost:${port}`);
  t.ok(await whenReady(client, 60_000));
  t.equal(await client.set('a', 1), 'OK');

  const { causes } = open(t, `rediss+cluster://${loopback}:${port}`);
  t.match(await until('the cause is logged', () => causes[0]), /does not match certificate/);
});
