/** `POST /cron`: a schedule's tick, or a relay that may have missed events. Either way, the poll runs now. */
import type { FastifyInstance } from 'fastify';
import { pollKey } from '../kube/rules/key.ts';
import type { WebhookDependencies } from './dependencies.ts';
import { orUnavailable } from './enqueue.ts';
import { addSink } from './tokens.ts';

export function addCron(app: FastifyInstance, dependencies: WebhookDependencies): void {
  app.register(async (scope) => {
    // A tick's body means nothing, whatever its type.
    scope.addContentTypeParser('*', { parseAs: 'buffer' }, async () => undefined);
    addSink(scope, dependencies, '/cron', async (_, reply) => {
      await orUnavailable(dependencies.waker.wake([{ key: pollKey }]));
      return reply.code(202).send();
    });
  });
}
