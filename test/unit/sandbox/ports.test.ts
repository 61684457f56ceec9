import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { promisify } from 'node:util';
import t from 'tap';
import { loopback } from '../../../sandbox/loopback.ts';
import { freePort } from '../../../sandbox/ports.ts';

const only = (port) => ({ first: port, last: port });

function chooseInAnotherProcess(range) {
  const source = new URL('../../../sandbox/ports.ts', import.meta.url);
  const script = `console.log(await (await import('${source}')).freePort(${JSON.stringify(range)}))`;
  return promisify(execFile)(process.execPath, ['--import=tsx', '--input-type=module', '--eval', script]);
}

async function listenOn(t, port) {
  const server = createServer().listen(port, loopback);
  t.teardown(() => server.close());
  await once(server, 'listening');
  return server.address().port;
}

t.test('chosen ports differ, can be bound, and lie below those of outgoing connections', async (t) => {
  const ports = await Promise.all(Array.from({ length: 200 }, () => freePort()));
  t.equal(new Set(ports).size, 200);
  t.ok(Math.max(...ports) < 32_768);
  t.same(await Promise.all(ports.map((port) => listenOn(t, port))), ports);
});

t.test('another process does not get a port that is chosen but not yet bound', async (t) => {
  const port = await freePort();
  await t.rejects(chooseInAnotherProcess(only(port)), { stderr: new RegExp(`from ${port} to ${port} is taken`) });
});

t.test('a port that something listens on is not chosen', async (t) => {
  const port = await listenOn(t, 0);
  await t.rejects(freePort(only(port)), /is taken/);
});
