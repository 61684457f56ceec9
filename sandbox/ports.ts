import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import getPort from 'get-port';
import { loopback } from './loopback.ts';

export interface PortRange {
  readonly first: number;
  readonly last: number;
}

/**
 * A child binds its port a while after it is chosen, and again after a restart. Meanwhile the kernel may give any
 * port from 32768 up to an outgoing connection, so ours lie below those, and below Kubernetes' node ports.
 */
const sandboxPorts: PortRange = { first: 20_000, last: 29_999 };

/** A loopback port that nothing listens on, and that no other sandbox will choose while this process lives. */
export async function freePort({ first, last }: PortRange = sandboxPorts): Promise<number> {
  const count = last - first + 1;
  const offset = randomInt(count);
  for (let step = 0; step < count; step++) {
    const port = first + ((offset + step) % count);
    if ((await claim(port)) && (await getPort({ host: loopback, port })) === port) return port;
  }
  throw new Error(`every loopback port from ${first} to ${last} is taken`);
}

/** The UDP port of the same number serves as a lock between processes, which the kernel lifts when its holder ends. */
async function claim(port: number): Promise<boolean> {
  const socket = createSocket('udp4').unref();
  try {
    await once(socket.bind(port, loopback), 'listening');
    return true;
  } catch (error) {
    socket.close();
    if ((error as NodeJS.ErrnoException).code === 'EADDRINUSE') return false;
    throw error;
  }
}
