/** `POST /watch`: CloudEvents from Knative's ApiServerSource or from our relay, binary, structured or batched. */
import type { FastifyInstance, FastifyRequest } from 'fastify';
import * as z from 'zod';
import { parseKey, periodicKey } from '../kube/rules/key.ts';
import { glimpseSchema, type Report, resyncEventType, routeReports } from './changes.ts';
import type { WebhookDependencies } from './dependencies.ts';
import { orUnavailable } from './enqueue.ts';
import { parseOrRefuse, Refusal } from './refusal.ts';
import { addSink } from './tokens.ts';

const largestBatch = 1000;

const targetSchema = z.string().max(253);

const resyncSchema = z.object({ type: z.literal(resyncEventType), target: targetSchema });

const eventSchema = z.object({
  specversion: z.literal('1.0'),
  type: z.string().regex(/^dev\.knative\.apiserver\.(resource|ref)\.(add|update|delete)$/),
  /** An extension that says which target cluster a Node is in. */
  target: targetSchema.optional(),
  data: z.unknown(),
});

const referenceSchema = z.object({ kind: z.string(), name: z.string(), namespace: z.string().optional() });

export function addWatch(app: FastifyInstance, dependencies: WebhookDependencies): void {
  addSink(app, dependencies, '/watch', async (request, reply) => {
    const events = eventsOf(request);
    const reports = events.filter((event) => !isResync(event)).map(reportOf);
    const resyncs = events
      .filter(isResync)
      .map((event) => ({ key: periodicKey('Nodes', parseOrRefuse(resyncSchema, event, 'event').target) }))
      .filter(({ key }) => parseKey(key));
    await orUnavailable(
      routeReports(dependencies, reports).then((routes) => dependencies.waker.wake([...routes, ...resyncs])),
    );
    // Knative would take a body for a reply event.
    return reply.code(202).send();
  });
}

function eventsOf({ headers, body }: FastifyRequest): unknown[] {
  if (headers['ce-specversion'] !== undefined) {
    return [
      { specversion: headers['ce-specversion'], type: headers['ce-type'], target: headers['ce-target'], data: body },
    ];
  }
  if (!Array.isArray(body)) return [body];
  if (body.length > largestBatch) throw new Refusal(413, `a batch may hold ${largestBatch} events at most`);
  return body;
}

function isResync(event: unknown): boolean {
  return (event as { type?: unknown } | undefined)?.type === resyncEventType;
}

function reportOf(event: unknown): Report {
  const { type, target: targetId, data } = parseOrRefuse(eventSchema, event, 'event');
  const gone = type.endsWith('.delete');
  if (type.includes('.resource.')) return { object: parseOrRefuse(glimpseSchema, data, 'event.data'), gone, targetId };
  const { kind, ...metadata } = parseOrRefuse(referenceSchema, data, 'event.data');
  return { object: { kind, metadata }, gone, targetId };
}
