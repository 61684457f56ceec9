import { once } from 'node:events';
import { createServer } from 'node:http';
import type { FastifyInstance } from 'fastify';
import { listenOptions } from './address.ts';

export interface Health {
  readonly stopping: AbortSignal;
  isReady(): boolean;
}

type Answer = readonly [status: number, text: string];

const checks = new Map<string, (health: Health) => Answer>([
  // Checks no dependency: restarting this process would mend none of them.
  ['/healthz', ({ stopping }) => (stopping.aborted ? [500, 'Unhealthy'] : [200, 'OK'])],
  ['/readyz', ({ stopping, isReady }) => (stopping.aborted || !isReady() ? [503, 'Not ready'] : [200, 'OK'])],
]);

export function addHealth(app: FastifyInstance, health: Health): void {
  for (const [path, check] of checks) {
    app.get(path, (_, reply) => {
      const [status, text] = check(health);
      return reply.code(status).send(text);
    });
  }
}

/** For a process with no other route, which then need not load Fastify. */
export async function serveHealth(health: Health, address: string, port: number): Promise<void> {
  const server = createServer(({ url = '' }, response) => {
    const [status, text] = checks.get(url.split('?')[0] ?? '')?.(health) ?? [404, 'Not found'];
    response.writeHead(status, { 'content-type': 'text/plain; charset=utf-8' }).end(text);
  });
  await once(server.listen(listenOptions(address, port)), 'listening');
}
