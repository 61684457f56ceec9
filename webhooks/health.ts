import type { FastifyInstance } from 'fastify';

export interface Health {
  readonly stopping: AbortSignal;
  isReady(): boolean;
}

export function addHealth(app: FastifyInstance, { stopping, isReady }: Health): void {
  // Checks no dependency: restarting this process would mend none of them.
  app.get('/healthz', (_, reply) => (stopping.aborted ? reply.code(500).send('Unhealthy') : reply.send('OK')));
  app.get('/readyz', (_, reply) =>
    stopping.aborted || !isReady() ? reply.code(503).send('Not ready') : reply.send('OK'),
  );
}
