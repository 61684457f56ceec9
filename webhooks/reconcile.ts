/** `POST /reconcile?seconds=N`: works the queues inside the request, for hosts that stop between requests. */
import type { FastifyInstance } from 'fastify';
import * as z from 'zod';
import type { WebhookDependencies } from './dependencies.ts';
import { parseOrRefuse } from './refusal.ts';
import { requireBearer } from './tokens.ts';

export const longestRunMs = 900_000;

/** The default fits Knative's request timeout of five minutes. */
const querySchema = z.object({
  seconds: z.coerce
    .number()
    .positive()
    .max(longestRunMs / 1000)
    .default(240),
});

export function addReconcile(
  app: FastifyInstance,
  dependencies: WebhookDependencies,
  runFor: (lengthMs: number) => Promise<object>,
): void {
  app.post('/reconcile', { onRequest: requireBearer(dependencies.token) }, async ({ query }) => {
    const { seconds } = parseOrRefuse(querySchema, query, 'query');
    return runFor(seconds * 1000);
  });
}
