/** `POST /reconcile?seconds=N`: works the queues inside the request, for hosts that stop between requests. */
import type { FastifyInstance } from 'fastify';
import * as z from 'zod';
import type { WebhookDependencies } from './dependencies.ts';
import { parseOrRefuse } from './refusal.ts';
import { requireBearer } from './tokens.ts';

/** The default fits Knative's request timeout of five minutes. */
const querySchema = z.object({ seconds: z.coerce.number().positive().max(900).default(240) });

export function addReconcile(
  app: FastifyInstance,
  dependencies: WebhookDependencies,
  runUntil: (deadline: number) => Promise<object>,
): void {
  app.post('/reconcile', { onRequest: requireBearer(dependencies.token) }, async ({ query }) => {
    const { seconds } = parseOrRefuse(querySchema, query, 'query');
    return runUntil(Date.now() + seconds * 1000);
  });
}
